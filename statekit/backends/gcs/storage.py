"""A store under a prefix of a Cloud Storage bucket."""

from collections.abc import Iterator

from statekit.backends.gcs.bucket import Bucket
from statekit.backends.kind import Settings
from statekit.backends.storage import PrefixStorage


class GcsStorage(PrefixStorage):
    def __init__(self, options: Settings) -> None:
        self.bucket = Bucket(options)
        if "encryption_key" not in options:  # The variable holds the key of some state.
            self.bucket.options.pop("encryption_key", None)
        super().__init__(f"gs://{self.bucket.name}/", options["name"])
        self.has_own_encryption_key = bool(
            self.bucket.options.keys() & {"encryption_key", "kms_encryption_key"}
        )

    def _put(self, key: str, data: bytes) -> None:
        self.bucket.put_encrypted(key, data, {"contentType": self._content_type(key)})

    def _put_new(self, key: str, data: bytes) -> bool:
        # A retry may meet its own first attempt.
        return (
            self.bucket.put_encrypted(key, data, {}, ifGenerationMatch=0) or self._get(key) == data
        )

    def _get(self, key: str) -> bytes | None:
        found = self.bucket.get(key)
        return found.data if found else None

    def _delete(self, key: str) -> None:
        self.bucket.delete(key)

    def _keys(self, prefix: str) -> Iterator[str]:
        return (item["name"] for item in self.bucket.objects(prefix))
