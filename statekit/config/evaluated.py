"""The value that a real plan gave an expression."""

from typing import Any

from msgspec import Struct

from statekit.address.model import ModulePath
from statekit.address.paths import Path


class Evaluated(Struct, frozen=True):
    module: ModulePath  # The instance of the module in which it was evaluated.
    value: Any  # Never show it: it may be a secret.
    unknown: set[Path]
    sensitive: set[Path]

    def is_unknown(self, *path: str | int) -> bool:
        return _overlaps(self.unknown, path)

    def is_sensitive(self, *path: str | int) -> bool:
        return _overlaps(self.sensitive, path)

    def __repr__(self) -> str:
        return f"Evaluated({self.module})"


def _overlaps(marked: set[Path], path: tuple[str | int, ...]) -> bool:
    """Whether that part is marked, or something in it, or something around it."""
    return any(mark[: len(path)] == path[: len(mark)] for mark in marked)
