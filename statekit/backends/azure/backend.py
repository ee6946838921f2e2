"""A state in a blob."""

import hashlib
from copy import copy
from datetime import datetime
from typing import Any

from azure.core import MatchConditions
from azure.storage.blob import BlobProperties

from statekit.backends.azure import OPTIONS, WORKSPACE_MARK, AzureKind
from statekit.backends.azure.container import ABSENT, Container
from statekit.backends.azure.lease import EXISTS, JSON, NOT_OUR_LEASE, Lease
from statekit.backends.azure.versions import AzureVersions, old_copies
from statekit.backends.base import (
    DeniedError,
    ServiceBackend,
    lock_was_broken,
    written_without_the_lock,
)
from statekit.backends.keys import StateKey
from statekit.backends.kind import Settings
from statekit.backends.lock import Lock, LockInfo
from statekit.backends.old_copies import OldCopy
from statekit.backends.urls import with_options
from statekit.errors import StatekitError, warning

_TAGS_LOST = warning(
    "the blob's index tags are gone, as they are after Terraform's own writes",
    "To keep them, statekit needs the permissions to read and to write tags.",
)


class AzureBackend(ServiceBackend):
    kind = AzureKind()

    def __init__(self, given: Settings) -> None:
        self.given, self.container, self.name = given, Container(given), given["name"]
        if not self.name:
            raise StatekitError("the location names no blob", self.kind.hint_if_missing)
        self.location = f"azurerm://{self.container.account}/{self.container.name}/{self.name}"
        _, is_named, workspace = self.name.rpartition(WORKSPACE_MARK)
        self.workspace = workspace if is_named and "/" not in workspace else "default"
        self.versions = AzureVersions(self.container, self.name)
        self._lease = Lease(self.container, self.name)
        self._seen: BlobProperties | None = None

    @property
    def native_identity(self) -> str:
        return f"azurerm:{self.container.host}/{self.container.name}/{self.name}"

    @property
    def full_location(self) -> str:
        in_its_path = "storage_account_name", "container_name", "name", "key"
        return with_options(self.location, self.reference()["options"], *in_its_path)

    def reference(self) -> dict[str, Any]:
        return {"kind": "azurerm", "options": OPTIONS.to_store(self.given)}

    def read(self) -> bytes | None:
        found = self.container.get(self.name)
        self._seen = found.properties if found else None
        self.encryption_key = self.container.key_of(self._seen)
        return (found.data or None) if found else None

    def last_write(self) -> datetime | None:
        return self._seen.last_modified if self._seen else None

    def old_copies(self) -> list[OldCopy]:
        return [each for each in old_copies(self.container, self.name) if each.name == self.name]

    def has_a_default_key(self) -> bool:
        return self.container.has_a_default_key

    def take_key(self, key: StateKey) -> bool:
        if more := self.container.options_for(key):
            self.given, self.encryption_key = {**self.given, **more}, key
            self.container.options |= more
        return bool(more)

    def write(self, data: bytes, lock: Lock | None) -> None:
        old, call = self._seen, self.container.call
        if old is None or lock is None:
            raise lock_was_broken()  # Locking makes the blob, and a lease keeps it there.
        shared = {"lease": lock.id, **self.container.scope_of(old)}
        if self.container.options.get("snapshot") and old.size:
            call(self.name, lambda blob: blob.create_snapshot(**shared), unless=NOT_OUR_LEASE)
        settings = copy(old.content_settings if old.size else JSON)
        settings.content_md5 = bytearray(hashlib.md5(data, usedforsecurity=False).digest())
        settings.content_encoding = None
        arguments = {
            **shared,
            "overwrite": True,
            "etag": old.etag,
            "match_condition": MatchConditions.IfNotModified,
            "metadata": old.metadata,  # The lock's record is among it.
            "content_settings": settings,
            "tags": self._tags(old),
        }
        refusals = ABSENT, *EXISTS, *NOT_OUR_LEASE
        is_written = call(
            self.name, lambda blob: blob.upload_blob(data, **arguments), unless=refusals
        )
        if not is_written and self.read() != data:  # Else a retry met its own first attempt.
            holder = self.lock_holder()
            raise (
                written_without_the_lock() if holder and holder.id == lock.id else lock_was_broken()
            )

    def _tags(self, old: BlobProperties) -> dict[str, str] | None:
        try:
            return (
                dict(self.container.call(self.name, lambda blob: blob.get_blob_tags()))
                if old.tag_count
                else None
            )
        except DeniedError:
            self.write_warning = _TAGS_LOST
            return None

    def lock(self, info: LockInfo) -> Lock:
        self._lease.take(info)
        return Lock(info.id)

    def lock_holder(self) -> LockInfo | None:
        return self._lease.holder()

    def unlock(self, lock: Lock) -> None:
        self._lease.release(lock.id)

    def force_unlock(self, lock: Lock) -> bool:
        return self._lease.release(lock.id)
