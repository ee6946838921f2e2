"""One file for each step. A step edits a draft, and does no I/O of its own."""

from collections.abc import Callable

from statekit.playbook.edit.spec import Spec, Step
from statekit.playbook.steps import (
    downgrade,
    expect,
    imports,
    move,
    rekey,
    remove,
    replace_provider,
    restore,
    retype,
    set_values,
    sync_outputs,
    taint,
    unset,
    upgrade,
)

STEPS: dict[str, Callable[[Spec], Step]] = {
    "move": move.Move.of,
    "rekey": rekey.Rekey.of,
    "remove": remove.Remove.of,
    "replace_provider": replace_provider.ReplaceProvider.of,
    "import": imports.Import.of,
    "reimport": imports.Import.again,
    "restore": restore.Restore.of,
    "retype": retype.Retype.of,
    "set": set_values.SetValues.of,
    "unset": unset.Unset.of,
    "taint": taint.Taint.of,
    "untaint": taint.Taint.undone,
    "upgrade": upgrade.Upgrade.of,
    "downgrade": downgrade.Downgrade.of,
    "sync_outputs": sync_outputs.SyncOutputs.of,
    "expect": expect.Expect.of,
}
