"""What differs between two states outside their objects and root outputs. No value is shown."""

from collections.abc import Iterator
from typing import Any

from statekit.address.model import format_module
from statekit.results import AttributeChange
from statekit.state.model import State
from statekit.state.text import NULL, Fields, decode_fields, decode_value

_COMPARED_ELSEWHERE = {"version", "serial", "outputs", "resources", "modules"}
_OF_AN_ADDRESS = {"module", "mode", "type", "name", "provider", "instances"}


def top_level_changes(before: State, after: State) -> Iterator[AttributeChange]:
    for name in _differing(before.fields, after.fields, _COMPARED_ELSEWHERE):
        if name in ("terraform_version", "lineage"):
            old, new = (getattr(side, name) or "none" for side in (before, after))
            yield AttributeChange(f"({name} {old} to {new})")
        else:
            yield AttributeChange(f"({name})")


def changes_beside_objects(before: State, after: State) -> Iterator[AttributeChange]:
    """In resources with no instances, in a resource's own fields, and in format 3's modules."""
    if before.format != after.format:
        return
    for address in {**before.resources, **after.resources}:
        old, new = before.resources.get(address), after.resources.get(address)
        if old and new:
            is_alike = old.entry is None or new.entry is None or old.entry == new.entry
            heads = ({} if is_alike else decode_fields(side.entry or b"") for side in (old, new))
            ignored = _OF_AN_ADDRESS - (set() if old.size or new.size else {"provider"})
            names = _differing(next(heads), next(heads), ignored)
            yield from (AttributeChange(f"({name} of {address})") for name in names)
        elif (only := old or new) and not only.size:
            yield AttributeChange(f"({address}, which has no instances)")
    for module in {**before.modules, **after.modules}:
        ignored = {"path", "resources"} | (set() if module else {"outputs"})
        sides = (state.modules.get(module, {}) for state in (before, after))
        for name in _differing(next(sides), next(sides), ignored):
            yield AttributeChange(f"({name} of {format_module(module) or 'the root module'})")


def _differing(old: Fields, new: Fields, ignored: set[str]) -> list[str]:
    def value(fields: Fields, name: str) -> Any:
        return decode_value(fields.get(name, NULL)) or None

    names = (name for name in {**old, **new} if name not in ignored)
    return [name for name in names if value(old, name) != value(new, name)]
