"""The generations that a bucket keeps of one object."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

from statekit.backends.gcs.bucket import Bucket, Stored
from statekit.backends.lock import timestamp
from statekit.backends.old_copies import Content, OldCopy
from statekit.backends.versions import KeptVersion, NoSuchVersionError
from statekit.errors import StatekitError


class GcsVersions:
    go_by_serial = False

    def __init__(self, bucket: Bucket, name: str) -> None:
        self.bucket, self.name = bucket, name

    def are_enabled(self) -> bool | None:
        try:
            return self.bucket.keeps_versions()
        except StatekitError:
            return None

    def newest_first(self) -> Iterator[KeptVersion]:
        listed = self.bucket.objects(self.name, versions="true")  # Oldest first.
        items = sorted(
            (i for i in listed if i["name"] == self.name), key=lambda i: -int(i["generation"])
        )
        if items and "timeDeleted" in items[0]:
            yield KeptVersion("deleted", _time(items[0]["timeDeleted"]), is_deletion=True)
        for item in items:
            yield KeptVersion(
                str(item["generation"]), _time(item["timeCreated"]), int(item["size"])
            )

    def read(self, version: str, first_bytes: int | None = None) -> bytes:
        is_number = version.isdecimal() and len(version) < 19 and int(version) > 0
        found = self.bucket.get(self.name, version, first_bytes) if is_number else None
        if found is None:
            raise NoSuchVersionError(version)
        return found.data


def old_copies(bucket: Bucket, prefix: str) -> Iterator[OldCopy]:
    def read(name: str, generation: str) -> Content | None:
        return content_of(bucket.get(name, generation))

    listed = bucket.objects(prefix, versions="true")
    for item in reversed([item for item in listed if "timeDeleted" in item]):
        at, time = (item["name"], str(item["generation"])), _time(item["timeCreated"])
        yield OldCopy(*at, time, partial(read, *at), partial(bucket.delete_generation, *at))
    for item in bucket.soft_deleted(prefix):
        until = _time(item["hardDeleteTime"])
        yield OldCopy.soft_deleted(item["name"], str(item["generation"]), until)


def content_of(found: Stored | None) -> Content | None:
    if found is None:
        return None
    return Content(found.data, bool(found.fields.keys() & {"kmsKeyName", "customerEncryption"}))


def _time(text: str) -> str:
    return timestamp(datetime.fromisoformat(text))
