"""What every backend offers: read, write, lock and unlock. The rest only some have."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from statekit.backends.keys import StateKey
from statekit.backends.lock import Lock, LockInfo
from statekit.backends.old_copies import OldCopy
from statekit.backends.versions import Versions
from statekit.errors import Diagnostic, StatekitError

if TYPE_CHECKING:
    from statekit.backends.kind import BackendConfig, Kind

MAX_STATE_BYTES = 1024**3
RATE_LIMIT_WAIT_SECONDS = 300


class ConflictError(StatekitError):
    """Someone else got in the way of a write, which certainly did not happen."""


class DeniedError(StatekitError):
    """The server turned a request down outright, so it had no effect."""


class Digest(Protocol):
    """A checksum that is stored apart from the state. Terraform refuses a state that it misfits."""

    def is_stale(self, data: bytes | None) -> bool: ...

    def update(self, data: bytes | None) -> None: ...

    def matching_version(self) -> str | None:
        """The kept version that it describes, if that is among the newest."""


class LockWitness(NamedTuple):
    """Something other than a state's location that shows which locks Terraform takes on it."""

    name: str  # For people.
    reference: Callable[[], dict[str, Any] | None]  # Only a write needs it, and it may be slow.


def check_size(size: int) -> None:
    if size > MAX_STATE_BYTES:
        raise StatekitError("the state is over the limit of 1 GiB", "Check that it is a state.")


def lock_was_broken() -> ConflictError:
    return ConflictError("the lock was broken while statekit held it", "Run it again.")


def written_without_the_lock() -> ConflictError:
    return ConflictError(
        "someone wrote the state meanwhile, without the lock",
        "Check that everyone uses the same kind of lock, and run it again.",
    )


def timeout_seconds() -> float:
    """How long a server may stay silent."""
    try:
        seconds = float(os.environ.get("STATEKIT_TIMEOUT") or 20)
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise StatekitError("STATEKIT_TIMEOUT is not a positive number", "Give it in seconds.")
    return seconds


class LockOptions:
    """For a service where a location may name only some of the locks that Terraform takes. This
    base class is for the others. A `reference` is what `Backend.reference` gave at some time."""

    may_be_incomplete = False
    witnesses: tuple[LockWitness, ...] = ()

    def __init__(self, backend: "Backend") -> None:
        self.backend = backend

    def missing(self, reference: dict[str, Any]) -> dict[str, Any]:
        """The lock options of that reference which this location lacks."""
        return {}

    def completed_by(self, reference: dict[str, Any]) -> "Backend":
        return self.backend

    def in_configuration(self, config: "BackendConfig") -> dict[str, Any] | None:
        """A reference with that configuration's lock options, if it is this state's."""
        return None


class Backend(ABC):
    """One state's bytes and its lock. A new backend needs `kind`, `location` and the six abstract
    members. The rest has defaults, for where a service offers more or less than most."""

    kind: "Kind"
    location: str  # For people. Holds no secret.
    versions: Versions | None = None
    digest: Digest | None = None
    can_lock = True
    is_local_file = False  # Then its lock ends with the process that took it.
    is_named_by_path = False  # Then its identity holds a path, which differs between machines.
    empty_means_missing = True  # An empty file is a damaged state; an empty reply is none at all.
    keeps_exact_bytes = True  # False where a binary rewrites what it is given.
    encryption_key: StateKey | None = None  # Known after a read. Else the one its location names.
    write_warning: Diagnostic | None = None  # Known after a write.

    # The locator sets these, from the way in which the user named the state.
    folder: str | None = None
    workspace = "default"
    notice: Diagnostic | None = None
    is_decrypted_on_read = False  # By OpenTofu, which gives statekit the plain text.
    former_identity: str | None = None  # The one that its history began under, if that is another.
    other_identities: tuple[str, ...] = ()  # More of its history may be under these.

    @property
    @abstractmethod
    def identity(self) -> str:
        """The same however the state was named. Stored, so it must never change."""

    @abstractmethod
    def reference(self) -> dict[str, Any]:
        """What its kind needs to reach and lock it again, without secrets."""

    @abstractmethod
    def read(self) -> bytes | None:
        """None means that there is no such state, and never that reading failed."""

    @abstractmethod
    def write(self, data: bytes, lock: Lock | None) -> None:
        """The caller holds the lock, has read the state under it, and will read it back."""

    @abstractmethod
    def lock(self, info: LockInfo) -> Lock:
        """Try once; raises LockedError. It may create the state."""

    @abstractmethod
    def unlock(self, lock: Lock) -> None:
        """Release a lock that `lock` gave."""

    # What follows is built on those. A backend overrides it where its service offers more.

    @property
    def native_identity(self) -> str:
        """The identity that follows from where it is, whatever its history."""
        return self.identity

    @property
    def full_location(self) -> str:
        """Its location with the options that reach and lock it, and no secret."""
        return self.location

    @cached_property
    def lock_options(self) -> LockOptions:
        return LockOptions(self)

    def caveat_of_a_local_plan(self) -> Diagnostic | None:
        return None

    def exists(self) -> bool:
        return self.read() is not None

    def holds(self, data: bytes) -> bool:
        return self.read() == data

    def check_writable(self) -> None:
        """Raise what a write is sure to raise, without taking a lock."""
        self.reference()

    def lock_holder(self) -> LockInfo | None:
        """Who holds the lock, if that can be told without taking it."""
        return None

    def force_unlock(self, lock: Lock) -> bool:
        """Release a lock that another process left, if it has exactly this ID."""
        holder = self.lock_holder()
        if holder is None or holder.id != lock.id:
            return False
        self.unlock(lock)
        return True

    def borrow_lock(self, reference: dict[str, Any]) -> None:  # noqa: B027 (most have no objection)
        """Raise if a freeze's lock, taken through that reference, does not serve for a write."""

    def last_write(self) -> datetime | None:
        """After a read. None if the service does not say."""
        return None

    def old_copies(self) -> Iterable[OldCopy]:
        """Newest first. Raises if there may be some that cannot be listed."""
        return ()

    def has_a_default_key(self) -> bool:
        """Whether its bucket encrypts a new state under a key."""
        return False

    def take_key(self, key: StateKey) -> bool:
        """Has a state that is missing written under that key. False if it cannot be used here."""
        return False

    def workspace_in(self, config: "BackendConfig") -> str | None:
        """What that configuration calls this state's workspace, where a URL cannot show it."""
        return None


class ServiceBackend(Backend):
    """One that earlier releases reached by `state pull` and `state push`."""

    @property
    @abstractmethod
    def native_identity(self) -> str: ...

    @property
    def identity(self) -> str:
        return self.former_identity or self.native_identity


def place_of(backend: Backend) -> str:
    """As much of the identity as can be told with no client."""
    return backend.identity if backend.is_named_by_path else backend.location


def versions_of(backend: Backend) -> Versions:
    if backend.versions is None:
        backend.read()  # A location that is broken says so first.
        raise StatekitError(
            "this backend keeps no versions", "`statekit snapshots list` shows statekit's own."
        )
    return backend.versions


def has_stale_digest(backend: Backend, data: bytes | None) -> bool:
    return backend.digest is not None and backend.digest.is_stale(data)
