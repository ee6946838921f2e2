"""The generations that a bucket keeps of one object."""

from collections.abc import Iterator
from datetime import datetime

from statekit.backends.gcs.bucket import Bucket
from statekit.backends.lock import timestamp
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


def _time(text: str) -> str:
    return timestamp(datetime.fromisoformat(text))
