"""The versions that a bucket keeps of one object."""

from collections.abc import Iterator
from functools import partial
from heapq import merge
from typing import Any

from statekit.backends.base import DeniedError
from statekit.backends.lock import timestamp
from statekit.backends.old_copies import Content, OldCopy
from statekit.backends.s3.bucket import Bucket, Stored
from statekit.backends.s3.errors import AwsError
from statekit.backends.versions import ArchivedError, KeptVersion, NoSuchVersionError
from statekit.errors import StatekitError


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


def old_copies(bucket: Bucket, prefix: str) -> Iterator[OldCopy]:
    def read(key: str, version: str) -> Content | None:
        try:
            return content_of(bucket.get(key, VersionId=version))
        except AwsError as error:
            raise _explained(error, "reading the version", "s3:GetObjectVersion") from None

    def delete(key: str, version: str) -> None:
        # Unless versioning is on, the next write takes this very ID, and would be deleted instead.
        if version == "null" and not S3Versions(bucket, key).are_enabled():
            raise StatekitError("it is the version `null`, and the bucket's versioning is not on")
        try:
            bucket.call("delete_object", Key=key, VersionId=version)
        except AwsError as error:
            if error.code not in ("AccessDenied", "403"):
                raise
            raise DeniedError(
                "deleting it is denied, by Object Lock or for want of s3:DeleteObjectVersion"
            ) from None

    try:
        pages = list(bucket.pages("list_object_versions", Prefix=prefix))
    except AwsError as error:
        raise _explained(error, "listing the versions", "s3:ListBucketVersions") from None
    for item in (item for page in pages for item in page.get("Versions", ())):
        if not item["IsLatest"]:
            at, time = (item["Key"], item["VersionId"]), timestamp(item["LastModified"])
            yield OldCopy(*at, time, partial(read, *at), partial(delete, *at))


def content_of(found: Stored | None) -> Content | None:
    if found is None:
        return None
    is_kms = "aws:kms" in found.headers.get("ServerSideEncryption", "")
    return Content(found.data, is_kms or "SSECustomerAlgorithm" in found.headers)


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
