"""Paths into an object's attributes, as `diff` prints them: `rule[0].tags["a.b"]`."""

from collections.abc import Iterator
from typing import Any

from statekit.address.model import format_key, is_identifier
from statekit.address.tokens import ANY_KEY, PART_NAME, read_key
from statekit.errors import StatekitError

Path = tuple[str | int, ...]
EVERY = -1  # The step `[*]` or `.*`, which is each element of a list or a map.


def format_path(path: Path) -> str:
    steps = (f".{s}" if isinstance(s, str) and is_identifier(s) else format_key(s) for s in path)
    return "".join("[*]" if s == format_key(EVERY) else s for s in steps).removeprefix(".")


def parse_path(text: str) -> Path:
    invalid = StatekitError(
        f"{text!r} is not the path of an attribute",
        'Paths look like rule[0].port, rule[*].port or tags["Cost centre"].',
    )
    dotted = text if text.startswith("[") else f".{text}"
    path: Path = ()
    position = 0
    while position < len(dotted):
        if dotted.startswith(".*", position):
            path, position = (*path, EVERY), position + 2
            continue
        if dotted[position] == "." and (name := PART_NAME.match(dotted, position + 1)):
            path, position = (*path, name[0]), name.end()
            continue
        try:
            key, position = read_key(dotted, position, bare_keys=False)
        except StatekitError:
            raise invalid from None
        if key is ANY_KEY:
            key = EVERY
        if not isinstance(key, str | int):
            raise invalid
        path = (*path, key)
    if path[:1] == (EVERY,):
        raise invalid
    return path


def expanded(path: Path, value: Any) -> list[Path]:
    """The places in that value which a path with wildcards stands for. Another is itself."""
    return list(_places(path, value, ())) if EVERY in path else [path]


def _places(path: Path, value: Any, at: Path) -> Iterator[Path]:
    if not path:
        yield at
    elif isinstance(value, list | dict):
        inner: dict[Any, Any] = dict(enumerate(value)) if isinstance(value, list) else value
        for step in inner if path[0] == EVERY else inner.keys() & {path[0]}:
            yield from _places(path[1:], inner[step], (*at, step))


def is_within(path: Path, root: Path) -> bool:
    return path[: len(root)] == root


def is_covered(path: Path, root: Path) -> bool:
    """As `is_within`, for a root that may have wildcards."""
    return len(path) >= len(root) and all(r in (s, EVERY) for s, r in zip(path, root, strict=False))


def path_order(path: Path) -> list[tuple[bool, str | int]]:
    return [(isinstance(step, str), step) for step in path]
