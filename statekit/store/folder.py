"""A folder of the store that holds small files of one type, each under a key."""

from collections.abc import Callable
from typing import Generic, TypeVar

import msgspec

from statekit.backends.storage import Storage
from statekit.store.records import Versioned, decode

T = TypeVar("T", bound=Versioned)


def read_file(storage: Storage, name: str, kind: type[T]) -> T | None:
    data, where = storage.get(name), f"{storage.location.rstrip('/')}/{name}"
    return None if data is None else decode(data, kind, where, "Move it out of the store.")


class Folder(Generic[T]):
    def __init__(
        self, storage: Storage, name: str, kind: type[T], file_name: Callable[[str], str] = str
    ) -> None:
        self._storage, self._name, self._kind, self._file_name = storage, name, kind, file_name

    def _path(self, key: str) -> str:
        return f"{self._name}/{self._file_name(key)}.json"

    def get(self, key: str) -> T | None:
        return read_file(self._storage, self._path(key), self._kind)

    def all(self) -> list[T]:
        names = self._storage.names(self._name)
        return [found for name in names if (found := read_file(self._storage, name, self._kind))]

    def put(self, key: str, content: T) -> None:
        self._storage.put(self._path(key), msgspec.json.encode(content))

    def put_new(self, key: str, content: T) -> bool:
        """False if the key is taken. Of several processes, exactly one succeeds."""
        return self._storage.put_new(self._path(key), msgspec.json.encode(content))

    def delete(self, key: str) -> None:
        self._storage.delete(self._path(key))
