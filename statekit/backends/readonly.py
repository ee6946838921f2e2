"""Locations that can only be read: a snapshot, a kept version, or one that could not be found."""

from collections.abc import Callable
from typing import Any, NoReturn

from statekit.backends.base import Backend, versions_of
from statekit.backends.kind import Kind
from statekit.backends.lock import Lock, LockInfo
from statekit.backends.versions import read_by_prefix
from statekit.errors import StatekitError


class ReadOnly(Backend):
    kind = Kind()
    empty_means_missing = False

    def __init__(self, location: str, read: Callable[[], bytes]) -> None:
        self.location, self._read = location, read

    @property
    def identity(self) -> str:
        return self.location

    def read(self) -> bytes:
        return self._read()

    def refuse(self) -> NoReturn:
        self._read()  # A location that is broken says so first.
        raise StatekitError(
            "a snapshot, an earlier version or the sample can only be read",
            "Restore it with `statekit rollback`, or save it with `statekit pull -o FILE`.",
        )

    def reference(self) -> dict[str, Any]:
        self.refuse()

    def write(self, data: bytes, lock: Lock | None) -> None:
        self.refuse()

    def lock(self, info: LockInfo) -> Lock:
        self.refuse()

    def unlock(self, lock: Lock) -> None:
        self.refuse()


class Earlier(ReadOnly):
    """An earlier content of a state."""

    def __init__(self, current: Backend, suffix: str, read: Callable[[], bytes]) -> None:
        super().__init__(current.location + suffix, read)
        self.current, self.suffix = current, suffix

    @property
    def identity(self) -> str:
        return self.current.identity + self.suffix


def at_version(backend: Backend, version: str | None) -> Backend:
    if version is None:
        return backend
    suffix = f"?version={version}"
    return Earlier(backend, suffix, lambda: read_by_prefix(versions_of(backend), version))


def unreachable(location: str, error: StatekitError) -> Backend:
    """Keeps the error for whoever uses it, so that one bad state does not hide the others."""

    def fail() -> bytes:
        raise error

    backend = ReadOnly(location, fail)
    backend.is_named_by_path = True  # It may be a folder.
    return backend
