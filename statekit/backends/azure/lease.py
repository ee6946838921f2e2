"""Terraform's lock on a blob: an endless lease, and a record of it in the blob's metadata."""

import base64
import binascii
import uuid
from contextlib import suppress
from typing import Any

from azure.core import MatchConditions
from azure.storage.blob import BlobLeaseClient, BlobProperties, ContentSettings
from msgspec.structs import replace

from statekit.backends.azure.container import ABSENT, Container
from statekit.backends.base import DeniedError
from statekit.backends.lock import LockInfo
from statekit.errors import LockedError, StatekitError

RECORD = "terraformlockid"
NOT_OUR_LEASE = (
    *("LeaseIdMismatchWithBlobOperation", "LeaseNotPresentWithBlobOperation", "LeaseLost"),
    *("LeaseIdMismatchWithLeaseOperation", "LeaseNotPresentWithLeaseOperation", "LeaseIdMissing"),
)
EXISTS = ("BlobAlreadyExists", "ConditionNotMet")
JSON = ContentSettings("application/json")


class Lease:
    def __init__(self, container: Container, name: str) -> None:
        self.container, self.name = container, name
        self._made_the_blob = False

    def holder(self) -> LockInfo | None:
        """The lease decides. A record can outlive it, and it can outlive its record."""
        found = self.container.properties(self.name)
        if found is None or found.lease.status != "locked":
            return None
        records = (value for name, value in found.metadata.items() if name.lower() == RECORD)
        try:
            return LockInfo.parse(base64.b64decode(next(records, "")))
        except (binascii.Error, ValueError):
            return LockInfo.parse(b"")

    def take(self, info: LockInfo) -> None:
        if not self._acquire(info.id):
            if self.container.properties(self.name) is None:
                self._make_blob()
            if not self._acquire(info.id):
                raise self._refusal()
        record = replace(info, path=f"{self.container.name}/{self.name}").to_json()
        try:
            if not self._set_record(info.id, self.container.properties(self.name), record):
                raise self._refusal()
        except DeniedError as error:  # Which would say that nothing was taken.
            raise StatekitError.of(error.diagnostics) from None

    def _acquire(self, lease_id: str) -> bool:
        """It succeeds for the holder's own ID too, so a retry does no harm."""
        unless = ABSENT, "LeaseAlreadyPresent", "LeaseIsBreakingAndCannotBeAcquired"
        return bool(
            self.container.call(
                self.name, lambda blob: blob.acquire_lease(-1, lease_id), unless=unless
            )
        )

    def _make_blob(self) -> None:
        scope = self.container.scope_of(None)
        made = self.container.call(
            self.name,
            lambda blob: blob.upload_blob(b"", content_settings=JSON, **scope),
            unless=(*EXISTS, *NOT_OUR_LEASE),
        )
        self._made_the_blob = bool(made)

    def _refusal(self) -> LockedError:
        holder = self.holder() or LockInfo.parse(b"")
        if holder.id:
            return holder.refusal()
        return LockedError(
            "the blob has a lease, and no record of who holds it",
            "Wait, or pass --lock-timeout 5m. If a statekit run was killed, run `statekit "
            "recover`. Otherwise, once nobody is using it, run `az storage blob lease break`.",
        )

    def _set_record(self, lease_id: str, old: BlobProperties | None, record: bytes | None) -> bool:
        metadata = {n: v for n, v in (old.metadata if old else {}).items() if n.lower() != RECORD}
        metadata |= {RECORD: base64.b64encode(record).decode()} if record else {}
        scope = self.container.scope_of(old)
        return bool(
            self.container.call(
                self.name,
                lambda blob: blob.set_blob_metadata(metadata, lease=lease_id, **scope),
                unless=(ABSENT, *NOT_OUR_LEASE),
            )
        )

    def release(self, lease_id: str) -> bool:
        """False if that is not the lease's ID. Only Azure can tell, since it never shows one."""
        found = self.container.properties(self.name)
        if found is None or found.lease.status != "locked" or not _is_uuid(lease_id):
            return False
        if self._made_the_blob and not found.size and self._delete(lease_id, found):
            return True
        was_ours = False
        with suppress(DeniedError):  # A record without its lease stops nobody.
            if not (was_ours := self._set_record(lease_id, found, None)):
                return False
        answer = self.container.call(
            self.name, lambda blob: BlobLeaseClient(blob, lease_id).release(), unless=NOT_OUR_LEASE
        )
        return was_ours or answer is not False

    def _delete(self, lease_id: str, found: BlobProperties) -> bool:
        """A run that wrote nothing leaves no empty blob, if its role lets it delete one."""
        unchanged: dict[str, Any] = {
            "etag": found.etag,
            "match_condition": MatchConditions.IfNotModified,
        }
        with suppress(DeniedError):
            self.container.call(
                self.name,
                lambda blob: blob.delete_blob(lease=lease_id, **unchanged),
                unless=[ABSENT],
            )
            return True
        return False


def _is_uuid(text: str) -> bool:
    try:
        return bool(uuid.UUID(text))
    except ValueError:
        return False
