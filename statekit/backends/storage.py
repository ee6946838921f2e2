"""Named files on a service, which is all that the store needs of one."""

from typing import Protocol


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
