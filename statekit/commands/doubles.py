"""Copies of different ages that hold one object, which moved from one state to another between."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct

from statekit.commands.doctor.content import readable_providers
from statekit.commands.doctor.ownership import holdings
from statekit.errors import Diagnostic, some
from statekit.state.identity import short_hash
from statekit.state.objects import objects_of
from statekit.store.events import Event
from statekit.store.stored_state import StoredState

# They stand for nothing real, so `doctor` passes over them. Others are named after them, though.
_GENERATE_THEIR_IDS = ("terraform_data", "null_resource", "random_", "tls_")
_TOO_LONG_FOR_CHANCE = 18


class Holder(Struct, frozen=True, eq=False):
    """A state as it will be. It keeps only hashes, so that a fleet fits in memory."""

    location: str
    copy_of: Event | None  # None for a live state that stays.
    objects: Mapping[bytes, str]  # Each with its address.
    lookalikes: Mapping[bytes, str]  # Those that two states may share by chance.

    @classmethod
    def of(cls, location: str, content: StoredState, copy_of: Event | None = None) -> "Holder":
        if (state := content.sound_state) is None:
            return cls(location, copy_of, {}, {})
        stored = (
            (at, each) for at, found in state.instances() for each in objects_of(state, found)
        )
        objects, lookalikes = dict(holdings(stored, readable_providers(state))), dict[bytes, str]()
        for (kind, name), address in content.objects():
            mark = short_hash((kind, name))
            # Any ID is certain within one lineage, as when a state was given another key by hand.
            objects[hashlib.sha256(f"{state.lineage} {mark}".encode()).digest()[:12]] = str(address)
            if kind.startswith(_GENERATE_THEIR_IDS):
                is_certain = len(name) >= _TOO_LONG_FOR_CHANCE and kind != "random_pet"
                (objects if is_certain else lookalikes)[mark.encode()] = str(address)
        return cls(location, copy_of, objects, lookalikes)

    @property
    def run(self) -> str | None:
        return self.copy_of.record.run if self.copy_of else None


def doubles(every: Sequence[Holder]) -> list[tuple[Holder, Diagnostic]]:
    """Each is about the older of two holders. A live state counts as the newest."""

    def recency(holder: Holder) -> tuple[bool, int]:
        return holder.copy_of is None, holder.copy_of.name.stamp if holder.copy_of else 0

    holders: dict[bytes, Holder] = {}
    shared: defaultdict[tuple[Holder, Holder], dict[str, None]] = defaultdict(dict)
    for own in sorted(every, key=recency, reverse=True):
        for mark, address in (*own.objects.items(), *own.lookalikes.items()):
            newer = holders.setdefault(mark, own)
            # What two states shared in one backup, they shared when they were live.
            is_chance = mark in own.lookalikes and own.run == newer.run
            if newer is not own and own.copy_of and not is_chance:
                shared[own, newer][address] = None
    return [(older, _problem(older, newer, found)) for (older, newer), found in shared.items()]


def _problem(older: Holder, newer: Holder, addresses: Mapping[str, None]) -> Diagnostic:
    return Diagnostic(
        f"its copy holds {some(addresses)}, and so does {newer.location}",
        where=older.location,
        code="doubles-objects",
        addresses=tuple(addresses),
    )
