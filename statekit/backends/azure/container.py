"""Blobs in one container."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from azure.core.pipeline.transport import RequestsTransport
from azure.storage.blob import BlobClient, BlobProperties, ContainerClient

from statekit.backends.azure import OPTIONS
from statekit.backends.azure.cloud import cloud_of
from statekit.backends.azure.credentials import access_to
from statekit.backends.azure.errors import AzureRefusalError, attempt
from statekit.backends.base import MAX_STATE_BYTES, DeniedError, check_size
from statekit.backends.keys import StateKey
from statekit.backends.kind import Settings
from statekit.backends.session import session_for
from statekit.errors import StatekitError

ABSENT = "BlobNotFound"
API_VERSION = "2023-11-03"  # Terraform's. The library asks for its newest, which a server may lack.
_HEAD_BYTES = 1024
NO_SCOPE = "$account-encryption-key"


class Stored(NamedTuple):
    data: bytes
    properties: BlobProperties


class Container:
    def __init__(self, given: Settings) -> None:
        self.options = OPTIONS.with_environment(given)
        self.account, self.name = (
            self.options.get(n, "") for n in ("storage_account_name", "container_name")
        )
        # The account becomes part of a host's name, which is sent the credentials.
        if not re.fullmatch("[a-zA-Z0-9]+", self.account) or not self.name:
            raise StatekitError(
                "the storage account or the container is missing, or not a valid name",
                "Write azurerm://ACCOUNT/CONTAINER/BLOB, with the account's name alone.",
            )

    @property
    def host(self) -> str:
        """The usual one. It names the account even if that is served from a DNS zone."""
        return f"{self.account.lower()}.blob.{cloud_of(self.options).storage_suffix}"

    @cached_property
    def _client(self) -> ContainerClient:
        access = access_to(self.options)
        return ContainerClient(
            access.endpoint or f"https://{self.host}",
            self.name,
            access.credential,
            api_version=API_VERSION,
            transport=RequestsTransport(session=session_for(self.options), session_owner=False),
            retry_total=0,  # Its own waits begin at 15 seconds, and cannot be interrupted.
            max_single_get_size=MAX_STATE_BYTES + 1,
            max_single_put_size=2 * MAX_STATE_BYTES,
        )

    def call(
        self, name: str, request: Callable[[BlobClient], Any], *, unless: Collection[str] = ()
    ) -> Any:
        """False if it is refused with one of the codes in `unless`."""
        try:
            return attempt(lambda: request(self._client.get_blob_client(name)))
        except AzureRefusalError as error:
            if error.code in unless:
                return False
            raise

    def properties(self, name: str) -> BlobProperties | None:
        return self.call(name, lambda blob: blob.get_blob_properties(), unless=[ABSENT]) or None

    def get(self, name: str, snapshot: str | None = None, **arguments: Any) -> Stored | None:
        def download(_: BlobClient) -> Stored:
            started = self._client.get_blob_client(name, snapshot).download_blob(**arguments)
            check_size(started.size)
            return Stored(started.readall(), started.properties)

        return self.call(name, download, unless=[ABSENT]) or None

    def delete_old(self, name: str, snapshot: str | None, version_id: str | None = None) -> None:
        assert snapshot or version_id  # With neither, it would be the blob itself.
        old = self._client.get_blob_client(name, snapshot)
        self.call(name, lambda _: old.delete_blob(version_id=version_id), unless=[ABSENT])

    def first_bytes(self, name: str) -> bytes:
        found = None if name.endswith(".backup") else self.get(name, offset=0, length=_HEAD_BYTES)
        return found.data if found else b""

    def scope_of(self, old: BlobProperties | None) -> dict[str, Any]:
        """A write inherits no encryption scope, so the blob's own is sent again."""
        scope = self.options.get("encryption_scope") or (old and old.encryption_scope)
        return {"encryption_scope": scope} if scope else {}

    def key_of(self, old: BlobProperties | None) -> StateKey | None:
        """That of the blob, or else the one that it would be written under."""
        name = self.scope_of(old).get("encryption_scope", NO_SCOPE)
        return None if name == NO_SCOPE else StateKey(f"azurerm:{self.host}", name)

    def options_for(self, key: StateKey) -> dict[str, Any] | None:
        """Those that write under that key. A scope belongs to one account."""
        return {"encryption_scope": key.name} if key.service == f"azurerm:{self.host}" else None

    @cached_property
    def has_a_default_key(self) -> bool:
        with suppress(DeniedError):
            scope = attempt(self._client.get_container_properties).encryption_scope
            return bool(scope and scope.default_encryption_scope != NO_SCOPE)
        return False

    def blobs(self, prefix: str, *include: str) -> list[BlobProperties]:
        return attempt(lambda: list(self._client.list_blobs(prefix or None, list(include) or None)))
