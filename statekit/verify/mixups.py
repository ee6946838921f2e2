"""Values that change places: the only sign that two objects which look alike, such as passwords,
were given each other's address."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import product, zip_longest
from typing import Any, NamedTuple

from statekit.address.model import InstanceAddress
from statekit.address.paths import Path
from statekit.diff.secrets import is_under
from statekit.state.objects import flat_spelling, leaves, main_object
from statekit.terraform.plan import Effect, as_in_a_plan
from statekit.verify.case import Case

_SHORTEST_VALUE = 4
_SHORTEST_INSIDE_TEXT = 8
_MOST_SOUGHT_INSIDE_TEXT = 2_000


def replaced_values(old: Any, new: Any) -> Iterator[tuple[str, str]]:
    """The old and the new text at each place that both have. An unknown value is empty."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old.keys() & new.keys():
            yield from replaced_values(old[name], new[name])
    elif isinstance(old, list) and isinstance(new, list):
        if not _only_grew_or_shrank(old, new):
            for pair in zip_longest(old, new):
                yield from replaced_values(*pair)
    elif not isinstance(old, dict | list | bool | None):
        before, after = flat_spelling(old), flat_spelling(new)
        if before != after:
            yield before, after


def _only_grew_or_shrank(old: list[Any], new: list[Any]) -> bool:
    """Later elements get another index then, and that is no mistake."""
    shorter, longer = sorted((old, new), key=len)
    rest = iter(longer)
    return len(shorter) < len(longer) and all(each in rest for each in shorter)


class _Owner(NamedTuple):
    address: InstanceAddress
    attribute: str


class Owners:
    """The objects of the types that a run moved, and of those that the moved ones use, by the
    values that only one of them has."""

    def __init__(self, case: Case) -> None:
        self.case = case

    def mixup(self, old: Any, new: Any, *, of_a_moved_object: bool = False) -> str | None:
        """In words, if the value of one object takes the place of another's, and the run moved
        either that object or, among the instances of one resource, the user of the value."""
        for before, after in replaced_values(old, new) if self.case.moved else ():
            came, went = self._held_in(after), self._held_in(before)
            for newcomer, former in product(came - went, went - came):
                a, b = newcomer.address.resource, former.address.resource
                is_ours = newcomer.address in self.case.moved or (
                    of_a_moved_object and a.in_configuration == b.in_configuration
                )
                if is_ours and (a.type, newcomer.attribute) == (b.type, former.attribute):
                    return (
                        f"the {former.attribute} of {newcomer.address} would take the place "
                        f"of that of {former.address}"
                    )
        return None

    def untraceable(
        self, old: Any, new: Effect, without_the_run: Callable[[], Effect | None]
    ) -> str | None:
        """In words, if a value that only the run's moves make known changes, and shows no moved
        object's own value. A hash hides whether the code changed or two objects were mixed up."""
        if not self._moves_a_lookalike:
            return None
        before, unknown = dict(leaves(old)), new.unknown
        hidden: list[Path] = [
            path
            for path, value in leaves(new.after)
            if isinstance(value, str) and isinstance(before.get(path), str) and before[path]
            if value and value != before[path] and not is_under(path, unknown)
            if not any(owner.address in self.case.moved for owner in self._held_in(value))
        ]
        earlier = without_the_run() if hidden else None
        if earlier and any(is_under(path, earlier.unknown) for path in hidden):
            return "the new value is computed from an object that this run moves"
        return None

    @cached_property
    def _moves_a_lookalike(self) -> bool:
        counts = Counter[str]()
        for address, resource in self.case.draft.state.resources.items() if self.case.moved else ():
            counts[address.type] += resource.size if address.mode == "managed" else 0
        return any(counts[address.resource.type] > 1 for address in self.case.moved)

    def _held_in(self, text: str) -> set[_Owner]:
        owners = self._by_value
        found = set(owners.get(text, ()))
        if len(owners) <= _MOST_SOUGHT_INSIDE_TEXT:
            inside = (v for v in owners if len(v) >= _SHORTEST_INSIDE_TEXT and v in text)
            found.update(owner for value in inside for owner in owners[value])
        return found

    @cached_property
    def _by_value(self) -> dict[str, list[_Owner]]:
        state = self.case.draft.state
        types = {address.resource.type for address in self.case.moved}
        used = {name for address in self.case.moved for name in state[address].dependencies}
        types |= {each.type for each in state.resources if each.in_configuration in used}
        holders: dict[tuple[str, str, str], list[InstanceAddress]] = {}
        for address, instance in state.instances():
            kind = address.resource.type
            if kind in types and address.resource.mode == "managed":
                for name, value in as_in_a_plan(main_object(state, instance).attributes).items():
                    if isinstance(value, str) and len(value) >= _SHORTEST_VALUE:
                        holders.setdefault((kind, name, value), []).append(address)
        owners: dict[str, list[_Owner]] = {}
        for (_, name, value), addresses in holders.items():
            if len(addresses) == 1:
                owners.setdefault(value, []).append(_Owner(addresses[0], name))
        return owners
