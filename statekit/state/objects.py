"""The decoded view of an instance's objects and of a state's outputs, alike in both formats."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from statekit.address.paths import Path
from statekit.state.flat import unflatten
from statekit.state.model import Instance, State
from statekit.state.text import NULL, Fields, compact, decode_fields, decode_value, encode

# What a step may change in an entry. All else is the object itself.
_BOOKKEEPING = ("index_key", "provider", "dependencies", "depends_on")
# What `Object` holds under names of its own, or what belongs to its address.
_NOT_OTHER_FIELDS = {"attributes", "attributes_flat", "status", "schema_version", "private"}
_NOT_OTHER_FIELDS |= {"sensitive_attributes", "index_key", "provider", "deposed"}


class Object(Struct, frozen=True):
    attributes: dict[str, Any]
    deposed: str | None
    tainted: bool
    schema_version: int
    is_flat: bool
    sensitive: list[Path]
    private: object
    fields: dict[str, Any] = {}  # All the others, such as `identity`.
    concealed: tuple[Path, ...] = ()

    @property
    def id(self) -> str | None:
        value = self.attributes.get("id")
        return value if isinstance(value, str) and value else None


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Every scalar and every empty collection, with its path."""
    if not (value and isinstance(value, (dict, list))):
        yield path, value
        return
    for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(inner, (dict, list)):
            yield from leaves(inner, (*path, step))
        else:  # Most are, and a call for each would double the time.
            yield (*path, step), inner


def flat_spelling(value: Any) -> str:
    """Flat attributes hold only strings, and cannot tell absent from null or empty."""
    if value in (None, [], {}):
        return ""
    return value if isinstance(value, str) else encode(value).decode()


def objects_of(state: State, instance: Instance) -> list[Object]:
    """The current object first, if there is one."""
    if state.format == 3:
        stored = v3_objects(decode_value(instance.entries[0]))
        return [_from_v3(found, deposed, instance) for deposed, found in stored]
    objects = [_from_v4(decode_value(entry), instance) for entry in instance.entries]
    return objects if len(objects) == 1 else sorted(objects, key=lambda o: o.deposed or "")


def main_object(state: State, instance: Instance) -> Object:
    """The current object or, where only deposed ones are left, the first of those."""
    found = objects_of(state, instance)
    return found[0] if found else Object({}, None, False, 0, True, [], None)


def v3_objects(entry: dict[str, Any]) -> list[tuple[str | None, dict[str, Any]]]:
    """Each with the deposed key that Terraform's own conversion gives it."""
    current = [(None, entry["primary"])] if entry.get("primary") is not None else []
    deposed = enumerate((found for found in entry.get("deposed") or () if found is not None), 1)
    return [*current, *((f"{number:08x}", found) for number, found in deposed)]


def flat_attributes(stored: dict[str, str | None] | None) -> dict[str, str]:
    """Go reads a null as the empty string."""
    return {name: value or "" for name, value in (stored or {}).items()}


def _attributes(entry: dict[str, Any]) -> dict[str, Any]:
    """Terraform loads any JSON there, and only the provider finds fault with what is no object."""
    stored = entry.get("attributes")
    if stored is None:
        return unflatten(flat_attributes(entry.get("attributes_flat")))
    return stored if isinstance(stored, dict) else {"": stored}


def v3_attributes(found: dict[str, Any]) -> dict[str, str]:
    flat = flat_attributes(found.get("attributes"))
    if found.get("id") and not flat.get("id"):
        flat["id"] = found["id"]
    return flat


def v3_schema_version(found: dict[str, Any]) -> int:
    version = str((found.get("meta") or {}).get("schema_version", 0))
    return int(version) if version.isdecimal() and len(version) < 19 else 0


def is_flat(state: State, instance: Instance) -> bool:
    """Whether any of its objects has flat attributes."""
    entries = (decode_fields(entry) for entry in instance.entries)
    return state.format == 3 or any(
        "attributes_flat" in fields and fields.get("attributes", NULL) == NULL for fields in entries
    )


def _from_v3(found: dict[str, Any], deposed: str | None, instance: Instance) -> Object:
    return Object(
        unflatten(v3_attributes(found)),
        deposed,
        bool(found.get("tainted")),
        v3_schema_version(found),
        True,
        [],
        found.get("meta"),
        {"depends_on": list(instance.depends_on)} if instance.depends_on else {},
        instance.concealed,
    )


def _from_v4(entry: dict[str, Any], instance: Instance) -> Object:
    is_flat = entry.get("attributes") is None
    return Object(
        _attributes(entry),
        entry.get("deposed") or None,
        entry.get("status") == "tainted",
        entry.get("schema_version") or 0,
        is_flat,
        _sensitive_paths(entry.get("sensitive_attributes") or []),
        entry.get("private"),
        {name: value for name, value in entry.items() if name not in _NOT_OTHER_FIELDS},
        instance.concealed,
    )


def _sensitive_paths(stored: Any) -> list[Path]:
    try:
        return [
            tuple(s["value"]["value"] if s["type"] == "index" else s["value"] for s in path)
            for path in stored
        ]
    except (KeyError, TypeError):
        return [()]  # Marks that cannot be read hide everything.


def identities(state: State, instance: Instance) -> list[tuple[str, object, bool]]:
    """Each object's deposed key, ID and taint: what even an upgrade must keep."""
    entries = [decode_value(entry) for entry in instance.entries]
    if state.format == 3:
        found = [(key, v3_attributes(o), o.get("tainted")) for key, o in v3_objects(entries[0])]
    else:
        found = [
            (
                e.get("deposed"),
                _attributes(e) if e.get("attributes") else e.get("attributes_flat") or {},
                e.get("status"),
            )
            for e in entries
        ]
    marks = [
        (key or "", attributes.get("id") or None, bool(taint)) for key, attributes, taint in found
    ]
    return sorted(marks, key=lambda mark: mark[0])


def payload(instance: Instance) -> bytes:
    """The stored objects without their bookkeeping: equal before and after a move."""
    return compact(encode(_without_bookkeeping(instance)))


def have_same_payload(old: Instance, new: Instance) -> bool:
    """Usually the bytes are equal as they stand, and need not be laid out afresh."""
    first, second = encode(_without_bookkeeping(old)), encode(_without_bookkeeping(new))
    return first == second or compact(first) == compact(second)


def _without_bookkeeping(instance: Instance) -> list[Fields]:
    entries = [decode_fields(entry) for entry in instance.entries]
    for fields in entries:
        for name in _BOOKKEEPING:
            fields.pop(name, None)
    return entries


def outputs_of(state: State) -> dict[str, dict[str, Any]]:
    """The root module's outputs."""
    return {name: decode_value(stored) for name, stored in state.stored_outputs().items()}
