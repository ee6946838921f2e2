"""Changing one stored object of an instance. Every byte that is not named stays as it was."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from statekit.address.paths import Path
from statekit.state.model import Instance, State
from statekit.state.text import (
    NULL,
    Fields,
    decode_fields,
    decode_items,
    decode_value,
    encode,
    with_field,
    with_sorted_fields,
)

# As Terraform writes them, so that its next write does not move a field that statekit added.
_FIELD_ORDER = (
    *("index_key", "status", "deposed", "provider", "schema_version", "attributes"),
    *("attributes_flat", "sensitive_attributes", "identity_schema_version", "identity"),
    *("private", "dependencies", "depends_on", "create_before_destroy", "skip_destroy"),
)
# A provider's own description of which real object this is, from Terraform 1.12 on.
NO_IDENTITY = {"identity": None, "identity_schema_version": None}


def with_values(document: Raw, values: Mapping[Path, Raw | None]) -> Raw:
    """None removes a value. A last step may be a new key, or the index after a list's last."""
    by_step: dict[Any, dict[Path, Raw | None]] = {}
    for path, value in values.items():
        by_step.setdefault(path[0], {})[path[1:]] = value
    if isinstance(next(iter(by_step)), int):
        items = decode_items(document)
        for step, inner in sorted(by_step.items(), reverse=True):
            new = inner[()] if () in inner else with_values(items[step], inner)
            items[step : step + 1] = [] if new is None else [new]
        return Raw(encode(items))
    fields = decode_fields(document)
    changed = {
        step: inner[()] if () in inner else with_values(fields[step], inner)
        for step, inner in by_step.items()
    }
    return Raw(encode(with_sorted_fields(fields, changed)))


def with_fields(fields: Fields, values: Mapping[str, object]) -> Fields:
    """Sets fields of a format 4 object. None removes one."""
    for name, value in values.items():
        later = _FIELD_ORDER[_FIELD_ORDER.index(name) + 1 :]
        fields = with_field(fields, name, value, next((n for n in later if n in fields), None))
    return fields


def with_current(state: State, instance: Instance, edit: Callable[[Fields], Fields]) -> Instance:
    """`edit` gets the fields of the current object, which in format 3 are those of `primary`."""
    entries = []
    for entry in instance.entries:
        fields = decode_fields(entry)
        if state.format == 3:
            entry = Raw(encode({**fields, "primary": edit(decode_fields(fields["primary"]))}))
        elif not _deposed_key(fields):
            entry = Raw(encode(edit(fields)))
        entries.append(entry)
    return replace(instance, entries=tuple(entries))


def without_identity(instance: Instance) -> Instance:
    """For objects of a new type. The provider records a new identity at the next refresh."""
    entries = []
    for entry in instance.entries:
        fields = decode_fields(entry)
        has_one = any(decode_value(fields.get(name, NULL)) for name in NO_IDENTITY)
        entries.append(Raw(encode(with_fields(fields, NO_IDENTITY))) if has_one else entry)
    return replace(instance, entries=tuple(entries))


def without_deposed(state: State, instance: Instance, keys: Collection[str]) -> Instance:
    """Format 3 gives its deposed objects no keys, so there they all go."""
    if state.format == 3:
        return replace(instance, entries=instance.entries_with("deposed", []))
    kept = [entry for entry in instance.entries if _deposed_key(decode_fields(entry)) not in keys]
    return _with_entries(instance, kept)


def without_dependencies(state: State, instance: Instance, names: Collection[str]) -> Instance:
    """In each of its objects, since a deposed one can close a cycle too."""
    entries = []
    for entry in instance.entries:
        fields = decode_fields(entry)
        for field in ("dependencies", "depends_on"):
            old = _names(fields, field)
            if len(kept := [name for name in old if name not in names]) < len(old):
                fields = with_field(fields, field, kept if kept or state.format == 3 else None)
                entry = Raw(encode(fields))
        entries.append(entry)
    return _with_entries(instance, entries)


def _with_entries(instance: Instance, entries: list[Raw]) -> Instance:
    """The instance keeps the dependencies of all its objects at hand, so they are read again."""
    stored = [decode_fields(entry) for entry in entries]
    dependencies, depends_on = (
        tuple(name for fields in stored for name in _names(fields, field))
        for field in ("dependencies", "depends_on")
    )
    return replace(
        instance, entries=tuple(entries), dependencies=dependencies, depends_on=depends_on
    )


def _names(fields: Fields, field: str) -> list[str]:
    found = decode_value(fields.get(field, NULL))
    return [name for name in found if isinstance(name, str)] if isinstance(found, list) else []


def _deposed_key(fields: Fields) -> str:
    return str(decode_value(fields.get("deposed", NULL)) or "")
