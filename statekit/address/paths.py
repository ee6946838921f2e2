"""Paths into an object's attributes, as `diff` prints them: `rule[0].tags["a.b"]`."""

from statekit.address.model import format_key, is_identifier
from statekit.address.tokens import PART_NAME, read_key
from statekit.errors import StatekitError

Path = tuple[str | int, ...]


def format_path(path: Path) -> str:
    steps = (f".{s}" if isinstance(s, str) and is_identifier(s) else format_key(s) for s in path)
    return "".join(steps).removeprefix(".")


def parse_path(text: str) -> Path:
    invalid = StatekitError(
        f"{text!r} is not the path of an attribute",
        'Paths look like rule[0].port or tags["Cost centre"], and have no wildcards.',
    )
    dotted = text if text.startswith("[") else f".{text}"
    path: Path = ()
    position = 0
    while position < len(dotted):
        if dotted[position] == "." and (name := PART_NAME.match(dotted, position + 1)):
            path, position = (*path, name[0]), name.end()
            continue
        try:
            key, position = read_key(dotted, position, bare_keys=False)
        except StatekitError:
            raise invalid from None
        if not isinstance(key, str | int):
            raise invalid
        path = (*path, key)
    return path


def is_within(path: Path, root: Path) -> bool:
    return path[: len(root)] == root


def path_order(path: Path) -> list[tuple[bool, str | int]]:
    return [(isinstance(step, str), step) for step in path]
