"""Turning what happened to each state into one result and one exit code."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from statekit.errors import LockedError, PartlyDoneError, StatekitError, warning
from statekit.locate.targets import Selection, Target
from statekit.results import Result, StateResult
from statekit.services import Notes, Services
from statekit.store.stored_state import MissingStateError
from statekit.workers import Workers

Work = Callable[[Target], StateResult]


class Outcome(Struct):
    states: list[StateResult]
    exit_code: int = 0
    undo: Sequence[str] = ()  # Commands, where `rollback RUN` will not work later.


def failure(targets: Sequence[Target], error: StatekitError) -> Outcome:
    locations = [target.backend.location for target in targets]
    if isinstance(error, MissingStateError) and all(t.is_discovered for t in targets):
        hint = (
            "It was never applied, or its key changed: `statekit copy` moves a state to a new key."
        )
        return skipped(targets, "there is no state here", hint)
    states = {name: StateResult(name, "failed") for name in locations}
    for found in error.diagnostics:
        states.get(found.where or "", states[locations[0]]).findings.append(found)
    return Outcome(list(states.values()), error.exit_code)


def skipped(targets: Sequence[Target], reason: str, hint: str | None = None) -> Outcome:
    why = warning(reason, hint)
    return Outcome([StateResult(t.backend.location, "skipped", findings=[why]) for t in targets])


def combine(outcomes: Sequence[Outcome], notes: Notes, *, is_partial: bool) -> Result:
    """`is_partial` says that the states which did not fail had their work done."""
    states = [state for outcome in outcomes for state in outcome.states]
    codes = {outcome.exit_code for outcome in outcomes} - {0}
    if PartlyDoneError.exit_code in codes or (codes and is_partial):
        code = PartlyDoneError.exit_code
    else:
        code = LockedError.exit_code if codes == {LockedError.exit_code} else int(bool(codes))
    return Result(states, None, notes, code)


def for_each(
    workers: Workers, targets: Sequence[Target], work: Work, label: str, notes: Notes
) -> Result:
    """For work on states that do not depend on each other: a failure does not stop the rest."""

    def attempt(target: Target) -> Outcome:
        try:
            return Outcome([work(target)])
        except StatekitError as error:
            return failure([target], error)

    outcomes = workers.map(attempt, targets, label)
    return combine(outcomes, notes, is_partial=any(not each.exit_code for each in outcomes))


def for_each_selected(services: Services, selection: Selection, work: Work, label: str) -> Result:
    notes: Notes = []
    return for_each(services.workers, services.targets(selection, notes), work, label, notes)
