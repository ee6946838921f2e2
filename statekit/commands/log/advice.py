"""What to run next, for an object that the log shows to be gone, or does not show at all."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from statekit.address.pattern import Pattern
from statekit.backends.base import Backend
from statekit.backends.kinds import has_credentials
from statekit.errors import Diagnostic, note, some
from statekit.locate.locator import WORKSPACE
from statekit.locate.targets import Selection, Target
from statekit.playbook.edit.selection import nearest
from statekit.state.model import State
from statekit.store.store import Store


def flags_for(selection: Selection, target: Target, store: Store) -> list[str]:
    """Those that lead another command to the same state and store."""
    backend, named = target.backend, []
    if len(selection.locations) == 1 and not (target.is_discovered or selection.fleet):
        named = [text for text in selection.locations if not has_credentials(text)]
    elif backend.folder and not backend.is_local_file:
        named = [f"{os.path.relpath(backend.folder)}{WORKSPACE}{backend.workspace}"]
    state = ["--state", *(named or [backend.location])] if selection.is_given else []
    return state + (["--store", store.given] if store.given else [])


def way_back(
    removal: dict[str, Any],
    rows: list[dict[str, Any]],
    what: list[str],
    flags: list[str],
    *,
    is_replaced: bool,
) -> Iterator[Diagnostic]:
    """`removal` is the entry that removed it, and `rows` are all that were read."""
    serial = removal["previous_serial"]
    if [row["serial"] for row in rows].count(serial) > 1:
        return
    words = ["statekit", "restore", *what, "--from", f"@{serial}", *flags]
    if is_replaced:
        text = f"{some(what)} was added again after its removal, and @{serial} has the earlier one"
        hint = f"To forget the new one and take that back: {shlex.join([*words, '--replace'])}"
        yield note(text, hint)
        return
    yield note(
        f"@{serial} is the last serial that has {some(what)}",
        f"To bring it back: {shlex.join(words)}\nAdd --verify to see whether it still exists.",
    )


def hint_for_no_match(state: State, pattern: Pattern, backend: Backend) -> str:
    hint = nearest(state, pattern)
    if backend.versions is None:
        hint += " This backend keeps no versions, so the log has only what statekit has seen."
    path = Path(backend.location)
    left = sorted(path.parent.glob("*.backup"), reverse=True) if backend.is_local_file else []
    if left:
        hint += f" Terraform left {some(left, 3)}, which `list` and `restore --from` can read."
    return hint
