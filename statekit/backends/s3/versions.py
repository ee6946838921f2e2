"""The versions that a bucket keeps of one object."""

from collections.abc import Iterator

from statekit.backends.base import KeptVersion, no_such_version
from statekit.backends.s3.bucket import Bucket
from statekit.backends.s3.errors import AwsError


class S3Versions:
    def __init__(self, bucket: Bucket, key: str) -> None:
        self.bucket, self.key = bucket, key

    def are_enabled(self) -> bool | None:
        try:
            return bool(self.bucket.call("get_bucket_versioning").get("Status") == "Enabled")
        except AwsError:
            return None

    def newest_first(self) -> Iterator[KeptVersion]:
        for page in self.bucket.pages("list_object_versions", Prefix=self.key):
            for item in page.get("Versions", ()):
                if item["Key"] != self.key:
                    return  # Longer keys that begin with this one come after it.
                time = item["LastModified"].strftime("%Y-%m-%dT%H:%M:%SZ")
                version = item["VersionId"]
                yield KeptVersion(version, time, item["Size"], self._unless_archived(version))

    def _unless_archived(self, version: str) -> bytes | None:
        try:
            return self.read(version)
        except AwsError as error:
            if error.code != "InvalidObjectState":
                raise
        return None

    def read(self, version: str) -> bytes:
        try:
            found = self.bucket.get(self.key, VersionId=version)
        except AwsError as error:
            if error.code not in ("InvalidArgument", "MethodNotAllowed"):
                raise
            found = None
        if found is None:
            raise no_such_version(version)
        return found.data
