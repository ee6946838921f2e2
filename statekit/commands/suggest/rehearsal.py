"""Running each step that is to be suggested, on every state, to see that it does what it should."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from statekit.address.model import InstanceAddress, ModulePath
from statekit.errors import StatekitError
from statekit.playbook.edit.draft import Draft, Moves, Origin, check_moves
from statekit.playbook.edit.spec import Scope, Spec
from statekit.playbook.steps import STEPS
from statekit.playbook.writer import DraftStep
from statekit.state.codec import new_state
from statekit.state.model import State
from statekit.verify.matching import Goal, Matching

# Whether an object, known by its first address, may be put there by the step.
Expectation = Callable[["Environment", InstanceAddress, Goal], bool]


class _HesitantDraft(Draft):
    """While `proposed` is a dict, moves are only checked and noted there."""

    proposed: dict[InstanceAddress, Origin] | None = None

    def move(
        self, moves: Moves, destination: Draft | None = None, *, changes_types: bool = False
    ) -> None:
        if self.proposed is None:
            super().move(moves, destination, changes_types=changes_types)
            return
        self.proposed |= {old: Origin(destination or self, new) for old, new in moves.items()}
        check_moves({Origin(self, old): new for old, new in self.proposed.items()})

    def move_empty_parts(self, modules: Mapping[ModulePath, ModulePath | None]) -> None:
        if self.proposed is None:
            super().move_empty_parts(modules)


class Environment:
    """One state, as the steps so far leave it."""

    def __init__(self, name: str, state: State, found: Matching) -> None:
        self.name, self.draft, self.wanted = name, _HesitantDraft(name, state), set(found.new)
        self._destinations: dict[str, Draft] = {}
        managed = (
            address for address, _ in state.instances() if address.resource.mode == "managed"
        )
        # By each object's first address. One that will be destroyed has none.
        self.goals = {a: Goal(a) for a in managed if a not in found.destroyed} | found.moves

    def origin(self, address: InstanceAddress) -> InstanceAddress:
        return self.draft.start_address(address)

    def goal(self, address: InstanceAddress) -> Goal | None:
        return self.goals.get(self.origin(address))

    def members(self) -> Iterator[tuple[InstanceAddress, Goal]]:
        found = ((address, self.goal(address)) for address, _ in self.draft.state.instances())
        return ((address, goal) for address, goal in found if goal)

    def run(self, step: DraftStep) -> None:
        run_step(step, self.draft, self._destination)

    def _destination(self, into: str) -> Draft:
        return self._destinations.setdefault(into, Draft(into, new_state(self.draft.state, "")))

    def proposal(self, step: DraftStep) -> dict[InstanceAddress, Goal]:
        self.draft.proposed = proposed = dict[InstanceAddress, Origin]()
        try:
            self.run(step)
        finally:
            self.draft.proposed = None
        return {
            old: Goal(new, None if draft is self.draft else draft.location)
            for old, (draft, new) in proposed.items()
        }


def _unread(location: str) -> NoReturn:
    raise AssertionError("this step takes no other state")


def run_step(step: DraftStep, draft: Draft, destination: Callable[[str], Draft] = _unread) -> None:
    fields = _as_text({**step.fields, "optional": True})
    STEPS[step.kind](Spec(fields, {})).run(Scope(draft, None, destination, _unread))


def _as_text(value: object) -> Any:
    """As a playbook's scalars are."""
    if isinstance(value, dict):
        return {str(name): _as_text(inner) for name, inner in value.items()}
    return list(map(_as_text, value)) if isinstance(value, list) else str(value)


def at_its_goal(environment: Environment, origin: InstanceAddress, place: Goal) -> bool:
    return environment.goals[origin] == place


def rehearse(
    environments: Sequence[Environment], step: DraftStep, is_expected: Expectation
) -> bool:
    """Carries the step out if it holds in every state. It is optional if some lack its objects."""
    try:
        proposals = {each: each.proposal(step) for each in environments}
    except StatekitError:
        return False
    for each, proposal in proposals.items():
        for address, place in proposal.items():
            if each.goal(address):
                if not is_expected(each, each.origin(address), place):
                    return False
            elif address.resource.mode == "managed" and (place.into or place in each.wanted):
                return False  # An object that was not paired must not take another's place.
    if not any(proposals.values()):
        return False
    sources = step.fields.get("pairs") or [step.fields.get("from") or step.fields["address"]]
    patterns = [Spec({}, {}).wrap(text).pattern() for text in sources]
    if not all(each.draft.state.select(p) for each in environments for p in patterns):
        step.fields["optional"] = True
    for each in environments:
        each.run(step)
    return True
