"""A store under a prefix of a Cloud Storage bucket."""

from collections.abc import Iterator

from statekit.backends.gcs.bucket import Bucket
from statekit.backends.gcs.versions import content_of, old_copies
from statekit.backends.keys import StateKey
from statekit.backends.kind import Settings
from statekit.backends.old_copies import Content, OldCopy
from statekit.backends.storage import PrefixStorage


class GcsStorage(PrefixStorage):
    def __init__(self, options: Settings) -> None:
        self.bucket, self._reader, self._given = Bucket(options), Bucket(options), options
        if "encryption_key" not in options:  # The variable holds the key of some state.
            self.bucket.options.pop("encryption_key", None)
        super().__init__(f"gs://{self.bucket.name}/", options["name"])

    def has_a_key(self) -> bool:
        return bool(self.bucket.key_of({})) or self.bucket.has_a_default_key()

    def under_key(self, key: StateKey) -> "GcsStorage | None":
        more = self._reader.options_for(key)
        return GcsStorage({**self._given, **more}) if more else None

    def _put(self, key: str, data: bytes) -> None:
        self.bucket.put_encrypted(key, data, {"contentType": self._content_type(key)})

    def _put_new(self, key: str, data: bytes) -> bool:
        is_written = self.bucket.put_encrypted(key, data, {}, ifGenerationMatch=0)
        return is_written or self._holds(key, data)

    def _get(self, key: str) -> Content | None:
        return content_of(self._reader.get(key))

    def _old_copies(self, prefix: str) -> Iterator[OldCopy]:
        return old_copies(self._reader, prefix)

    def _delete(self, key: str) -> None:
        self.bucket.delete(key)

    def _keys(self, prefix: str) -> Iterator[str]:
        return (item["name"] for item in self.bucket.objects(prefix))
