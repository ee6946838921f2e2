"""Writes the resources of format 4, each where the state's own writer would put it."""

from collections.abc import Iterator

import msgspec
from msgspec import Raw

from statekit.address.model import Key, ResourceAddress, format_module, key_order
from statekit.address.pattern import parse_stored_module
from statekit.state.model import Instance, Resource, State
from statekit.state.text import NULL, Fields, decode_fields, sort_into, to_raw, with_field


def write_resources(state: State) -> list[object]:
    kept: list[tuple[ResourceAddress, object]] = []
    written: set[ResourceAddress] = set()
    # By identity: a thousand resources that were split from one share its entry.
    entries = {id(r.entry): r.entry for r in state.resources.values() if r.edited and r.entry}
    heads = {key: decode_fields(entry) for key, entry in entries.items()}
    for address, entry in state.stored:
        resource = state.resources.get(address)
        if resource and not resource.edited:
            kept.append((address, entry))
        elif resource and address not in written:
            kept.append((address, _write_resource(state, address, resource, heads)))
        written.add(address)
    new: list[tuple[ResourceAddress, object]] = [
        (address, _write_resource(state, address, resource, heads))
        for address, resource in state.resources.items()
        if address not in written
    ]
    return [entry for _, entry in sort_into(kept, new, lambda item: resource_order(state, item[0]))]


def resource_order(state: State, address: ResourceAddress) -> tuple[str, ...]:
    """How the state's writer sorts its resources."""
    module, name = format_module(address.module), address[1:]
    return (*name, module) if state.writer <= (0, 13, 0) else (module, *name)


def _write_resource(
    state: State, address: ResourceAddress, resource: Resource, heads: dict[int, Fields]
) -> object:
    blank = {"mode": address.mode, "type": address.type, "name": "", "instances": []}
    fields = heads.get(id(resource.entry)) or decode_fields(to_raw(blank))
    if parse_stored_module(msgspec.json.decode(fields.get("module", NULL)) or "") != address.module:
        fields = with_field(fields, "module", format_module(address.module) or None, "mode")
    if address.type or fields.get("type", NULL) != NULL:
        fields = with_field(fields, "type", address.type)
    if address.name or fields.get("name", NULL) != NULL:
        fields = with_field(fields, "name", address.name)
    fields = with_field(fields, "provider", resource.provider, "instances")
    if resource.instances and ("each" in fields or (0, 12) <= state.writer < (0, 13)):
        fields = with_field(fields, "each", _each(resource), "provider")
    stayed = [item for item in resource.instances.items() if not item[1].moved]
    moved = [item for item in resource.instances.items() if item[1].moved]
    ordered = sort_into(stayed, moved, lambda item: key_order(item[0]))
    return {**fields, "instances": [entry for item in ordered for entry in _write_objects(*item)]}


def _each(resource: Resource) -> str | None:
    kinds = {type(key) for key in resource.instances}
    return "map" if str in kinds else "list" if int in kinds else None


def _write_objects(key: Key, instance: Instance) -> Iterator[Raw | Fields]:
    for entry in instance.entries:
        if instance.moved:
            fields = decode_fields(entry)
            yield with_field(fields, "index_key", key, before=next(iter(fields), None))
        else:
            yield entry
