"""The earlier contents of a blob: its versions, and the snapshots that `snapshot = true` takes."""

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import Any

from azure.storage.blob import BlobProperties

from statekit.backends.azure.container import Container
from statekit.backends.azure.errors import AzureRefusalError
from statekit.backends.lock import timestamp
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
        try:
            blobs = self.container.blobs(self.name, "snapshots", "versions")
        except AzureRefusalError:  # An account with a hierarchical namespace has no versions.
            blobs = self.container.blobs(self.name, "snapshots")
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
        part |= {"version_id": blob.version_id} if blob.version_id and not blob.snapshot else {}
        found = self.container.get(self.name, blob.snapshot, **part)
        if found is None:
            raise NoSuchVersionError(version)
        return found.data


def _id(blob: BlobProperties) -> str:
    return blob.snapshot or blob.version_id or _CURRENT


def _is_current(blob: BlobProperties) -> bool:
    return not blob.snapshot and bool(blob.is_current_version or not blob.version_id)


def _content(blob: BlobProperties) -> object:
    return bytes(blob.content_settings.content_md5 or b"") or _id(blob)
