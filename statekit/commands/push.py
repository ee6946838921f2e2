"""`push`: a content that the user gives whole, written as the state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from statekit.errors import Diagnostic, StatekitError, located, note, warning
from statekit.files import read_bytes
from statekit.locate.targets import Selection, Target
from statekit.playbook.edit.new_faults import new_cycles, new_legacy_providers
from statekit.results import Result
from statekit.state.codec import RESTORE
from statekit.state.faults import REPAIR
from statekit.state.hand_edits import refuse_mistakes
from statekit.state.text import normalised
from statekit.store.stored_state import CurrentState, StoredState
from statekit.verify.verifier import Verifier
from statekit.write.context import Allow, Run
from statekit.write.proposal import Group, Job, Objection, Proposal, Replacement, Unchanged
from statekit.write.replacements import last_known, propose_replacement
from statekit.write.run import execute

# Holds a content to the live state, in the way of its own command.
Check = Callable[[CurrentState, StoredState], list[Objection]]


def push(run: Run, selection: Selection, path: Path) -> Result:
    target = the_one_target(run, selection)
    with located(str(path)), advising("Correct the file, and push it again."):
        content = StoredState(target.backend, normalised(read_bytes(path, "file", 1024)))
        if not content.data:
            raise StatekitError("not a state: the file is empty", "Check the path.")
        refuse_mistakes(content.state)
    return write_by_hand(run, target, content, _staleness, was_edited=False)


@contextmanager
def advising(advice: str) -> Iterator[None]:
    """The advice for a damaged state, to restore a snapshot, does not fit a file of the user's."""
    try:
        yield
    except StatekitError as error:
        found = (
            replace(d, hint=advice) if d.hint in (RESTORE, REPAIR) else d for d in error.diagnostics
        )
        raise StatekitError.of(found) from None


def the_one_target(run: Run, selection: Selection) -> Target:
    targets = run.services.targets(selection, run.notes)
    if len(targets) != 1:
        raise StatekitError(f"{run.command} takes one state", "Name it with --state.")
    return targets[0]


def write_by_hand(
    run: Run, target: Target, content: StoredState, check: Check, *, was_edited: bool
) -> Result:
    def propose(states: list[CurrentState], _: Verifier) -> list[Proposal]:
        (live,) = states
        proposal = propose_replacement(live, content, None, run.options.values)
        if isinstance(proposal, Unchanged):
            return [proposal]
        objections = [*check(live, content), *_new_faults(live, content)]
        findings = list(_remarks(proposal))
        return [
            structs.replace(
                proposal, objections=objections, findings=findings, was_edited=was_edited
            )
        ]

    return execute(run, Job([Group([target], {target.backend.identity}, overwrites=True)], propose))


def _staleness(live: CurrentState, content: StoredState) -> list[Objection]:
    """As `terraform state push` judges it."""
    old, new = last_known(live), content.state
    repairs_it = not live.sound_state and old.content and old.content == content.summary.content
    if old.serial is None or new.serial > old.serial or repairs_it:
        return []
    text = f"the file is stale: its serial is {new.serial}, and the state's is {old.serial}"
    if new.serial == old.serial:
        text = f"the file may be stale: it has the state's serial {new.serial}, with other content"
    hint = "What was written since would be lost. `statekit diff` shows it."
    return [Objection(Diagnostic(text, hint, code="stale"), Allow.FORCE)]


def _new_faults(live: CurrentState, content: StoredState) -> list[Objection]:
    if (old := live.sound_state) is None:
        return []
    found = *new_cycles(old, content.state), *new_legacy_providers(old, content.state)
    return [Objection(problem, Allow.FORCE) for problem in found]


def _remarks(replacement: Replacement) -> Iterator[Diagnostic]:
    live = replacement.old
    if not live.exists:
        hint = "If one was expected here, check --state: two states must not own one object."
        yield warning("there is no state here, so this push creates one", hint)
    if live.data and not live.sound_state:
        text = "the live state is invalid, so the changes leave out what cannot be read of it"
        yield warning(text, "Its snapshot keeps the exact bytes.")
    elif not replacement.changes:
        yield note("no value changes: the text is only laid out in another way")
