"""`push`: a content that the user gives whole, written as the state."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from statekit.diff.compare import compare
from statekit.diff.secrets import Values
from statekit.edit.draft import Draft
from statekit.edit.new_faults import new_cycles, new_legacy_providers
from statekit.errors import Diagnostic, StatekitError, located, note, warning
from statekit.files import read_bytes
from statekit.locate.targets import Selection, Target
from statekit.results import Result
from statekit.state.codec import RESTORE, new_state
from statekit.state.faults import REPAIR
from statekit.state.model import State
from statekit.state.slips import refuse_slips
from statekit.state.text import normalised
from statekit.transaction.context import Run, Services, WriteOptions
from statekit.transaction.execute import execute
from statekit.transaction.from_content import last_known, plan_replacement
from statekit.transaction.model import PlannedWrite, Pushed, Transaction
from statekit.transaction.past import recall_secrets
from statekit.transaction.stored_state import CurrentState, StoredState
from statekit.verify.candidates import Candidates
from statekit.verify.options import Level, VerifyOptions
from statekit.verify.plan_file import PlanFile
from statekit.verify.verifier import Verifier

# What a content must pass before it may replace the live state. It gives the warnings.
Check = Callable[[CurrentState, StoredState], list[Diagnostic]]


@dataclass(frozen=True)
class PushOptions:
    force: bool = False
    forget: bool = False
    other_lineage: bool = False
    values: Values = Values.HIDDEN
    verification: VerifyOptions = field(default_factory=VerifyOptions)


def push(
    services: Services,
    write_options: WriteOptions,
    run: Run,
    selection: Selection,
    path: Path,
    options: PushOptions,
) -> Result:
    target = the_one_target(services, run, selection)
    with located(str(path)), advising("Correct the file, and push it again."):
        content = StoredState(target.backend, normalised(read_bytes(path, "file", 1024)))
        if not content.data:
            raise StatekitError("not a state: the file is empty", "Check the path.")
        refuse_slips(content.state)
    check = partial(_check_as_terraform_does, options)
    transaction = pushing(services, target, content, options, check, was_edited=False)
    return execute(services, write_options, run, [transaction])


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


def the_one_target(services: Services, run: Run, selection: Selection) -> Target:
    targets = services.targets(selection, run.notes)
    if len(targets) != 1:
        raise StatekitError(f"{run.command} takes one state", "Name it with --state.")
    return targets[0]


def pushing(
    services: Services,
    target: Target,
    content: StoredState,
    options: PushOptions,
    check: Check,
    *,
    was_edited: bool,
) -> Transaction:
    def compute(states: list[CurrentState]) -> list[PlannedWrite]:
        (live,) = states
        planned = plan_replacement(live, content)
        if planned.after:
            planned.result.findings += check(live, content)
            planned.pushed = Pushed(options.forget, was_edited)
            planned.takes_risks = options.verification.level is Level.NONE
            old = _show_changes(planned, live, content.state, options.values)
            if live.sound_state:
                planned.objections += new_cycles(old, content.state)
                planned.objections += new_legacy_providers(old, content.state)
            _verify(services, options.verification, target, planned, live, old)
        return [planned]

    identities = {target.backend.identity}
    return Transaction([target], compute, identities, overwrites=True, is_forced=options.force)


def _check_as_terraform_does(
    options: PushOptions, live: CurrentState, content: StoredState
) -> list[Diagnostic]:
    """Each flag lifts its own check and no other, so all that apply are told at once."""
    old, new, found = last_known(live), content.state, []
    is_as_it_was = old.content is not None and old.content == content.summary.content
    if not live.exists:
        hint = "If one was expected here, check --state: two states must not own one object."
        found.append(warning("there is no state here, so this push creates one", hint))
    if old.lineage and old.lineage != new.lineage:
        text = f"the state has the lineage {old.lineage}, and the file has {new.lineage or 'none'}"
        hint = "They are different states. If that is meant, pass --other-lineage."
        found.append(warning(text) if options.other_lineage else Diagnostic(text, hint))
    if (
        old.serial is not None
        and new.serial <= old.serial
        and not (is_as_it_was and not live.sound_state)
    ):
        text = f"the file is stale: its serial is {new.serial}, and the state's is {old.serial}"
        if new.serial == old.serial:
            text = (
                f"the file may be stale: it has the state's serial {new.serial}, with other content"
            )
        hint = "What was written since would be lost. `statekit diff` shows it. Or pass --force."
        found.append(warning(text) if options.force else Diagnostic(text, hint))
    if errors := [each for each in found if each.severity == "error"]:
        raise StatekitError.of(errors)
    return found


def _show_changes(planned: PlannedWrite, live: CurrentState, new: State, values: Values) -> State:
    """Gives the content that they are changes to."""
    old, result = live.readable_state or new_state(new, new.lineage), planned.result
    recall_secrets(live, old, new)
    result.changes = compare(old, new, values, with_bookkeeping=True)
    if live.data and not live.sound_state:
        text = "the live state is invalid, so the changes leave out what cannot be read of it"
        result.findings.append(warning(text, "Its snapshot keeps the exact bytes."))
    elif not result.changes:
        result.findings.append(note("no value changes: the text is only laid out in another way"))
    return old


def _verify(
    services: Services,
    options: VerifyOptions,
    target: Target,
    planned: PlannedWrite,
    live: CurrentState,
    old: State,
) -> None:
    assert planned.new is not None
    draft = Draft(live.backend.location, old)
    draft.state = planned.new.state
    with Verifier(Candidates(services, ()), options, PlanFile(options.plan_file)) as verifier:
        case = verifier.open_case(draft, live, target, is_named=True)
        case.planned, case.is_whole_change = planned, False
        verifier.verify([case])
