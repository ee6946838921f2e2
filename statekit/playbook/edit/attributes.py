"""Setting and removing attributes of an instance's current object, typed or flat."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from msgspec import Raw
from msgspec.structs import replace

from statekit.address.model import InstanceAddress
from statekit.address.paths import EVERY, Path, format_path, is_within
from statekit.diff.secrets import secret_paths
from statekit.diff.values import ABSENT
from statekit.errors import StatekitError, did_you_mean
from statekit.playbook.edit.masking import secrets_of
from statekit.state.entries import NO_IDENTITY, with_current, with_fields, with_values
from statekit.state.flat import flat_key, without_path
from statekit.state.model import Instance, State
from statekit.state.objects import Object, flat_attributes, leaves, main_object
from statekit.state.text import NULL, Fields, decode_value, encode, to_raw, with_field
from statekit.state.typed import PRIMITIVES


def value_at(attributes: Any, path: Path) -> Any:
    """ABSENT if there is none."""
    for step in path:
        in_list = isinstance(attributes, list) and step in range(len(attributes))
        if not in_list and not (isinstance(attributes, dict) and step in attributes):
            return ABSENT
        attributes = attributes[step]
    return attributes


def advice_on_missing(state: State, address: InstanceAddress, path: Path) -> str:
    if EVERY in path:
        return "No element has it. `statekit show` lists the attributes."
    found = main_object(state, state[address])
    for parent in (path[:length] for length in range(1, len(path))):
        if isinstance(value := value_at(found.attributes, parent), str):
            return f"{format_path(parent)} is a string, and a path stops there. Replace it whole."
        if value is None:
            return f"{format_path(parent)} is null. `set` fills it whole, under `json`."
        if _is_dynamic(value) and path[len(parent)] not in value:
            inner = format_path((*parent, "value", *path[len(parent) :]))
            return f"{format_path(parent)} is stored with its type. Did you mean {inner}?"
    # The keys inside a secret are secret too.
    shown = secrets_of(state).masked(found.attributes, secret_paths(address.resource.type, found))
    choices = {format_path(each[: len(path)]) for each, _ in leaves(shown)}
    advice = did_you_mean(format_path(path), sorted(choices)) or "`statekit show` lists them."
    return f"{advice} `set` adds a new key to a map under `json`." if len(path) > 1 else advice


def no_such_attribute(state: State, address: InstanceAddress, path: Path) -> StatekitError:
    return StatekitError(
        f"{address} has no attribute {format_path(path)}", advice_on_missing(state, address, path)
    )


def refuse_to_break_a_type(found: Object, address: InstanceAddress, path: Path, new: Any) -> None:
    """An attribute of any type is stored with its type, and the two must go on agreeing."""
    for place in (path[:length] for length in range(1, len(path) + 1)):
        is_kept_whole = place == path and (new in (None, ABSENT) or _is_dynamic(new))
        is_block = isinstance(place[-1], int)
        if _is_dynamic(value_at(found.attributes, place)) and not is_block and not is_kept_whole:
            raise StatekitError(
                f"{format_path(place)} of {address} is stored with its type, which would not fit",
                "Set it whole under `json`, with both `value` and `type`.",
            )


def _is_dynamic(value: Any) -> bool:
    is_pair = isinstance(value, dict) and value.keys() == {"value", "type"}
    return is_pair and (isinstance(value["type"], list) or value["type"] in PRIMITIVES)


def with_attributes(
    state: State, instance: Instance, found: Object, values: Mapping[Path, Any]
) -> Instance:
    """`found` is its current object. If that is flat, the values are strings."""

    def typed(fields: Fields) -> Fields:
        document = with_values(fields["attributes"], {p: to_raw(v) for p, v in values.items()})
        return _without_outdated_identity({**fields, "attributes": document}, found, values)

    def flat(fields: Fields) -> Fields:
        name = _flat_field(state)
        old = flat_attributes(decode_value(fields.get(name, NULL)))
        changed: dict[Path, Raw] = {(flat_key(old, p),): to_raw(v) for p, v in values.items()}
        document = with_values(fields[name] if old else Raw(b"{}"), changed)
        if state.format == 3 and ("id",) in values:  # It stores the ID twice.
            fields = with_field(fields, "id", values["id",], "attributes")
        return {**fields, name: document}

    return with_current(state, instance, flat if found.is_flat else typed)


def without_attribute(state: State, instance: Instance, found: Object, path: Path) -> Instance:
    def typed(fields: Fields) -> Fields:
        fields = {**fields, "attributes": with_values(fields["attributes"], {path: None})}
        fields = _without_outdated_identity(fields, found, [path])
        return _with_marks_after_removal(fields, found.sensitive, path)

    def flat(fields: Fields) -> Fields:
        name = _flat_field(state)
        if state.format == 3 and path == ("id",):
            fields = with_field(fields, "id", "")
        old = flat_attributes(decode_value(fields.get(name, NULL)))
        return with_field(fields, name, without_path(old, path))

    edited = with_current(state, instance, flat if found.is_flat else typed)
    concealed = map(partial(_after_removal, removed=path), instance.concealed)
    return replace(edited, concealed=tuple(filter(None, concealed)))


def _without_outdated_identity(fields: Fields, found: Object, paths: Iterable[Path]) -> Fields:
    """An identity repeats the attributes that say which object this is. Terraform refuses an
    object whose provider reports another one than is stored."""
    identity = found.fields.get("identity")
    if not isinstance(identity, dict):
        return fields
    is_described = any(
        path == ("id",)
        or path[0] in identity
        or (isinstance(old := value_at(found.attributes, path), str) and old in identity.values())
        for path in paths
    )
    return with_fields(fields, NO_IDENTITY) if is_described else fields


def _flat_field(state: State) -> str:
    return "attributes" if state.format == 3 else "attributes_flat"


def _after_removal(path: Path, removed: Path) -> Path | None:
    """Where a value is once another is gone. The later elements of a list move up."""
    if is_within(path, removed):
        return None
    *parent, gone = removed
    own = path[len(parent)] if len(path) > len(parent) else None
    is_later = isinstance(gone, int) and isinstance(own, int) and own > gone
    if is_later and isinstance(own, int) and is_within(path, tuple(parent)):
        return (*parent, own - 1, *path[len(removed) :])
    return path


def _with_marks_after_removal(fields: Fields, marks: list[Path], removed: Path) -> Fields:
    """Or a mark would come to stand on the wrong element, and leave a secret without one."""
    moved = [_after_removal(mark, removed) for mark in marks]
    if moved == marks:
        return fields

    def kept() -> Iterator[Any]:
        for stored, old, new in zip(
            decode_value(fields["sensitive_attributes"]), marks, moved, strict=True
        ):
            if new and new != old:
                stored[len(removed) - 1]["value"]["value"] = new[len(removed) - 1]
            if new:
                yield stored

    return {**fields, "sensitive_attributes": Raw(encode(list(kept())))}
