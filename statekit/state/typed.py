"""Flat attributes to typed ones, by a provider's schema."""

import re
from decimal import Decimal
from typing import Any, NamedTuple

from statekit.errors import StatekitError
from statekit.state.flat import Flat, by_first_part, element_order
from statekit.state.schemas import Attribute, Block, Nested

# What Terraform 0.11 stored for a value that it did not know yet.
_UNKNOWN = "74D93920-ED28-11E4-BA6F-0800200C9A66"
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,200})(\.[0-9]{1,200})?([eE][+-]?[0-9]{1,3})?")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
PRIMITIVES = ("string", "number", "bool")


class UntypeableError(Exception):
    """The data is sound, and the schema does not say for certain what it means."""


class Typed(NamedTuple):
    attributes: dict[str, Any]
    dropped_paths: list[str]  # The paths of data that the schema has no place for.


def to_typed(flat: Flat, block: Block) -> Typed:
    reader = _Reader()
    return Typed(reader.read_object(flat, _fields_of(block), ""), reader.dropped_paths)


def _fields_of(block: Block) -> dict[str, Any]:
    attributes = {name: _attribute_type(found) for name, found in block.attributes.items()}
    return attributes | {name: _nested_type(found) for name, found in block.block_types.items()}


def _attribute_type(attribute: Attribute) -> Any:
    return _nested_type(attribute.nested_type) if attribute.nested_type else attribute.type


def _nested_type(nested: Nested) -> Any:
    inner = ["object", _fields_of(nested.block or Block(nested.attributes))]
    return inner if nested.nesting_mode in ("single", "group") else [nested.nesting_mode, inner]


def _damaged(path: str, problem: str) -> StatekitError:
    return StatekitError(
        f"its flat attributes are damaged at {path}: {problem}",
        "Run `terraform refresh` with the Terraform that wrote the state, and try again.",
    )


class _Reader:
    def __init__(self) -> None:
        self.dropped_paths: list[str] = []

    def read_object(self, flat: Flat, fields: dict[str, Any], path: str) -> dict[str, Any]:
        groups = by_first_part(flat)
        for name in sorted(groups.keys() - fields.keys() - {"%"}):
            is_blank = (
                value == "" or (key[-1:] in ("#", "%") and value == "0")
                for key, value in groups[name].items()
            )
            if not all(is_blank):
                self.dropped_paths.append(path + name)
        return {
            name: self._read(groups[name], kind, path + name) if name in groups else None
            for name, kind in fields.items()
        }

    def _read(self, group: Flat, kind: Any, path: str) -> Any:
        if kind in PRIMITIVES:
            if group.keys() != {""}:
                raise UntypeableError(f"{path} is a collection, and the schema wants one value")
            return _primitive(group[""], kind, path)
        match kind:
            case [str(), _] if group == {"": ""}:
                return None
            case [str(), _] if "" in group:
                raise UntypeableError(f"{path} is one value, and the schema wants a collection")
            case ["object", dict(fields)] if "#" not in group:
                return self.read_object(group, fields, f"{path}.")
            case ["map", element]:
                return self._read_map(group, element, path)
            case ["list" | "set", element] if "%" not in group:
                return self._read_list(group, element, path)
        raise UntypeableError(f"the schema's type for {path} does not fit flat data")

    def _read_map(self, group: Flat, element: Any, path: str) -> dict[str, Any]:
        counter = "#" if "%" not in group and "#" in group else "%"  # Before 0.7 it was #.
        entries = {key: value for key, value in group.items() if key != counter}
        if element not in PRIMITIVES and entries:
            raise UntypeableError(f"{path} is a map of collections, whose keys may hold dots")
        if counter == "#" and any(key.partition(".")[0].isdecimal() for key in entries):
            raise UntypeableError(f"{path} is a list, and the schema wants a map")
        if counter in group and _count(group[counter], path) != len(entries):
            raise _damaged(path, f"it counts {group[counter]} entries and has {len(entries)}")
        return {key: _primitive(value, element, path) for key, value in sorted(entries.items())}

    def _read_list(self, group: Flat, element: Any, path: str) -> list[Any]:
        elements = by_first_part({key: value for key, value in group.items() if key != "#"})
        if "#" not in group:
            raise _damaged(path, "it has no count")
        count = _count(group["#"], path)
        if count == 1 and not elements and element not in PRIMITIVES:
            return [self._read({}, element, path)]  # An empty block leaves no keys.
        if count != len(elements):
            raise _damaged(path, f"it counts {count} elements and has {len(elements)}")
        if not all(index.lstrip("-").isdecimal() for index in elements):
            raise UntypeableError(f"{path} has an element that was never fully known")
        order = sorted(elements, key=element_order)
        return [self._read(elements[index], element, f"{path}[*]") for index in order]


def _count(text: str, path: str) -> int:
    if text == _UNKNOWN:
        raise UntypeableError(f"{path} was never known")
    if not re.fullmatch(r"[0-9]{0,9}", text):
        raise _damaged(path, "its count is not a number")
    return int(text or 0)


def _primitive(text: str, kind: str, path: str) -> Any:
    if text == _UNKNOWN:
        raise UntypeableError(f"{path} was never known")
    if kind == "string":
        return text
    if text == "":
        return None
    if kind == "bool" and text in _BOOLEANS:
        return _BOOLEANS[text]
    if kind == "number" and _NUMBER.fullmatch(text):
        return Decimal(text)
    raise UntypeableError(f"{path} does not hold a {kind}")
