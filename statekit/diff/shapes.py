"""The shape of a value, such as a list of maps of strings. It shows nothing of the value."""

from typing import Any

_SCALARS = ("string", "number", "bool", "value")


def reshaping(old: Any, new: Any) -> str | None:
    """In words, if the two have unlike shapes."""
    before, after = _shape(old), _shape(new)
    pairs = zip(before, after, strict=False)
    if any(a != b and not (a in _SCALARS and b in _SCALARS) for a, b in pairs):
        return f"from {_words(before)} to {_words(after)}"
    return None


def _shape(value: Any) -> list[str]:
    """Such as list, map, string. It stops where a collection is empty or its elements differ."""
    if not isinstance(value, list | dict):
        return [{str: "string", bool: "bool", type(None): "value"}.get(type(value), "number")]
    inner = [_shape(item) for item in (value.values() if isinstance(value, dict) else value)]
    shared = inner[0] if inner and inner.count(inner[0]) == len(inner) else []
    return ["list" if isinstance(value, list) else "map", *shared]


def _words(shape: list[str]) -> str:
    return f"a {shape[0]}" + "".join(f" of {kind}s" for kind in shape[1:])
