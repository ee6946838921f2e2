"""Whether an object that a run touched would have been updated in place anyway.

The plan of the old state cannot say so for an object that moved, since it destroys that one. An
update there is the code's own, or drift, unless another object would fit the address as well.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import chain, islice
from typing import Any, Generic, NamedTuple, TypeVar

from statekit.address.model import InstanceAddress
from statekit.address.paths import Path
from statekit.playbook.edit.attributes import value_at
from statekit.playbook.edit.draft import EditKind, Origin
from statekit.state.identity import identities_at
from statekit.state.objects import main_object
from statekit.terraform.plan import Effect, PlannedChange, TerraformPlan, as_in_a_plan
from statekit.verify.case import Case
from statekit.verify.matching import KnownValues, known_values, own_name

MOST_RIVALS = 200
T = TypeVar("T")
_WORD = re.compile(r"[^\W_]+")


class _Rival(NamedTuple):
    """An object that has no settled address either."""

    address: InstanceAddress
    attributes: dict[str, Any]
    was_touched: bool


class _Index(Generic[T]):
    """Only so many objects are compared with each update, so the likeliest must come first."""

    def __init__(self) -> None:
        self._all: list[T] = []
        self._by_word = defaultdict[tuple[Path, str], list[int]](list)

    def add(self, item: T, attributes: Any) -> None:
        for word in _words_at(known_values(attributes)):
            self._by_word[word].append(len(self._all))
        self._all.append(item)

    def like(self, values: KnownValues) -> Iterator[T]:
        """All of them, beginning with those that share the rarest word."""
        holders = sorted((self._by_word.get(word, []) for word in _words_at(values)), key=len)
        seen = set()
        for number in chain(*holders, range(len(self._all))):
            if number not in seen:
                seen.add(number)
                yield self._all[number]


def _words_at(values: KnownValues) -> set[tuple[Path, str]]:
    return {(path, word) for path, value in values for word in _WORD.findall(str(value))}


class Updates:
    def __init__(
        self, case: Case, plan: TerraformPlan, old_plan: Callable[[], TerraformPlan | None]
    ) -> None:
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
        if goal := self._nearer_address(change):
            return f"the object fits {goal} better"
        if rival := self._rival(change, origin, paths):
            return f"{rival} would fit there at least as well"
        return None

    def _was_rewritten(self, address: InstanceAddress, origin: Origin, paths: set[Path]) -> bool:
        """Whether the run changed which object this is, or what the update changes."""
        before, state = origin.draft.before, self.draft.state
        if not isinstance(self.draft.origins.get(address, origin), Origin):
            return True  # It was imported again.
        if EditKind.UPDATED not in self.draft.edits.get(address, EditKind.UPGRADED):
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
        fits = (other for other, wanted, held in self._new_places(change) if wanted == held)
        return next(fits, None)

    def _nearer_address(self, change: PlannedChange) -> InstanceAddress | None:
        """One of whose arguments this object has more, and lacks no more."""
        after, before = (
            self._arguments(change, side) for side in (change.effect.after, change.effect.before)
        )
        for other, wanted, held in self._new_places(change):
            if len(wanted & held) > len(after & before) and len(wanted - held) <= len(
                after - before
            ):
                return other
        return None

    def _new_places(
        self, change: PlannedChange
    ) -> Iterator[tuple[InstanceAddress, KnownValues, KnownValues]]:
        """Each creation that is like the object, what it wants, and what the object has of that."""
        stored = change.effect.before
        alike = self._creations[change.address.resource.type].like(known_values(stored))
        for other in islice(alike, MOST_RIVALS):
            if wanted := self._arguments(other, other.effect.after):
                yield other.address, wanted, self._arguments(other, stored)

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
            for rival in self._rivals[resource.type].like(wanted)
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
    def _creations(self) -> defaultdict[str, _Index[PlannedChange]]:
        found = defaultdict[str, _Index[PlannedChange]](_Index)
        for change in self.plan.changes:
            if change.effect.action == "create":
                found[change.address.resource.type].add(change, change.effect.after)
        return found

    @cached_property
    def _rivals(self) -> defaultdict[str, _Index[_Rival]]:
        found = defaultdict[str, _Index[_Rival]](_Index)
        for source, address in self.draft.removed:
            stored = as_in_a_plan(main_object(source.before, source.before[address]).attributes)
            found[address.resource.type].add(_Rival(address, stored, True), stored)
        for change in self.plan.changes:
            action, address = change.effect.action, change.stored_at
            if action in ("update", "replace", "delete") and not change.is_deposed:
                is_loose = action == "delete" or address in self.case.moved
                stored = change.effect.before
                found[address.resource.type].add(_Rival(address, stored, is_loose), stored)
        return found


def _has_the_new_words(rival: Any, effect: Effect, path: Path) -> bool:
    """A value may mix the key with parts that moved along, as a name with a random suffix does.
    Then no object has the whole of it, but the right one has the words that would be put in."""
    old, new, theirs = (
        set(_WORD.findall(value)) if isinstance(value := value_at(side, path), str) else set()
        for side in (effect.before, effect.after, rival)
    )
    return bool(old - new and new - old) and new - old <= theirs and not old - new <= theirs


def _agree(first: Any, second: Any, paths: set[Path]) -> bool:
    return all(value_at(first, path) == value_at(second, path) for path in paths)
