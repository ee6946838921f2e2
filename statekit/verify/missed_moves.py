"""The moves that a run leaves unmade: objects that its plan destroys, and creates elsewhere."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import islice

from statekit.address.model import InstanceAddress
from statekit.diff.secrets import is_under
from statekit.errors import Diagnostic, StatekitError, some
from statekit.playbook.edit.draft import Draft, Origin, move_together
from statekit.state.model import State
from statekit.terraform.plan import PlannedChange, TerraformPlan
from statekit.verify.case import Case
from statekit.verify.matching import Goal, Matching, Pairs
from statekit.verify.pairing import pair_by_values, pair_by_weaker_signs

MOST_ROUNDS = 10
MOST_TRIALS = 3
Plans = Mapping[Case, TerraformPlan]
Replan = Callable[[Case, State], TerraformPlan]


class MissedMoves:
    """Those of one state. They may lead into the other states of its transaction."""

    def __init__(self, case: Case, plans: Plans, replan: Replan) -> None:
        self.case, self.plans, self.replan = case, plans, replan
        self.roots = {None if each is case else each.draft.location: each for each in plans}

    def _matching(self) -> Matching:
        made = {
            origin.address: Goal(address, into)
            for into, root in self.roots.items()
            for address, origin in root.moved.items()
            if origin.draft is self.case.draft
        }
        found = Matching({}, made=made)
        self._take(found, self.plans)
        return found

    def _take(self, found: Matching, plans: Plans) -> None:
        for into, root in self.roots.items():
            found.take(plans[root], into)
        # An object that the run itself put in the wrong place is a mistake, and no missed move.
        state, footprint = self.case.draft.state, self.case.footprint
        found.destroyed = {
            address: effect
            for address, effect in found.destroyed.items()
            if state.get(address) and not footprint.has_filled(address)
        }
        found.new = {
            goal: effect
            for goal, effect in found.new.items()
            if not self.roots[goal.into].allows(goal.address, "create")
        }

    @cached_property
    def _first_look(self) -> Matching:
        """What the run's own plans show, with no further one."""
        found = self._matching()
        while pair_by_values(found) or pair_by_weaker_signs(found, None):
            pass
        return found

    @cached_property
    def possible(self) -> list[InstanceAddress]:
        """The objects that would be destroyed while another of their type is created."""
        found = self._first_look
        created = {goal.address.resource.type for goal in found.new}
        return [address for address in found.destroyed if address.resource.type in created]

    @cached_property
    def _completion(self) -> tuple[Matching, TerraformPlan]:
        """Makes every move that can be paired, guesses too, in copies, and plans those."""
        found, plans = self._matching(), self.plans
        with suppress(StatekitError):  # Then the last plan that worked has to do.
            for _ in range(MOST_ROUNDS if self.possible else 0):
                if not (
                    pair_by_values(found) or pair_by_weaker_signs(found, self.case.draft.before)
                ):
                    break
                plans = self._plans_after(found.moves)
                self._take(found, plans)
        return found, plans[self.case]

    @property
    def plan_once_made(self) -> TerraformPlan:
        return self._completion[1]

    def _plans_after(self, moves: Pairs) -> Plans:
        concerned = {None, *(goal.into for goal in moves.values())}
        copies = {into: Draft("", self.roots[into].draft.state) for into in concerned}
        move_together(
            {
                Origin(copies[None], old): Origin(copies[goal.into], goal.address)
                for old, goal in moves.items()
            }
        )
        for copy in copies.values():
            copy.close()
        roots = {self.roots[into]: copy.state for into, copy in copies.items()}
        return {**self.plans, **{root: self.replan(root, state) for root, state in roots.items()}}

    def waits_for_one(self, change: PlannedChange) -> bool:
        """Whether all that would change is unknown, and comes from an object that may have a new
        address which no argument reveals."""
        stored, unknown = self.case.draft.state.get(change.stored_at), change.effect.unknown
        if not stored or change.effect.action not in ("update", "replace"):
            return False
        unpaired = set(self.possible) - self._completion[0].moves.keys()
        names = {address.resource.in_configuration for address in unpaired}
        causes = map(tuple, change.effect.replace_paths or ())
        paths = list(self.plan_once_made.changed_paths(change))
        if tops := {cause[:1] for cause in causes}:
            paths = [path for path in paths if path[:1] in tops]
        return not names.isdisjoint(stored.dependencies) and all(
            is_under(p, unknown) for p in paths
        )

    def refusals(self) -> Iterator[Diagnostic]:
        """For a playbook, which is the whole of a change."""
        hint = (
            "Add the move. `statekit suggest` writes the steps. If the old object is meant to go, "
            "allow the creation of the new one under `verify:`."
        )
        missed = self._evident() or [
            ([old], [goal]) for old, goal in self._shown_by_users().items()
        ]
        for olds, goals in missed:
            message = (
                f"a missed move: Terraform would destroy {some(olds)}, and create {some(goals)}"
            )
            yield Diagnostic(message, hint, code="missed-move", addresses=_names(olds, goals))

    def wrong_targets(self) -> Iterator[Diagnostic]:
        """An object such as a random ID fits any new address of its type. Only its users show
        which one is meant, so a few others are tried."""
        plan = self.plans[self.case]
        at_stake = _changed_in_place(plan)
        for address, goal in islice(self._other_targets(plan), MOST_TRIALS):
            with suppress(StatekitError):
                after = _changed_in_place(self._plans_after({address: goal})[self.case])
                if after < at_stake:
                    spared = some(sorted(map(_name_of, at_stake - after)))
                    yield Diagnostic(
                        f"Terraform would change {spared}, but not if the object that goes to "
                        f"{address} went to {goal}",
                        "Correct the target. If that one is meant to be new, allow its creation.",
                        code="plan-does-harm",
                        addresses=(str(address),),
                    )
                    return

    def _other_targets(self, plan: TerraformPlan) -> Iterator[tuple[InstanceAddress, Goal]]:
        state, used = self.case.draft.state, set[str]()
        for change in plan.changes:
            if change.effect.action in ("update", "replace") and change.effect.unknown:
                used.update(stored.dependencies if (stored := state.get(change.stored_at)) else ())
        has_output = any(o.action == "update" and o.unknown for o in plan.outputs.values())
        if not used and not has_output:
            return
        awaited = {address.resource.type for address in self.possible}
        for goal in self._first_look.new:
            kind = goal.address.resource.type
            for address in self.case.moved if goal.into is None and kind not in awaited else ():
                is_used = has_output or address.resource.in_configuration in used
                if is_used and address.resource.type == kind:
                    yield address, goal

    def still_to_do(self) -> Iterator[Diagnostic]:
        """For a one-step command, which may be one of several."""
        hint = (
            "Until then, Terraform would destroy that and create it anew. Go on with "
            "`statekit mv`, or let `statekit suggest` write a playbook."
        )
        for olds, goals in self._evident():
            message = f"{some(olds)} must still move to {some(goals)}"
            yield Diagnostic(message, hint, None, "warning", "still-to-do", _names(olds, goals))

    def _evident(self) -> list[tuple[list[InstanceAddress], list[Goal]]]:
        """Each pair that is no guess, and then the instances whose resource has other keys now."""
        found, guesses = self._first_look, self._first_look.guesses()
        pairs = {old: goal for old, goal in found.moves.items() if old not in guesses}
        return [*(([old], [goal]) for old, goal in pairs.items()), *self._with_other_keys(pairs)]

    def _with_other_keys(self, paired: Pairs) -> Iterator[tuple[list[InstanceAddress], list[Goal]]]:
        """Resources whose instances go while others come that have another kind of key."""
        found = self._first_look
        going, coming = defaultdict[str, list[InstanceAddress]](list), defaultdict(list)
        taken = set(paired.values())
        for address in (old for old in found.destroyed if old not in paired):
            going[address.resource.in_configuration].append(address)
        for goal in found.new:
            if goal.into is None and goal not in taken:
                coming[goal.address.resource.in_configuration].append(goal)
        for name, olds in going.items():
            kinds = set(map(_kinds_of_keys, olds))
            if goals := [g for g in coming[name] if _kinds_of_keys(g.address) not in kinds]:
                yield olds, goals

    def _shown_by_users(self) -> Pairs:
        """A guess is none if the move spares something else a change."""
        plan = self.plans[self.case]
        if not self.possible or not (at_stake := _changed_in_place(plan)):
            return {}
        found, after = self._completion
        return found.moves if at_stake - _changed_in_place(after) else {}


def _names(olds: list[InstanceAddress], goals: list[Goal]) -> tuple[str, ...]:
    return *map(str, olds), *(str(goal.address) for goal in goals if goal.into is None)


def _name_of(changed: object) -> str:
    return f"output.{changed}" if isinstance(changed, str) else str(changed)


def _kinds_of_keys(address: InstanceAddress) -> tuple[type, ...]:
    return *(type(step.key) for step in address.resource.module), type(address.key)


def _changed_in_place(plan: TerraformPlan) -> set[object]:
    changes = (c.address for c in plan.changes if c.effect.action in ("update", "replace"))
    return {*changes, *(name for name, each in plan.outputs.items() if each.action == "update")}
