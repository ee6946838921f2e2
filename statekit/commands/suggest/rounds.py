"""Planning, pairing and moving in scratch copies, until nothing more pairs."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct, field

from statekit.errors import StatekitError, located
from statekit.playbook.edit.draft import Draft, Origin, move_together
from statekit.state.objects import main_object
from statekit.terraform.plan import Effect, as_in_a_plan
from statekit.verify.candidates import Candidates
from statekit.verify.joint_plans import Root, plan_together
from statekit.verify.matching import Matching
from statekit.verify.pairing import pair_by_values, pair_by_weaker_signs

MOST_ROUNDS = 100


class Refactoring(Struct, eq=False):
    """One state, and the other roots that take objects from it."""

    source: Root
    found: Matching
    destinations: Mapping[str, Root] = field(default_factory=dict)  # By the text of --into.

    @property
    def roots(self) -> dict[str | None, Root]:
        return dict([(None, self.source), *self.destinations.items()])


def pair_in_rounds(candidates: Candidates, refactorings: Sequence[Refactoring]) -> None:
    """Each round makes more values known. A root whose last plan failed keeps the failure."""
    roots = [root for each in refactorings for root in each.roots.values()]
    for _ in range(MOST_ROUNDS):
        plan_together(candidates, roots)
        moved = [each for each in refactorings if _pair_more(each)]
        if not moved:
            return
        for each in moved:
            with located(each.source.draft.location):
                _move_in_copies(each)
    raise StatekitError(
        f"objects still paired after {MOST_ROUNDS} rounds",
        "Apply this playbook, and suggest again.",
    )


def _pair_more(refactoring: Refactoring) -> bool:
    found, source = refactoring.found, refactoring.source
    for into, root in refactoring.roots.items():
        if root.plan:
            found.take(root.plan, into)
    if source.failure and refactoring.destinations and not found.destroyed:
        found.destroyed = _no_longer_declared(source)
    if not source.plan and not refactoring.destinations:
        return False
    return pair_by_values(found) or pair_by_weaker_signs(found, source.draft.before)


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
    for into, draft in drafts.items():
        draft.close()
        roots[into].draft = draft
