"""Planning, pairing and moving in scratch copies, until nothing more pairs."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from statekit.commands.suggest.accepting import Acceptance
from statekit.commands.suggest.guesses import Consumers, pair_like_siblings
from statekit.commands.suggest.rehearsal import run_step
from statekit.errors import StatekitError, located
from statekit.playbook.edit.draft import Draft, Origin, move_together
from statekit.playbook.writer import DraftStep
from statekit.state.model import State
from statekit.state.objects import main_object
from statekit.store.stored_state import to_stored
from statekit.terraform.plan import Effect, TerraformPlan, as_in_a_plan
from statekit.verify.candidates import Candidates
from statekit.verify.joint_plans import Root, plan_together
from statekit.verify.lost_providers import steps_to_successors
from statekit.verify.matching import Matching
from statekit.verify.pairing import pair_by_values, pair_by_weaker_signs, pair_with_imports

MOST_ROUNDS = 100


class Refactoring(Struct, eq=False):
    """One state, and the other roots that take objects from it."""

    source: Root
    found: Matching
    acceptance: Acceptance
    destinations: Mapping[str, Root] = field(default_factory=dict)  # By the text of --into.
    first_steps: list[DraftStep] = field(default_factory=list)  # The source has had them.

    @property
    def roots(self) -> dict[str | None, Root]:
        return dict([(None, self.source), *self.destinations.items()])


def pair_in_rounds(candidates: Candidates, refactorings: Sequence[Refactoring]) -> None:
    """Each round makes more values known. A root whose last plan failed keeps the failure."""
    roots = [root for each in refactorings for root in each.roots.values()]
    consumers = {each: Consumers(each.found) for each in refactorings}
    for _ in range(MOST_ROUNDS):
        plan_together(candidates, roots)
        moved = [
            each
            for each in refactorings
            if _replace_lost_providers(candidates, each) or _pair_more(each, consumers[each])
        ]
        if not moved:
            return
        for each in moved:
            with located(each.source.draft.location):
                _move_in_copies(each)
    raise StatekitError(
        f"objects still paired after {MOST_ROUNDS} rounds",
        "Apply this playbook, and suggest again.",
    )


def _replace_lost_providers(candidates: Candidates, refactoring: Refactoring) -> bool:
    source = refactoring.source

    def plan_of(state: State) -> TerraformPlan:
        return candidates.plan(source.scratch, to_stored(state, source.live.encryption))

    if not source.failure or refactoring.first_steps:
        return False
    draft = Draft(source.draft.location, source.draft.before)
    refactoring.first_steps = steps_to_successors(draft.before, source.failure, plan_of)
    for step in refactoring.first_steps:
        run_step(step, draft)
    if refactoring.first_steps:
        source.draft = Draft(draft.location, draft.state)
    return bool(refactoring.first_steps)


def _pair_more(refactoring: Refactoring, consumers: Consumers) -> bool:
    found, source = refactoring.found, refactoring.source
    for into, root in refactoring.roots.items():
        if root.plan:
            found.take(root.plan, into)
    if source.failure and refactoring.destinations and not found.destroyed:
        found.destroyed = _no_longer_declared(source)
    if consumers.look():
        return True
    if not source.plan and not refactoring.destinations:
        return False
    return (
        pair_with_imports(found)
        or pair_by_values(found)
        or pair_by_weaker_signs(found, source.draft.before)
        or consumers.probe()
        or pair_like_siblings(found)
        or bool(source.plan and refactoring.acceptance.take(source.plan, source.draft.before))
    )


def _no_longer_declared(source: Root) -> dict[Any, Effect]:
    """It may read the new roots, and so not plan until they have their objects."""
    state, configuration = source.draft.before, source.scratch.configuration
    assert configuration is not None
    return {
        address: Effect(["delete"], as_in_a_plan(main_object(state, instance).attributes))
        for address, instance in state.instances()
        if address.resource.mode == "managed" and not configuration.may_declare(address.resource)
    }


def _move_in_copies(refactoring: Refactoring) -> None:
    roots = refactoring.roots
    drafts = {into: Draft(root.draft.location, root.draft.before) for into, root in roots.items()}
    source = drafts[None]
    move_together(
        {
            Origin(source, old): Origin(drafts[goal.into], goal.address)
            for old, goal in refactoring.found.moves.items()
        }
    )
    # They are read afresh, and one that is left in a module that is gone may lack its provider.
    source.remove([a for a, _ in source.state.instances() if a.resource.mode == "data"])
    for step in refactoring.acceptance.steps():
        run_step(step, source)
    for into, draft in drafts.items():
        draft.close()
        roots[into].draft = draft
