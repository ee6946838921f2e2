"""Where an object's attributes do not fit its schema, so that Terraform cannot decode it."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from statekit.address.paths import EVERY, Path
from statekit.state.schemas import Attribute, Block, Nested

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_BOOLS = ("true", "false", "1", "0")


class Misfit(NamedTuple):
    path: Path  # With a wildcard for each index and each key of a map, which may be a secret.
    wanted: str | None  # The kind of value that belongs there. None if nothing does.


def misfits(attributes: dict[str, Any], block: Block) -> set[Misfit]:
    return set(_of_value(attributes, _type_of_block(block), ()))


def _type_of_block(block: Block) -> Any:
    fields = {name: _type_of(attribute) for name, attribute in block.attributes.items()}
    return ["object", fields | dict(block.block_types)]


def _type_of(attribute: Attribute) -> Any:
    return attribute.nested_type or attribute.type


def _of_value(value: Any, kind: Any, at: Path) -> Iterator[Misfit]:
    is_pair = isinstance(value, dict) and value.keys() == {"value", "type"}
    if isinstance(kind, Nested):  # Only now, since a schema may be far deeper than its values.
        inner = _type_of_block(kind.block or Block(kind.attributes))
        is_many = kind.nesting_mode in ("list", "set", "map")
        kind = ("dynamic" if is_pair else [kind.nesting_mode, inner]) if is_many else inner
    name = kind if isinstance(kind, str) else kind[0]
    if value is None:
        return
    if not (is_pair if name == "dynamic" else _is_a(name, value)):
        yield Misfit(at, "value with its type" if name == "dynamic" else name)
    elif name == "object":
        for field, inner in value.items():
            if field in kind[1]:
                yield from _of_value(inner, kind[1][field], (*at, field))
            else:
                yield Misfit((*at, field), None)
    elif name in ("list", "set", "map"):
        for inner in value.values() if name == "map" else value:
            yield from _of_value(inner, kind[1], (*at, EVERY))


def _is_a(name: str, value: Any) -> bool:
    """Terraform converts a string, a number or a bool where it can."""
    if name in ("object", "map"):
        return isinstance(value, dict)
    if name in ("list", "set", "tuple"):
        return isinstance(value, list)
    if name == "bool":
        return value is True or value is False or value in _BOOLS
    if name == "number":
        return not isinstance(value, bool | list | dict) and bool(_NUMBER.fullmatch(str(value)))
    return not isinstance(value, list | dict)
