"""Slips of the hand that Terraform refuses, in fields that the loader merely carries. A content
that the user wrote is checked for them."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from statekit.errors import StatekitError
from statekit.state.faults import Faults
from statekit.state.model import State
from statekit.state.objects import outputs_of


class _Step(Struct):
    type: Literal["get_attr", "index"]
    value: Any


class _Object(Struct):
    sensitive_attributes: list[list[_Step]] | None = None
    identity_schema_version: Annotated[int, Meta(ge=0)] | None = None
    create_before_destroy: bool | None = None


_OBJECT = msgspec.json.Decoder(_Object)


def refuse_mistakes(state: State) -> None:
    if state.format == 3:
        return
    faults = Faults()
    for address, instance in state.instances():
        for entry in instance.entries:
            faults.decode(_OBJECT, entry, "$.resources[*].instances[*]", address)
    for name, output in outputs_of(state).items():
        if not _fits(output.get("value"), output.get("type")):
            faults.add(f"$.outputs.{name}", None, "its value does not fit its type")
    if faults:
        raise StatekitError.of(faults)


def _fits(value: Any, kind: Any) -> bool:
    """Only the shape is checked, since Terraform converts between strings, numbers and bools."""
    match kind, value:
        case None, _:
            return False
        case ("dynamic", _) | (_, None):
            return True
        case "string" | "number" | "bool", _:
            return not isinstance(value, list | dict)
        case ["list" | "set", element], list():
            return all(_fits(each, element) for each in value)
        case ["map", element], dict():
            return all(_fits(each, element) for each in value.values())
        case ["object", dict(fields), *_], dict():
            return all(_fits(each, fields.get(name)) for name, each in value.items())
        case ["tuple", list(elements)], list():
            return len(elements) == len(value) and all(map(_fits, value, elements))
    return False
