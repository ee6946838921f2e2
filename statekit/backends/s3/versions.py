"""The versions that a bucket keeps of one object."""

from collections.abc import Iterator
from heapq import merge
from typing import Any

from statekit.backends.base import DeniedError
from statekit.backends.lock import timestamp
from statekit.backends.s3.bucket import Bucket
from statekit.backends.s3.errors import AwsError
from statekit.backends.versions import ArchivedError, KeptVersion, NoSuchVersionError


class S3Versions:
    go_by_serial = False

    def __init__(self, bucket: Bucket, key: str) -> None:
        self.bucket, self.key = bucket, key

    def are_enabled(self) -> bool | None:
        try:
            return bool(self.bucket.call("get_bucket_versioning").get("Status") == "Enabled")
        except AwsError:
            return None

    def newest_first(self) -> Iterator[KeptVersion]:
        try:
            for page in self.bucket.pages("list_object_versions", Prefix=self.key):
                lists = [page.get(name, ()) for name in ("DeleteMarkers", "Versions")]
                ours = [[item for item in items if item["Key"] == self.key] for items in lists]
                yield from map(_kept, merge(*ours, key=_order, reverse=True))
                if ours != [list(items) for items in lists]:
                    return  # Longer keys that begin with this one come after it.
        except AwsError as error:
            raise _explained(error, "listing the versions", "s3:ListBucketVersions") from None

    def read(self, version: str, first_bytes: int | None = None) -> bytes:
        part = {"Range": f"bytes=0-{first_bytes - 1}"} if first_bytes else {}
        try:
            found = self.bucket.get(self.key, VersionId=version, **part)
        except AwsError as error:
            if error.code not in ("InvalidArgument", "MethodNotAllowed"):
                raise _explained(error, "reading the version", "s3:GetObjectVersion") from None
            found = None
        if found is None:
            raise NoSuchVersionError(version)
        return found.data


def _order(item: dict[str, Any]) -> tuple[bool, Any]:
    return bool(item.get("IsLatest")), item["LastModified"]


def _kept(item: dict[str, Any]) -> KeptVersion:
    time = timestamp(item["LastModified"])
    return KeptVersion(item["VersionId"], time, item.get("Size"), is_deletion="Size" not in item)


def _explained(error: AwsError, action: str, permission: str) -> Exception:
    if error.code == "InvalidObjectState":
        hint = "Restore it with `aws s3api restore-object --version-id`."
        return ArchivedError("the version is archived", hint)
    if error.code in ("AccessDenied", "403"):
        hint = f"That takes {permission}, and the key that it was encrypted with."
        return DeniedError(f"{action} is denied", hint)
    return error
