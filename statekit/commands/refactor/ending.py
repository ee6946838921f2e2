"""The end of every refactoring: showing it, asking, and writing its files."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from msgspec import Struct

from statekit.commands.refactor import working_tree
from statekit.commands.refactor.masked_diff import masked_diff
from statekit.commands.refactor.patch import as_patch
from statekit.config.module import Code, Module
from statekit.config.variables import is_declared_sensitive
from statekit.diff.secrets import Secrets
from statekit.errors import DeclinedError
from statekit.refactor.rewrite import FileChange
from statekit.results import Result
from statekit.verify.scratch_workspace import TerraformOptions

Confirm = Callable[[Result], bool]


class RefactorOptions(Struct, frozen=True):
    terraform: TerraformOptions
    playbook: Path | None = None
    verify: bool = True
    dry_run: bool = False
    as_patch: bool = False


def sensitive_variables(modules: Iterable[Module]) -> set[str]:
    return {
        part.name[1]
        for module in modules
        for part in module.parts("variable", "sensitive")
        if part.name and part.kind == "variable" and is_declared_sensitive(module, part.name[1])
    }


def described(
    changes: Iterable[FileChange], sensitive: set[str], secrets: Secrets
) -> list[dict[str, Any]]:
    return [
        {
            "path": os.path.relpath(each.path),
            "action": each.action,
            "diff": masked_diff(each, sensitive, secrets),
            "written": False,
        }
        for each in changes
    ]


def conclude(
    result: Result,
    changes: Sequence[FileChange],
    code: Code,
    options: RefactorOptions,
    confirm: Confirm,
) -> Result:
    """`code` has the files as they were read."""
    base = working_tree.base_of(changes)
    if options.as_patch:
        result.details |= {"patch": as_patch(changes, base), "patch_folder": os.path.relpath(base)}
    if options.dry_run or options.as_patch:
        return result
    if not confirm(result):
        raise DeclinedError("cancelled, and nothing was changed")
    working_tree.require_unchanged(code, changes)
    saved = working_tree.save_reverse_patch(changes, base)
    undo = working_tree.undo_command(changes, base, saved)
    working_tree.write_files(changes)
    result.details["undo"] = [undo]
    for file in result.details["files"]:
        file["written"] = True
    return result
