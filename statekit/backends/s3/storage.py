"""A store under an S3 prefix."""

from collections.abc import Iterator

from statekit.backends.s3.bucket import Bucket
from statekit.backends.s3.options import Options
from statekit.backends.storage import PrefixStorage


class S3Storage(PrefixStorage):
    def __init__(self, options: Options) -> None:
        self.bucket = Bucket(options)
        super().__init__(f"s3://{self.bucket.name}/", options.get("key", ""))
        self.has_own_encryption_key = "kms_key_id" in options

    def _put(self, key: str, data: bytes) -> None:
        self.bucket.put(key, data, ContentType=self._content_type(key))

    def _put_new(self, key: str, data: bytes) -> bool:
        return self.bucket.put_new(key, data)

    def _get(self, key: str) -> bytes | None:
        found = self.bucket.get(key)
        return found.data if found else None

    def _delete(self, key: str) -> None:
        self.bucket.delete(key)

    def _keys(self, prefix: str) -> Iterator[str]:
        return self.bucket.keys(prefix)
