"""Values that change places: the only sign that two objects which look alike, such as passwords,
were given each other's address."""

from collections.abc import Iterator
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple

from statekit.address.model import InstanceAddress
from statekit.state.objects import flat_spelling, main_object
from statekit.terraform.plan import as_in_a_plan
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
    """The objects of the types that a run moved, by the values that only one of them has."""

    def __init__(self, case: Case) -> None:
        self.case = case

    def mixup(self, old: Any, new: Any) -> str | None:
        """In words, if the value of a moved object takes the place of another object's."""
        for before, after in replaced_values(old, new) if self.case.moved else ():
            came, went = self._held_in(after), self._held_in(before)
            for newcomer in (each for each in came - went if each.address in self.case.moved):
                for former in went - came:
                    is_alike = former.address.resource.type == newcomer.address.resource.type
                    if is_alike and former.attribute == newcomer.attribute:
                        return (
                            f"the {former.attribute} of {newcomer.address} would take the place "
                            f"of that of {former.address}"
                        )
        return None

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
