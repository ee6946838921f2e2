"""Which object of today is the one that an earlier content had, though its ID or type changed.

Such a change is an event. It counts only between the two contents that it lies between, so an ID
that was corrected, undone or used again never makes two objects one.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from statekit.address.model import InstanceAddress
from statekit.state.identity import Identity, Tracked, is_by_attributes, short_hash

Renaming = Mapping[str, str]  # The changes of one write, by the short hashes of the identities.


class Pairing(Struct, frozen=True):
    on_both_sides: list[Tracked]  # As the earlier content has them.
    only_today: list[Tracked]
    only_earlier: list[Tracked]


class Matcher:
    def __init__(self, renamings: Sequence[Renaming] = ()) -> None:
        """They lead from the earlier content to today's, in order."""
        self._today: dict[str, str] = {}
        for renaming in reversed(renamings):
            self._today |= {old: self._today.get(new, new) for old, new in renaming.items()}

    def __bool__(self) -> bool:
        return bool(self._today)

    def name(self, identity: Identity) -> object:
        """Of one of today's objects."""
        return short_hash(identity) if self._today else identity

    def name_today(self, earlier: Identity) -> object:
        """Of an object of the earlier content."""
        return self.hash_today(earlier) if self._today else earlier

    def hash_today(self, earlier: Identity) -> str:
        """The same name, always as a record spells it."""
        name = short_hash(earlier)
        return self._today.get(name, name)

    def pair(self, today: Iterable[Tracked], earlier: Iterable[Tracked]) -> "Pairing":
        waiting: defaultdict[object, list[Tracked]] = defaultdict(list)
        for each in earlier:
            waiting[self.name_today(each.identity)].append(each)
        same, only_today = [], []
        for each in today:
            if found := waiting[self.name(each.identity)]:
                same.append(found.pop())
            else:
                only_today.append(each)
        return Pairing(same, only_today, [each for found in waiting.values() for each in found])

    def only_if_distinct(self, earlier: Iterable[Identity]) -> "Matcher":
        """Without the changes that gave an object the identity of another of these, since nothing
        then shows which of the two is left."""
        holders: dict[str, set[str]] = {}
        for name in map(short_hash, earlier):
            holders.setdefault(self._today.get(name, name), set()).add(name)
        shared = {name for names in holders.values() if len(names) > 1 for name in names}
        return Matcher([{old: old if old in shared else new for old, new in self._today.items()}])


def successors(
    lost: Iterable[Tracked], gained: Iterable[Tracked], *, ids_may_change: bool
) -> tuple[list[tuple[Identity, Identity]], list[Tracked]]:
    """For a content that the user made, where no record tells of a change and only the address can.
    Gives the old and new identities of the objects that changed, and the objects that are gone.

    An object with no ID changes its identity with every update. An ID changes only by hand."""

    def may_become(old: Identity, new: Identity) -> bool:
        if is_by_attributes(old):
            return ids_may_change or is_by_attributes(new)
        return ids_may_change and not is_by_attributes(new)

    arrivals: defaultdict[InstanceAddress, list[Identity]] = defaultdict(list)
    for identity, address in gained:
        arrivals[address].append(identity)
    changed, gone = [], []
    for each in lost:
        if new := next((n for n in arrivals[each.address] if may_become(each.identity, n)), None):
            arrivals[each.address].remove(new)
            changed.append((each.identity, new))
        else:
            gone.append(each)
    return changed, gone
