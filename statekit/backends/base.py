"""What every backend offers."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

from statekit.backends.lock import LockInfo
from statekit.errors import StatekitError

MAX_STATE_BYTES = 1024**3
PATIENCE_WITH_RATE_LIMITS = 300  # Seconds.


class ConflictError(StatekitError):
    """Someone else got in the way of a write, which certainly did not happen."""


class DeniedError(StatekitError):
    """The server turned a request down outright, so it had no effect."""


class Version(NamedTuple):
    id: str
    time: str | None
    data: bytes


def check_size(size: int) -> None:
    if size > MAX_STATE_BYTES:
        raise StatekitError("the state is over the limit of 1 GiB", "Check that it is a state.")


def timeout_seconds() -> float:
    """How long a server may stay silent."""
    try:
        seconds = float(os.environ.get("STATEKIT_TIMEOUT") or 20)
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise StatekitError("STATEKIT_TIMEOUT is not a positive number", "Give it in seconds.")
    return seconds


class Backend(ABC):
    location: str  # For people. Holds no secret.
    can_lock = True
    is_remote = True
    keeps_bytes = True  # False where a binary rewrites what it is given.
    has_own_key = False  # Known after a read: encrypted with KMS or a customer's key.
    folder: str | None = None  # The Terraform folder that named it.
    workspace = "default"

    @property
    @abstractmethod
    def identity(self) -> str:
        """The same however the state was named. Stored, so it must never change."""

    @abstractmethod
    def reference(self) -> dict[str, Any]:
        """What is needed to reach and lock it again, without secrets."""

    @abstractmethod
    def read(self) -> bytes | None:
        """None means that there is no such state, and never that reading failed."""

    def exists(self) -> bool:
        return self.read() is not None

    def check_writable(self) -> None:
        """Raise what a write is sure to raise, without taking a lock."""
        self.reference()

    def holds(self, data: bytes) -> bool:
        return self.read() == data

    @abstractmethod
    def write(self, data: bytes, lock_id: str | None) -> None:
        """The caller holds the lock, has read the state under it, and will read it back."""

    @abstractmethod
    def lock(self, info: LockInfo) -> None:
        """Try once; raises LockedError. It may create the state."""

    @abstractmethod
    def unlock(self, lock_id: str) -> None:
        """Release the lock that this process took."""

    @abstractmethod
    def holder(self) -> LockInfo | None:
        """Who holds the lock, if that can be told without taking it."""

    def free(self, lock_id: str) -> bool:
        """Release a lock that another process left, if it has exactly this ID."""
        holder = self.holder()
        if holder is None or holder.id != lock_id:
            return False
        self.unlock(lock_id)
        return True

    def missing_locks(self, reference: dict[str, Any]) -> dict[str, Any]:
        """The lock options of an earlier reference to this state that this location lacks."""
        return {}

    def with_locks_of(self, reference: dict[str, Any]) -> "Backend":
        return self

    def is_digest_stale(self, data: bytes | None) -> bool:
        return False

    def version_of_digest(self, most: int = 20) -> str | None:
        """The kept version that the digest describes, if it is among the newest."""
        return None

    def mend_digest(self, data: bytes | None) -> None:  # noqa: B027 (only S3 keeps a digest)
        pass

    def keeps_versions(self) -> bool | None:
        """None where the question does not arise, or may not be asked."""
        return None

    def versions(self) -> Iterator[Version]:
        """Newest first."""
        raise self._no_versions()

    def read_version(self, version: str) -> bytes:
        raise self._no_versions()

    def _no_versions(self) -> StatekitError:
        return StatekitError(
            "only S3 and GitLab keep versions", "`statekit snapshots list` shows statekit's own."
        )
