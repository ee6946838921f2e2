"""A state in Cloud Storage, locked by an object beside it."""

import posixpath
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from statekit.backends.base import ServiceBackend, lock_was_broken, written_without_the_lock
from statekit.backends.gcs import LOCK, OPTIONS, STATE, GcsKind
from statekit.backends.gcs.bucket import Bucket
from statekit.backends.gcs.versions import GcsVersions, old_copies
from statekit.backends.keys import StateKey
from statekit.backends.kind import Settings
from statekit.backends.lock import Lock, LockInfo
from statekit.backends.old_copies import OldCopy
from statekit.backends.urls import with_options
from statekit.errors import StatekitError


class GcsBackend(ServiceBackend):
    kind = GcsKind()

    def __init__(self, given: Settings) -> None:
        self.given, self.bucket, self.name = given, Bucket(given), given["name"]
        if not self.name.endswith(STATE):
            raise StatekitError(
                f"Terraform reads only objects that end in {STATE}", self.kind.hint_if_missing
            )
        self.location = f"gs://{self.bucket.name}/{self.name}"
        self.workspace = posixpath.basename(self.name).removesuffix(STATE)
        self.versions = GcsVersions(self.bucket, self.name)
        self._lock_name = self.name.removesuffix(STATE) + LOCK
        self._seen: dict[str, Any] = {}  # The object's fields at the last read.

    @property
    def native_identity(self) -> str:
        return f"gs:{self.bucket.custom_host}/{self.bucket.name}/{self.name}"

    @property
    def full_location(self) -> str:
        return with_options(self.location, self.reference()["options"], "bucket", "name", "prefix")

    def reference(self) -> dict[str, Any]:
        return {"kind": "gcs", "options": OPTIONS.to_store(self.given)}

    def read(self) -> bytes | None:
        found = self.bucket.get(self.name)
        self._seen = found.fields if found else {}
        self.encryption_key = self.bucket.key_of(self._seen)
        return (found.data or None) if found else None

    def last_write(self) -> datetime | None:
        made = self._seen.get("timeCreated")  # Each write makes a new generation.
        return datetime.fromisoformat(made) if made else None

    def old_copies(self) -> list[OldCopy]:
        return [each for each in old_copies(self.bucket, self.name) if each.name == self.name]

    def has_a_default_key(self) -> bool:
        return self.bucket.has_a_default_key()

    def take_key(self, key: StateKey) -> bool:
        if more := self.bucket.options_for(key):
            self.given, self.encryption_key = {**self.given, **more}, key
            self.bucket.options |= more
        return bool(more)

    def write(self, data: bytes, lock: Lock | None) -> None:
        if lock and not ((holder := self.lock_holder()) and holder.id == lock.id):
            raise lock_was_broken()
        generation = self._seen.get("generation", 0)
        is_written = self.bucket.put_encrypted(
            self.name, data, self._seen, ifGenerationMatch=generation
        )
        if not is_written and self.read() != data:  # Else a retry met its own first attempt.
            raise written_without_the_lock()

    def lock(self, info: LockInfo) -> Lock:
        record = replace(info, path=f"gs://{self.bucket.name}/{self._lock_name}").to_json()
        if not self.bucket.put(self._lock_name, record, {}, {}, ifGenerationMatch=0):
            holder = self.lock_holder() or LockInfo.parse(b"")
            if holder.id != info.id:  # Else a retry met its own first attempt.
                raise holder.refusal()
        return Lock(info.id)

    def lock_holder(self) -> LockInfo | None:
        """Terraform knows the lock by the object's generation, and not by the ID inside it."""
        found = self.bucket.get(self._lock_name)
        return found and replace(
            LockInfo.parse(found.data), service_id=str(found.fields["generation"])
        )

    def unlock(self, lock: Lock) -> None:
        self.force_unlock(lock)

    def force_unlock(self, lock: Lock) -> bool:
        holder = self.lock_holder()
        if holder is None or lock.id not in (holder.id, holder.service_id):
            return False
        self.bucket.delete(self._lock_name, holder.service_id)
        return True
