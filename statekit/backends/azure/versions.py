"""The earlier contents of a blob: its versions, and the snapshots that `snapshot = true` takes."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import groupby
from typing import Any

from azure.storage.blob import BlobProperties

from statekit.backends.azure.container import NO_SCOPE, Container, Stored
from statekit.backends.azure.errors import AzureRefusalError
from statekit.backends.lock import timestamp
from statekit.backends.old_copies import Content, OldCopy
from statekit.backends.versions import KeptVersion, NoSuchVersionError
from statekit.errors import StatekitError

_CURRENT = "current"


class AzureVersions:
    go_by_serial = False

    def __init__(self, container: Container, name: str) -> None:
        self.container, self.name = container, name

    def are_enabled(self) -> bool | None:
        try:
            has_any = any(name != _CURRENT for name in self._listed)
        except StatekitError:
            return None
        return (
            has_any
            or bool(self.container.options.get("snapshot"))
            or (False if self._listed else None)
        )

    @cached_property
    def _listed(self) -> dict[str, BlobProperties]:
        """By ID, newest first."""
        blobs = _with_earlier_ones(self.container, self.name)
        ours = [blob for blob in blobs if blob.name == self.name]
        ours.sort(key=lambda blob: (_is_current(blob), _id(blob)), reverse=True)
        return {_id(blob): blob for blob in ours}

    def newest_first(self) -> Iterator[KeptVersion]:
        blobs = list(self._listed.values())
        if blobs and not _is_current(blobs[0]):
            yield KeptVersion("deleted", is_deletion=True)
        # Each lock and each unlock makes a version too. The first of them is the write.
        for _, alike in groupby((blob for blob in blobs if blob.size), _content):
            *_, first = alike
            yield KeptVersion(_id(first), timestamp(first.last_modified), first.size)

    def read(self, version: str, first_bytes: int | None = None) -> bytes:
        blob = self._listed.get(version)
        if blob is None:
            raise NoSuchVersionError(version)
        part: dict[str, Any] = {"offset": 0, "length": first_bytes} if first_bytes else {}
        found = self.container.get(self.name, blob.snapshot, **part, **_version_of(blob))
        if found is None:
            raise NoSuchVersionError(version)
        return found.data


def old_copies(container: Container, prefix: str) -> Iterator[OldCopy]:
    def read(blob: BlobProperties) -> Content | None:
        return content_of(container.get(blob.name, blob.snapshot, **_version_of(blob)))

    blobs = _with_earlier_ones(container, prefix, "deleted")
    for blob in sorted((blob for blob in blobs if blob.size), key=_id, reverse=True):
        if blob.deleted:
            yield OldCopy.soft_deleted(blob.name, _id(blob), None)
        elif not _is_current(blob):
            delete = partial(container.delete_old, blob.name, blob.snapshot, **_version_of(blob))
            time = timestamp(blob.last_modified)
            yield OldCopy(blob.name, _id(blob), time, partial(read, blob), delete)


def content_of(found: Stored | None) -> Content | None:
    if found is None:
        return None
    return Content(found.data, found.properties.encryption_scope not in (None, NO_SCOPE))


def _with_earlier_ones(container: Container, prefix: str, *more: str) -> list[BlobProperties]:
    try:
        return container.blobs(prefix, "snapshots", "versions", *more)
    except AzureRefusalError:  # An account with a hierarchical namespace has no versions.
        return container.blobs(prefix, "snapshots", *more)


def _version_of(blob: BlobProperties) -> dict[str, Any]:
    return {"version_id": blob.version_id} if blob.version_id and not blob.snapshot else {}


def _id(blob: BlobProperties) -> str:
    return blob.snapshot or blob.version_id or _CURRENT


def _is_current(blob: BlobProperties) -> bool:
    return not blob.snapshot and bool(blob.is_current_version or not blob.version_id)


def _content(blob: BlobProperties) -> object:
    return bytes(blob.content_settings.content_md5 or b"") or _id(blob)
