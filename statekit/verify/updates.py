"""Whether an object that a run touched would have been updated in place anyway.

The plan of the old state cannot say so for an object that moved, since it destroys that one. An
update there is the code's own, or drift, unless another object would fit the address as well.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from statekit.address.model import InstanceAddress
from statekit.address.paths import Path
from statekit.edit.attributes import value_at
from statekit.edit.draft import Edit, Origin
from statekit.state.identity import identities_at
from statekit.state.objects import main_object
from statekit.terraform.plan import Effect, Plan, PlannedChange, as_in_a_plan
from statekit.verify.case import Case
from statekit.verify.matching import KnownValues, known_values, own_name

MOST_RIVALS = 200


class _Rival(NamedTuple):
    """An object that has no settled address either."""

    address: InstanceAddress
    attributes: dict[str, Any]
    was_touched: bool


class Updates:
    def __init__(self, case: Case, plan: Plan, old_plan: Callable[[], Plan | None]) -> None:
        self.case, self.draft, self.plan, self.old_plan = case, case.draft, plan, old_plan

    def doubt_about(self, change: PlannedChange) -> str | None:
        """Why the run may be the cause of this update. None if it is not."""
        paths, address = set(self.plan.changed_paths(change)), change.stored_at
        origin = self.draft.origin_of(address)
        if origin is None or self._was_rewritten(address, origin, paths):
            is_old = origin is not None and self._is_in_old_plan(change, origin, paths)
            return None if is_old else "it would not do so without this run"
        if address not in self.case.moved or self._only_undoes_drift(change, paths):
            return None
        if goal := self.better_address(change):
            return f"the object fits {goal} with no change"
        if rival := self._rival(change, origin, paths):
            return f"{rival} would fit there at least as well"
        return None

    def _was_rewritten(self, address: InstanceAddress, origin: Origin, paths: set[Path]) -> bool:
        """Whether the run changed which object this is, or what the update changes."""
        before, state = origin.draft.before, self.draft.state
        if not isinstance(self.draft.origins.get(address, origin), Origin):
            return True  # It was imported again.
        if Edit.UPDATED not in self.draft.edits.get(address, Edit.UPGRADED):
            return False
        old = main_object(before, before[origin.address]).attributes
        new = main_object(state, state[address]).attributes
        is_another = identities_at(before, origin.address)[:1] != identities_at(state, address)[:1]
        return is_another or any(old.get(str(p[0])) != new.get(str(p[0])) for p in paths)

    def _is_in_old_plan(self, change: PlannedChange, origin: Origin, paths: set[Path]) -> bool:
        plan = self.old_plan() if origin.draft is self.draft else None
        old = plan and plan.by_stored_address.get(origin.address)
        if not plan or not old or old.effect.action != "update":
            return False
        return paths <= set(plan.changed_paths(old)) and _agree(
            old.effect.before, change.effect.before, paths
        )

    def _only_undoes_drift(self, change: PlannedChange, paths: set[Path]) -> bool:
        drift = self.plan.drift.get(change.address)
        return drift is not None and _agree(drift.before, change.effect.after, paths)

    def better_address(self, change: PlannedChange) -> InstanceAddress | None:
        """One at which Terraform would create an object with the very arguments of this one."""
        for other in islice(self._creations[change.address.resource.type], MOST_RIVALS):
            wanted = self._arguments(other, other.effect.after)
            if wanted and wanted == self._arguments(other, change.effect.before):
                return other.address
        return None

    def _rival(
        self, change: PlannedChange, origin: Origin, paths: set[Path]
    ) -> InstanceAddress | None:
        wanted = self._arguments(change, change.effect.after)

        def distance(attributes: Any) -> int:
            return len({path for path, _ in wanted ^ self._arguments(change, attributes)})

        own, resource = distance(change.effect.before), change.address.resource
        keeps_its_name = own_name(origin.address) == own_name(change.address)
        rivals = (
            rival
            for rival in self._rivals[resource.type]
            if rival.address != change.stored_at
            if rival.was_touched or rival.address.resource == resource
        )
        for rival in islice(rivals, MOST_RIVALS):
            theirs = distance(rival.attributes)
            is_alike = keeps_its_name or _agree(rival.attributes, change.effect.before, paths)
            if theirs < own or (theirs == own and not is_alike):
                return rival.address
            if any(_has_the_new_words(rival.attributes, change.effect, path) for path in paths):
                return rival.address
        return None

    def _arguments(self, change: PlannedChange, attributes: Any) -> KnownValues:
        """The values of what the code sets there. The rest of a plan repeats the stored object."""
        names = self.plan.arguments(change.address.resource) or ()
        given = {name: value for name, value in (attributes or {}).items() if name in names}
        return known_values(given, change.effect.unknown)

    @cached_property
    def _creations(self) -> defaultdict[str, list[PlannedChange]]:
        found = defaultdict[str, list[PlannedChange]](list)
        for change in self.plan.changes:
            if change.effect.action == "create":
                found[change.address.resource.type].append(change)
        return found

    @cached_property
    def _rivals(self) -> defaultdict[str, list[_Rival]]:
        found = defaultdict[str, list[_Rival]](list)
        for source, address in self.draft.removed:
            stored = main_object(source.before, source.before[address]).attributes
            found[address.resource.type].append(_Rival(address, as_in_a_plan(stored), True))
        for change in self.plan.changes:
            action, address = change.effect.action, change.stored_at
            if action in ("update", "replace", "delete") and not change.is_deposed:
                is_loose = action == "delete" or address in self.case.moved
                found[address.resource.type].append(_Rival(address, change.effect.before, is_loose))
        return found


def _has_the_new_words(rival: Any, effect: Effect, path: Path) -> bool:
    """A value may mix the key with parts that moved along, as a name with a random suffix does.
    Then no object has the whole of it, but the right one has the words that would be put in."""
    old, new, theirs = (
        set(re.findall(r"[^\W_]+", value))
        if isinstance(value := value_at(side, path), str)
        else set()
        for side in (effect.before, effect.after, rival)
    )
    return bool(old - new and new - old) and new - old <= theirs and not old - new <= theirs


def _agree(first: Any, second: Any, paths: set[Path]) -> bool:
    return all(value_at(first, path) == value_at(second, path) for path in paths)
