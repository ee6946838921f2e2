"""Named files on a service, which is all that the store needs of one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Protocol

from statekit.backends.keys import StateKey
from statekit.backends.old_copies import Content, OldCopy
from statekit.errors import StatekitError, located


class FullError(StatekitError):
    """There is no room for the file."""


class Storage(Protocol):
    location: str

    def put(self, name: str, data: bytes) -> None:
        """Whole and durable, or not at all."""

    def put_new(self, name: str, data: bytes) -> bool:
        """False if the name is taken. Of several processes, exactly one succeeds."""

    def get(self, name: str) -> bytes | None: ...

    def delete(self, name: str) -> None: ...

    def names(self, folder: str) -> list[str]:
        """Sorted, at any depth, each with `folder` in front."""

    def content(self, name: str) -> Content | None:
        """As `get`, with how it is protected."""

    def old_copies(self, start: str) -> list[OldCopy]:
        """Of the files whose names begin so, deleted ones included."""

    def has_a_key(self) -> bool:
        """Whether the service encrypts its files under a KMS key or a customer's key."""

    def under_key(self, key: StateKey) -> "Storage | None":
        """The same place, written under a state's key. None if that cannot be used here."""


class PrefixStorage(ABC):
    """A store under a prefix of a bucket, which outlives a CI job and can be shared."""

    def __init__(self, bucket: str, prefix: str) -> None:
        self.prefix = f"{prefix.strip('/')}/".lstrip("/")
        self.location = bucket + self.prefix
        self._where = f"the store {self.location}"

    def put(self, name: str, data: bytes) -> None:
        with located(self._where):
            self._put(self.prefix + name, data)

    def put_new(self, name: str, data: bytes) -> bool:
        with located(self._where):
            return self._put_new(self.prefix + name, data)

    def get(self, name: str) -> bytes | None:
        found = self.content(name)
        return found.data if found else None

    def content(self, name: str) -> Content | None:
        with located(self._where):
            return self._get(self.prefix + name)

    def old_copies(self, start: str) -> list[OldCopy]:
        with located(self._where):
            found = self._old_copies(self.prefix + start)
            return [each._replace(name=each.name.removeprefix(self.prefix)) for each in found]

    def delete(self, name: str) -> None:
        with located(self._where):
            self._delete(self.prefix + name)

    def names(self, folder: str) -> list[str]:
        with located(self._where):
            keys = self._keys(f"{self.prefix}{folder}/")
            return sorted(key.removeprefix(self.prefix) for key in keys)

    def _holds(self, key: str, data: bytes) -> bool:
        """A retry of `_put_new` may meet its own first attempt."""
        found = self._get(key)
        return found is not None and found.data == data

    def _content_type(self, key: str) -> str:
        return "application/zstd" if key.endswith(".zst") else "application/json"

    @abstractmethod
    def _put(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def _put_new(self, key: str, data: bytes) -> bool: ...

    @abstractmethod
    def _get(self, key: str) -> Content | None: ...

    @abstractmethod
    def _old_copies(self, prefix: str) -> Iterator[OldCopy]: ...

    @abstractmethod
    def _delete(self, key: str) -> None: ...

    @abstractmethod
    def _keys(self, prefix: str) -> Iterator[str]: ...
