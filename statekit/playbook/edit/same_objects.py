"""Which of a draft's objects are those of an earlier content."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping

from statekit.address.model import InstanceAddress
from statekit.playbook.edit.draft import Draft, EarlierOrigin
from statekit.playbook.edit.spec import EarlierContent
from statekit.state.identity import Identity, identities_at, is_by_attributes, tracked

# Addresses of the earlier content, and those of today that hold the same objects.
Clashes = list[tuple[list[InstanceAddress], list[InstanceAddress]]]


class SameObjects:
    """Today's objects and the source's, each under the name that it has today."""

    def __init__(self, draft: Draft, source: EarlierContent) -> None:
        self.draft, self.source = draft, source

    def _then(self, address: InstanceAddress) -> list[object]:
        return [*map(self.source.matcher.name_today, identities_at(self.source.state, address))]

    def _now(self, address: InstanceAddress) -> list[object]:
        found: list[Identity] = identities_at(self.draft.state, address)
        restored = self.draft.origins.get(address)
        if isinstance(restored, EarlierOrigin) and len(restored.identities) == len(found):
            return [*map(self._name_of_restored(restored), restored.identities.values())]
        origin = self.draft.origin_of(address) if address in self.draft.edits else None
        if origin:  # An earlier step may have changed its ID, which is not on record yet.
            earlier = identities_at(origin.draft.before, origin.address)
            found = earlier if len(earlier) == len(found) else found
        return [*map(self.source.matcher.name, found)]

    def _name_of_restored(self, origin: EarlierOrigin) -> Callable[[Identity], object]:
        """An earlier step brought it back, perhaps from another content."""
        return origin.matcher.hash_today if self.source.matcher else self.source.matcher.name

    def forgets_at(self, address: InstanceAddress) -> bool:
        return bool(Counter(self._now(address)) - Counter(self._then(address)))

    def are_same_at(self, address: InstanceAddress) -> bool:
        return bool(self.draft.state.get(address)) and self._now(address) == self._then(address)

    def held_elsewhere(self, arriving: list[InstanceAddress]) -> Clashes:
        """IDs may repeat, so an object may be there as often as the source has it."""
        coming = {a: Counter(self._then(a)) - Counter(self._now(a)) for a in arriving}
        room: Counter[object] = Counter()
        holders: defaultdict[object, list[InstanceAddress]] = defaultdict(list)
        for address, _ in self.source.state.instances() if arriving else ():
            room.update(self._then(address))
        for address, _ in self.draft.state.instances() if arriving else ():
            for name in self._now(address):
                room[name] -= 1
                holders[name] += [] if name in self._then(address) else [address]
        for names in coming.values():
            room.subtract(names)
        return _clashes(((n, a) for a in arriving for n in coming[a] if room[n] < 0), holders)

    def lookalikes(self, arriving: list[InstanceAddress]) -> Clashes:
        """Newer objects that these may have become: under another type, or updated with no ID."""

        def mark(identity: Identity) -> tuple[str, object]:
            return ("type", identity[0]) if is_by_attributes(identity) else ("id", identity[1])

        source, newer = self.source.state, defaultdict[object, list[InstanceAddress]](list)
        known = {each.identity for each in tracked(source)} if arriving else set()
        for identity, address in tracked(self.draft.state) if arriving else ():
            if identity not in known and not source.get(address):
                newer[mark(identity)].append(address)
        return _clashes(((mark(i), address) for i, address in tracked(source, arriving)), newer)


def _clashes(
    arriving: Iterable[tuple[object, InstanceAddress]], held: Mapping[object, list[InstanceAddress]]
) -> Clashes:
    """One for each name, since thousands of objects may share it."""
    by_name: defaultdict[object, list[InstanceAddress]] = defaultdict(list)
    for name, address in arriving:
        by_name[name].append(address)
    return [(addresses, held[name]) for name, addresses in by_name.items() if held.get(name)]
