"""A store under a prefix of a container."""

from collections.abc import Iterator

from azure.storage.blob import ContentSettings

from statekit.backends.azure.container import ABSENT, Container
from statekit.backends.azure.lease import EXISTS
from statekit.backends.kind import Settings
from statekit.backends.storage import PrefixStorage


class AzureStorage(PrefixStorage):
    def __init__(self, options: Settings) -> None:
        self.container = container = Container(options)
        super().__init__(f"azurerm://{container.account}/{container.name}/", options["name"])
        self.has_own_encryption_key = bool(container.scope_of(None))

    def _upload(self, key: str, data: bytes, *, overwrite: bool) -> bool:
        arguments = {
            "content_settings": ContentSettings(self._content_type(key)),
            **self.container.scope_of(None),
        }
        return bool(
            self.container.call(
                key,
                lambda blob: blob.upload_blob(data, overwrite=overwrite, **arguments),
                unless=() if overwrite else EXISTS,
            )
        )

    def _put(self, key: str, data: bytes) -> None:
        self._upload(key, data, overwrite=True)

    def _put_new(self, key: str, data: bytes) -> bool:
        # A retry may meet its own first attempt.
        return self._upload(key, data, overwrite=False) or self._get(key) == data

    def _get(self, key: str) -> bytes | None:
        found = self.container.get(key)
        return found.data if found else None

    def _delete(self, key: str) -> None:
        self.container.call(key, lambda blob: blob.delete_blob("include"), unless=[ABSENT])

    def _keys(self, prefix: str) -> Iterator[str]:
        # With a hierarchical namespace, each folder is listed as an empty blob.
        return (blob.name for blob in self.container.blobs(prefix) if blob.size)
