"""What a service still holds of an object, beside its current content."""

from collections.abc import Callable
from typing import NamedTuple, NoReturn

from statekit.errors import StatekitError


class Content(NamedTuple):
    data: bytes
    has_a_key: bool = False  # The service keeps it under a KMS key or a customer's key.


class OldCopy(NamedTuple):
    """Unlike a `KeptVersion`, it may repeat another, or be beyond reach. It is never the current
    content, so deleting it leaves the object as it is."""

    name: str  # The object's.
    version: str
    time: str | None
    read: Callable[[], Content | None]  # None if it is gone.
    delete: Callable[[], object]

    @classmethod
    def soft_deleted(cls, name: str, version: str, until: str | None) -> "OldCopy":
        def refuse() -> NoReturn:
            end = until or "its retention ends"
            raise StatekitError(f"it is soft-deleted, and the service keeps it until {end}")

        return cls(name, version, None, refuse, refuse)
