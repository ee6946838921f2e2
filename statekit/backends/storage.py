"""Named files on a service, which is all that the store needs of one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Protocol

from statekit.errors import located


class Storage(Protocol):
    location: str
    has_own_encryption_key: bool

    def put(self, name: str, data: bytes) -> None:
        """Whole and durable, or not at all."""

    def put_new(self, name: str, data: bytes) -> bool:
        """False if the name is taken. Of several processes, exactly one succeeds."""

    def get(self, name: str) -> bytes | None: ...

    def delete(self, name: str) -> None: ...

    def names(self, folder: str) -> list[str]:
        """Sorted, at any depth, each with `folder` in front."""


class PrefixStorage(ABC):
    """A store under a prefix of a bucket, which outlives a CI job and can be shared."""

    has_own_encryption_key = False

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
        with located(self._where):
            return self._get(self.prefix + name)

    def delete(self, name: str) -> None:
        with located(self._where):
            self._delete(self.prefix + name)

    def names(self, folder: str) -> list[str]:
        with located(self._where):
            keys = self._keys(f"{self.prefix}{folder}/")
            return sorted(key.removeprefix(self.prefix) for key in keys)

    def _content_type(self, key: str) -> str:
        return "application/zstd" if key.endswith(".zst") else "application/json"

    @abstractmethod
    def _put(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def _put_new(self, key: str, data: bytes) -> bool: ...

    @abstractmethod
    def _get(self, key: str) -> bytes | None: ...

    @abstractmethod
    def _delete(self, key: str) -> None: ...

    @abstractmethod
    def _keys(self, prefix: str) -> Iterator[str]: ...
