"""Format 3's flat attributes: `tags.%` counts a map, `ports.#` a list or a set."""

from collections.abc import Mapping
from typing import Any

from statekit.address.paths import Path
from statekit.state.text import MAX_DEPTH

Flat = Mapping[str, str]


def by_first_part(flat: Flat) -> dict[str, dict[str, str]]:
    """Group by the text before the first dot. A value that has no more parts is under ""."""
    groups: dict[str, dict[str, str]] = {}
    for key, value in flat.items():
        head, _, rest = key.partition(".")
        groups.setdefault(head, {})[rest] = value
    return groups


def element_order(index: str) -> tuple[int, str]:
    """Lists have indexes and sets have hashes; both sort as numbers."""
    return len(index), index


def unflatten(flat: Flat, depth: int = 0) -> dict[str, Any]:
    """Nest without a schema, so every value stays a string."""
    return {name: _nest(group, depth + 1) for name, group in by_first_part(flat).items()}


def _nest(group: dict[str, str], depth: int) -> Any:
    if group.keys() == {""}:
        return group[""]
    if depth >= MAX_DEPTH:
        return group
    if "%" in group:
        entries = {key: value for key, value in group.items() if key != "%"}
        # Map keys may hold dots. Only a count that disagrees shows that the values nest.
        return entries if str(len(entries)) == group["%"] else unflatten(entries, depth)
    if "#" in group:
        entries = {key: value for key, value in group.items() if key != "#"}
        elements = by_first_part(entries)
        if not all(index.lstrip("~-").isdecimal() for index in elements):
            return entries  # Before 0.7, maps were counted with # too.
        return [_nest(elements[index], depth + 1) for index in sorted(elements, key=element_order)]
    return unflatten(group, depth)


def flat_key(flat: Flat, path: Path) -> str:
    """The key of a path that exists in the nested form, or the start of its keys."""
    prefix = ""
    for step in path:
        prefix += f"{_indexes(flat, prefix)[step] if isinstance(step, int) else step}."
    return prefix[:-1]


def _indexes(flat: Flat, prefix: str) -> list[str]:
    found = {key[len(prefix) :].partition(".")[0] for key in flat if key.startswith(prefix)}
    return sorted(found - {"#"}, key=element_order)


def without_path(flat: Flat, path: Path) -> dict[str, str]:
    """Its collection counts one less, and a list closes the gap. A set's hashes stay."""
    gone = flat_key(flat, path)
    parent = f"{flat_key(flat, path[:-1])}." if len(path) > 1 else ""
    # A map's keys may hold dots, so `tags.a.b` need not lie inside `tags.a`.
    kept = {
        k: v
        for k, v in flat.items()
        if not (k == gone if gone in flat else k.startswith(f"{gone}."))
    }
    for counter in (f"{parent}%", f"{parent}#"):
        if kept.get(counter, "").isdecimal():
            kept[counter] = str(int(kept[counter]) - 1)
    indexes = _indexes(flat, parent)
    if isinstance(path[-1], int) and indexes == [str(n) for n in range(len(indexes))]:
        for index in range(path[-1] + 1, len(indexes)):
            old = f"{parent}{index}"
            for key in [key for key in kept if f"{key}.".startswith(f"{old}.")]:
                kept[f"{parent}{index - 1}{key[len(old) :]}"] = kept.pop(key)
    return dict(sorted(kept.items()))
