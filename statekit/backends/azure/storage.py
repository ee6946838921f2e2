"""A store under a prefix of a container."""

from collections.abc import Iterator

from azure.storage.blob import ContentSettings

from statekit.backends.azure.container import ABSENT, Container
from statekit.backends.azure.lease import EXISTS
from statekit.backends.azure.versions import content_of, old_copies
from statekit.backends.keys import StateKey
from statekit.backends.kind import Settings
from statekit.backends.old_copies import Content, OldCopy
from statekit.backends.storage import PrefixStorage


class AzureStorage(PrefixStorage):
    def __init__(self, options: Settings) -> None:
        self.container = container = Container(options)
        super().__init__(f"azurerm://{container.account}/{container.name}/", options["name"])

    def has_a_key(self) -> bool:
        return bool(self.container.key_of(None)) or self.container.has_a_default_key

    def under_key(self, key: StateKey) -> "AzureStorage | None":
        more = self.container.options_for(key)
        return AzureStorage({**self.container.options, **more}) if more else None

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
        return self._upload(key, data, overwrite=False) or self._holds(key, data)

    def _get(self, key: str) -> Content | None:
        return content_of(self.container.get(key))

    def _old_copies(self, prefix: str) -> Iterator[OldCopy]:
        return old_copies(self.container, prefix)

    def _delete(self, key: str) -> None:
        self.container.call(key, lambda blob: blob.delete_blob("include"), unless=[ABSENT])

    def _keys(self, prefix: str) -> Iterator[str]:
        # With a hierarchical namespace, each folder is listed as an empty blob.
        return (blob.name for blob in self.container.blobs(prefix) if blob.size)
