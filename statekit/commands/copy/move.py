"""`copy --move`: one transaction fills the new place, and leaves the old one empty and frozen."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from statekit.address.model import escape
from statekit.backends.base import Backend
from statekit.commands.copy.proposal import propose_copy
from statekit.diff.compare import compare
from statekit.errors import Diagnostic, StatekitError, located, note, warning
from statekit.locate.targets import Target
from statekit.results import Result
from statekit.state import codec
from statekit.store.records import RecordKind
from statekit.store.store import NAME_A_LASTING_STORE
from statekit.store.stored_state import CurrentState
from statekit.store.timeline import Timeline
from statekit.verify.verifier import Verifier
from statekit.write.context import Run
from statekit.write.plaintext import key_of
from statekit.write.proposal import (
    Group,
    HistoryEntry,
    Job,
    Proposal,
    Provenance,
    Replacement,
    new_content,
)
from statekit.write.run import execute


def move_states(run: Run, pairs: Sequence[tuple[Target, Target]]) -> Result:
    """Each pair is an old place and a new one."""
    if run.store.is_throwaway:
        raise StatekitError(
            "the default store is lost when this CI job ends, and with it the record of the freeze",
            NAME_A_LASTING_STORE,
            code="no-way-back",
        )
    groups = [
        Group([new, old], [new.identity], moves={old.identity: new.backend.location})
        for old, new in pairs
    ]
    result = execute(run, Job(groups, partial(_propose, run)))
    moved = {state.location for state in result.states if state.status == "changed"}
    result.details["backends"] = {
        new.backend.location: _block(old.backend, new.backend)
        for old, new in pairs
        if old.backend.location in moved
    }
    return result


def _propose(run: Run, states: list[CurrentState], _: Verifier) -> list[Proposal]:
    new, old = states
    with located(old.backend.location):
        state = old.state
        last = old.history.commit_of(old.in_effect.newest_run)
        if last and last.write.moved_to and not state.count():
            raise StatekitError(
                f"the state has already moved to {last.write.moved_to}", "Name that place."
            )
    source = Provenance(old.summary, old.in_effect, old.backend.identity, key=key_of(old.backend))
    with located(new.backend.location):
        filling = propose_copy(run, new, old, source)
    if isinstance(filling, Replacement) and _is_vacant(new, old):
        filling = replace(filling, objections=(), may_change_lineage=True)
    empty = codec.new_state(state, state.lineage)
    empty.serial = Timeline(old.backend, old.history).highest_serial(old) + 1
    emptying = Replacement(
        old=old,
        new=new_content(old, codec.dump(empty), empty.serial, state.lineage, old.encryption),
        changes=compare(state, empty),
        findings=[_what_is_left(old.backend, new.backend)],
        entry=HistoryEntry(moved_to=new.backend.location),
        # The new place has them all, even if it had some of them before.
        brought_in=lambda: Counter(each.identity for each in old.objects()),
    )
    return [filling, emptying]


def _is_vacant(new: CurrentState, old: CurrentState) -> bool:
    """Blank, as `terraform init` or the undo of a move leaves it, and not by a later destroy."""
    last = new.history.newest_event([RecordKind.COMMIT])
    was_undone = last and last.record.command == "rollback" and new.is_same_as(last.result)
    return bool(new.summary.blank and (was_undone or new.summary.lineage != old.summary.lineage))


def _what_is_left(old: Backend, new: Backend) -> Diagnostic:
    text = f"the state moves to {new.location}, and this place is left empty"
    if old.can_lock and not old.is_local_file:
        return note(f"{text} and frozen", "`statekit unfreeze` releases it.")
    return warning(
        f"{text}, but cannot be frozen",
        "Terraform would create everything again here. Change the `backend` block before it runs.",
    )


def _block(old: Backend, new: Backend) -> str:
    lines, workspace = [f"# The configuration in {new.folder} already leads there."], new.workspace
    if not new.folder:
        kind, settings = new.kind.block_for(new)
        lines = ["terraform {", f'  backend "{kind}" {{', *_arguments(settings, "    ")]
        lines += ["    # Add what else your backend needs, such as credentials.", "  }", "}"]
        workspace = "default" if kind == "s3" else workspace  # There the key has it already.
    if workspace != old.workspace or workspace != "default":
        lines += [
            f"# The state is in the workspace {workspace}. Correct any TF_WORKSPACE, and run:",
            f"# terraform workspace select {shlex.quote(workspace)}",
        ]
    return "\n".join([*lines, ""])


def _arguments(settings: Mapping[str, Any], indent: str) -> Iterator[str]:
    given = {name: value for name, value in settings.items() if value not in (None, "")}
    workspaces = given.pop("workspaces", None)
    width = max(map(len, given))
    yield from (f"{indent}{name:{width}} = {_spelt(value)}" for name, value in given.items())
    if workspaces:
        yield from (f"{indent}workspaces {{", *_arguments(workspaces, f"{indent}  "), f"{indent}}}")


def _spelt(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(f'{_spelt(k)} = {_spelt(v)}' for k, v in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_spelt, value))}]"
    return f'"{escape(value)}"' if isinstance(value, str) else str(value).lower()
