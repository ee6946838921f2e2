"""A store under an S3 prefix."""

from collections.abc import Iterator

from statekit.backends.keys import StateKey
from statekit.backends.old_copies import Content, OldCopy
from statekit.backends.s3.bucket import Bucket
from statekit.backends.s3.options import Options
from statekit.backends.s3.versions import content_of, old_copies
from statekit.backends.storage import PrefixStorage


class S3Storage(PrefixStorage):
    def __init__(self, options: Options) -> None:
        self.bucket = Bucket(options)
        super().__init__(f"s3://{self.bucket.name}/", options.get("key", ""))

    def has_a_key(self) -> bool:
        return bool(self.bucket.key_of({})) or self.bucket.has_a_default_key

    def under_key(self, key: StateKey) -> "S3Storage | None":
        more = self.bucket.options_for(key)
        return S3Storage({**self.bucket.options, **more}) if more else None

    def _put(self, key: str, data: bytes) -> None:
        self.bucket.put(key, data, ContentType=self._content_type(key))

    def _put_new(self, key: str, data: bytes) -> bool:
        return self.bucket.put_new(key, data)

    def _get(self, key: str) -> Content | None:
        return content_of(self.bucket.get(key))

    def _old_copies(self, prefix: str) -> Iterator[OldCopy]:
        return old_copies(self.bucket, prefix)

    def _delete(self, key: str) -> None:
        self.bucket.delete(key)

    def _keys(self, prefix: str) -> Iterator[str]:
        return self.bucket.keys(prefix)
