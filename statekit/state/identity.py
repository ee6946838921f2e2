"""What makes two stored objects the same real object, wherever and however they are stored."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from statekit.address.model import InstanceAddress, ResourceAddress
from statekit.state.model import Instance, State
from statekit.state.objects import Object, flat_spelling, leaves, objects_of

# Providers store these where an object has no real ID.
PLACEHOLDER_IDS = frozenset({"none", "-", "static", "placeholder", "id-attribute-not-set"})
# A type, and an ID or else a hash of the attributes. It may be a secret, so it is never shown.
Identity = tuple[str, str | bytes]


class Tracked(NamedTuple):
    """One managed object, current or deposed."""

    identity: Identity
    address: InstanceAddress


class _Id(Struct, gc=False):
    id: str | None = None


class _Attributes(Struct, gc=False):
    attributes: _Id | None = None


class _Entry(Struct, gc=False):
    attributes: _Id | None = None
    attributes_flat: _Id | None = None
    primary: _Attributes | None = None  # This and the next are format 3's.
    deposed: str | list[Raw] | None = None


_decode_entry = msgspec.json.Decoder(_Entry).decode


def identities_at(state: State, address: InstanceAddress) -> list[Identity]:
    """The current object first. A data source, or an empty address, has none."""
    return [identity for _, identity in _keyed_identities(state, address)]


def identities_by_key(state: State, address: InstanceAddress) -> dict[str | None, Identity]:
    """By deposed key, which is None for the current object."""
    return dict(_keyed_identities(state, address))


def _keyed_identities(state: State, address: InstanceAddress) -> list[tuple[str | None, Identity]]:
    """A list, since a damaged state may store one key twice."""
    instance = state.get(address)
    if instance is None or address.resource.mode != "managed":
        return []
    kind = address.resource.type
    if found := _lone_id(state, instance):
        return [(None, (kind, found))]
    return [(each.deposed, (kind, _id_or_hash(each))) for each in objects_of(state, instance)]


def _lone_id(state: State, instance: Instance) -> str | None:
    """Nearly every instance is one object with a real ID, which is read without the rest."""
    try:
        entry = _decode_entry(instance.entries[0])
    except msgspec.ValidationError:
        return None
    if len(instance.entries) > 1 or entry.deposed:
        return None
    typed = entry.attributes or entry.attributes_flat
    holder = typed if state.format == 4 else entry.primary and entry.primary.attributes
    return holder.id if holder and holder.id not in PLACEHOLDER_IDS else None


def _id_or_hash(found: Object) -> str | bytes:
    attributes = found.attributes
    text = flat_spelling(attributes.get("id"))
    if text and text not in PLACEHOLDER_IDS:
        return text
    if isinstance(attributes.get("result"), str):
        # A random_password stays itself when a newer provider adds attributes.
        return f"result {attributes['result']}"
    # Spelt as format 3 spells them, so that an object is the same flat and typed.
    values = sorted((str(path), flat_spelling(value)) for path, value in leaves(attributes))
    return hashlib.sha256(msgspec.json.encode([pair for pair in values if pair[1]])).digest()


def short_hash(identity: Identity) -> str:
    """For records, which hold no attribute values."""
    return hashlib.sha256(msgspec.json.encode(identity)).hexdigest()[:10]


def is_by_attributes(identity: Identity) -> bool:
    return isinstance(identity[1], bytes)


def tracked(state: State, addresses: Iterable[InstanceAddress] | None = None) -> list[Tracked]:
    chosen = (address for address, _ in state.instances()) if addresses is None else addresses
    return [Tracked(each, address) for address in chosen for each in identities_at(state, address)]


def differing(old: State | None, new: State | None) -> tuple[list[Tracked], list[Tracked]]:
    """The objects of each side, without those that both store alike, byte for byte."""
    if old is None or new is None:
        return tracked(old) if old else [], tracked(new) if new else []
    same = stored_alike(old, new)
    return tracked(old, _unlike(old, new, same)), tracked(new, _unlike(new, old, same))


def stored_alike(old: State, new: State) -> set[ResourceAddress]:
    """The resources that both were read with the same bytes for, and still hold unedited."""
    before, after = _entries_by_resource(old), _entries_by_resource(new)
    return {resource for resource, entries in before.items() if after.get(resource) == entries}


def _entries_by_resource(state: State) -> dict[ResourceAddress, list[Raw]]:
    entries: dict[ResourceAddress, list[Raw]] = {}
    for resource, entry in state.stored:
        if resource in state.resources and not state.resources[resource].edited:
            entries.setdefault(resource, []).append(entry)
    return entries


def _unlike(state: State, other: State, same: set[ResourceAddress]) -> Iterator[InstanceAddress]:
    for address, instance in state.instances(but=same):
        if (theirs := other.get(address)) is None or theirs.entries != instance.entries:
            yield address
