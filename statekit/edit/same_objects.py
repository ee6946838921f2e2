"""Which of a draft's objects are those of an earlier content."""

from collections import Counter, defaultdict

from statekit.address.model import InstanceAddress
from statekit.edit.draft import Draft
from statekit.edit.spec import EarlierContent
from statekit.state.identity import Identity, identities_at, is_by_attributes, tracked


class SameObjects:
    """Today's objects and the source's, each under one name for all the IDs that it has had."""

    def __init__(self, draft: Draft, source: EarlierContent) -> None:
        self.draft, self.source = draft, source

    def _then(self, address: InstanceAddress) -> list[object]:
        return [*map(self.source.name_of, identities_at(self.source.state, address))]

    def _now(self, address: InstanceAddress) -> list[object]:
        found: list[Identity] = identities_at(self.draft.state, address)
        origin = self.draft.origin_of(address) if address in self.draft.edits else None
        if origin:  # An earlier step may have changed its ID, which is not on record yet.
            earlier = identities_at(origin.draft.before, origin.address)
            found = earlier if len(earlier) == len(found) else found
        return [*map(self.source.name_of, found)]

    def forgets_at(self, address: InstanceAddress) -> bool:
        return bool(Counter(self._now(address)) - Counter(self._then(address)))

    def are_same_at(self, address: InstanceAddress) -> bool:
        return bool(self.draft.state.get(address)) and self._now(address) == self._then(address)

    def held_elsewhere(
        self, arriving: list[InstanceAddress]
    ) -> dict[InstanceAddress, list[InstanceAddress]]:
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
        found = {a: [h for n in coming[a] if room[n] < 0 for h in holders[n]] for a in arriving}
        return {address: others for address, others in found.items() if others}

    def lookalikes(
        self, arriving: list[InstanceAddress]
    ) -> dict[InstanceAddress, list[InstanceAddress]]:
        """Newer objects that these may have become: under another type, or updated with no ID."""

        def mark(identity: Identity) -> tuple[str, object]:
            return ("type", identity[0]) if is_by_attributes(identity) else ("id", identity[1])

        source, newer = self.source.state, defaultdict[object, list[InstanceAddress]](list)
        known = {each.identity for each in tracked(source)} if arriving else set()
        for identity, address in tracked(self.draft.state) if arriving else ():
            if identity not in known and not source.get(address):
                newer[mark(identity)].append(address)
        found = {each.address: newer[mark(each.identity)] for each in tracked(source, arriving)}
        return {address: others for address, others in found.items() if others}
