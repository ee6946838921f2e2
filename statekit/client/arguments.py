"""What the command line's parser does for flags: holding a program's arguments to their types."""

from collections.abc import Mapping, Sequence
from types import EllipsisType, UnionType
from typing import Any, get_args, get_origin

from statekit.errors import StatekitError

_AT_LEAST_ONE = ("limit", "depth", "jobs")
# Each of these narrows a command, so an empty one must not count as left out.
_NARROWING = ("state", "source", "include", "wave", "only")


def check_argument(name: str, value: object, kind: Any) -> None:
    if name == "id" and value is None and EllipsisType in get_args(kind):
        raise StatekitError(
            "the ID is None, as it is for a run that wrote nothing",
            "Check the run first. To undo the last edit of a state, leave the ID out.",
        )
    if not _fits(value, kind):
        wanted = kind.__name__ if isinstance(kind, type) else kind
        raise TypeError(f"`{name}` must be {wanted}, and is {type(value).__name__}")
    least = int(name in _AT_LEAST_ONE)
    if isinstance(value, int | float) and not value >= least:
        raise ValueError(f"`{name}` must be at least {least}")
    if name in _NARROWING and isinstance(value, Sequence) and not value:
        raise StatekitError(f"`{name}` is empty", "Give at least one, or leave it out.")


def _fits(value: object, kind: Any) -> bool:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return any(_fits(value, part) for part in parts)
    if origin is Sequence:
        return isinstance(value, list | tuple) and all(_fits(each, parts[0]) for each in value)
    if origin is Mapping:
        return isinstance(value, Mapping) and all(_fits(each, parts[1]) for each in value.values())
    if kind in (int, float):
        return isinstance(value, int | kind) and not isinstance(value, bool)
    return kind is Any or isinstance(value, origin or kind)
