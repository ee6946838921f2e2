"""Objects in one bucket, through Cloud Storage's JSON API."""

import base64
import binascii
import hashlib
import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx

from statekit.backends.base import DeniedError, check_size
from statekit.backends.gcs import OPTIONS
from statekit.backends.gcs.credentials import ADVICE, authorization
from statekit.backends.http.client import Reply
from statekit.backends.http.service import ServiceClient
from statekit.backends.keys import StateKey
from statekit.backends.kind import Settings
from statekit.backends.options import file_or_text
from statekit.errors import StatekitError

GOOGLES_OWN = "storage.googleapis.com"
ATTEMPTS = 3
# An upload replaces all of these, so they are sent again. The storage class is not: a lifecycle
# rule may have chosen it for content that was old.
_KEPT = (
    *("metadata", "contentType", "cacheControl"),
    *("contentDisposition", "contentLanguage", "customTime"),
)
_KEY_HASH = "x-goog-encryption-key-sha256"
_KEY_ADVICE = "Set GOOGLE_ENCRYPTION_KEY, or `encryption_key`, to the key that Terraform uses."


class Stored(NamedTuple):
    data: bytes
    fields: dict[str, Any]


class Bucket:
    def __init__(self, given: Settings) -> None:
        self.options = options = OPTIONS.with_environment(given)
        if "bucket" not in options:
            raise StatekitError("the gcs backend has no bucket", "Run `terraform init` there.")
        if {"encryption_key", "kms_encryption_key"} <= options.keys():
            problem = "both `encryption_key` and `kms_encryption_key` are set"
            raise StatekitError(problem, "Unset one. A GOOGLE_ variable may be what sets it.")
        self.name: str = options["bucket"]
        self.client = ServiceClient("Google Cloud Storage", options)
        self.endpoint = self.client.url(_api_root(options))
        self._path = f"b/{quote(self.name, safe='')}"

    @property
    def custom_host(self) -> str:
        """Empty for Google itself, where a bucket's name is unique whatever the endpoint."""
        is_googles = self.endpoint.host.endswith(".googleapis.com")
        return "" if is_googles else self.endpoint.netloc.decode()

    def fields(self, name: str, generation: str | None = None) -> dict[str, Any] | None:
        reply = self._request("GET", self._url(name, generation=generation), 404)
        if reply.status == 404 and b"No such object" not in reply.body:
            self._request("GET", self._url("", maxResults=1))  # It says so if there is no bucket.
        return None if reply.status == 404 else self._object(reply)

    def get(
        self, name: str, generation: str | None = None, first_bytes: int | None = None
    ) -> Stored | None:
        for _ in range(ATTEMPTS):  # It may be replaced between the two requests.
            if (fields := self.fields(name, generation)) is None:
                return None
            check_size(size := int(fields.get("size", 0)))
            headers = self._key_headers_for(fields)
            headers |= (
                {"Range": f"bytes=0-{first_bytes - 1}"}
                if first_bytes and size > first_bytes
                else {}
            )
            url = self._url(name, alt="media", generation=fields["generation"])
            reply = self._request("GET", url, 404, headers=headers)
            if reply.status != 404:
                return Stored(reply.body, fields)
        raise StatekitError("the object was replaced each time that it was read", "Try again.")

    def put(
        self,
        name: str,
        data: bytes,
        fields: Mapping[str, Any],
        headers: Mapping[str, str],
        **query: Any,
    ) -> bool:
        """False if `ifGenerationMatch` does not hold."""
        digest = base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
        fields = {"contentType": "application/json", **fields, "name": name, "md5Hash": digest}
        mark = uuid.uuid4().hex
        head = f"--{mark}\r\nContent-Type: application/json\r\n\r\n{json.dumps(fields)}\r\n"
        head += f"--{mark}\r\nContent-Type: {fields['contentType']}\r\n\r\n"
        body = b"".join([head.encode(), data, f"\r\n--{mark}--\r\n".encode()])
        url = _with(
            self.endpoint.join(f"/upload/storage/v1/{self._path}/o"),
            uploadType="multipart",
            **query,
        )
        headers = {**headers, "Content-Type": f"multipart/related; boundary={mark}"}
        return self._request("POST", url, 412, body=body, headers=headers).status != 412

    def put_encrypted(self, name: str, data: bytes, like: Mapping[str, Any], **query: Any) -> bool:
        """As `like` is, with its metadata. An object that has no customer's key gets none."""
        old_key = like.get("kmsKeyName", "").partition("/cryptoKeyVersions/")[0]
        headers = self._key_headers_for(like) if "generation" in like else self._key_headers()
        key = None if headers else self.options.get("kms_encryption_key") or old_key or None
        kept = {field: like[field] for field in _KEPT if field in like}
        return self.put(name, data, kept, headers, kmsKeyName=key, **query)

    def delete(self, name: str, generation: str | None = None) -> bool:
        """False if it is gone, or has another generation."""
        url = self._url(name, ifGenerationMatch=generation)
        return self._request("DELETE", url, 404, 412).status < 400

    def delete_generation(self, name: str, generation: str) -> None:
        self._request("DELETE", self._url(name, generation=generation), 404)

    def soft_deleted(self, prefix: str) -> Iterator[dict[str, Any]]:
        """A bucket that has no such policy refuses to list them."""
        probe = self._url("", prefix=prefix, softDeleted="true", maxResults=1)
        if self._request("GET", probe, 400).status != 400:
            yield from self.objects(prefix, softDeleted="true")

    def objects(self, prefix: str, **query: Any) -> Iterator[dict[str, Any]]:
        token = None
        while True:
            url = self._url("", prefix=prefix, pageToken=token, **query)
            page = self.client.decoded(self._request("GET", url))
            yield from page.get("items", ())
            if not (token := page.get("nextPageToken")):
                return

    def keeps_versions(self) -> bool:
        return bool(self._settings.get("versioning", {}).get("enabled"))

    def has_a_default_key(self) -> bool:
        with suppress(DeniedError):
            return "defaultKmsKeyName" in self._settings.get("encryption", {})
        return False

    def key_of(self, fields: Mapping[str, Any]) -> StateKey | None:
        """That of an object with those fields, or else the one that it would be written under."""
        service = f"gs:{self.custom_host}"
        if name := fields.get("kmsKeyName") or self.options.get("kms_encryption_key"):
            region = name.partition("/locations/")[2].partition("/")[0]
            return StateKey(service, name.partition("/cryptoKeyVersions/")[0], region)
        own = None if fields else self._key_headers().get(_KEY_HASH)
        name = fields.get("customerEncryption", {}).get("keySha256", own)
        return StateKey(service, name, is_customers=True) if name else None

    def options_for(self, key: StateKey) -> dict[str, Any] | None:
        """Those that write under that key, if it can be used in this bucket."""
        if key.service != f"gs:{self.custom_host}":
            return None
        if key.is_customers:
            is_at_hand = key.name == self._key_headers().get(_KEY_HASH)
            return {"encryption_key": self.options["encryption_key"]} if is_at_hand else None
        with suppress(DeniedError):  # Then the upload is refused, if the key is of another region.
            location = self._settings.get("location", "").lower()
            if key.region != {"eu": "europe"}.get(location, location):
                return None
        return {"kms_encryption_key": key.name}

    @cached_property
    def _settings(self) -> dict[str, Any]:
        return self.client.decoded(self._request("GET", self._joined(self._path)))

    def _joined(self, path: str) -> httpx.URL:
        return self.client.url(f"{str(self.endpoint).rstrip('/')}/{path}")

    def _url(self, name: str, **query: Any) -> httpx.URL:
        return _with(self._joined(f"{self._path}/o/{quote(name, safe='')}".rstrip("/")), **query)

    def _object(self, reply: Reply) -> dict[str, Any]:
        if "generation" not in (fields := self.client.decoded(reply)):
            raise self.client.misunderstood()
        return fields

    def _request(
        self,
        method: str,
        url: httpx.URL,
        *expected: int,
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Reply:
        everything = {**authorization(self.options), **(headers or {})}
        reply = self.client.request(method, url, body, headers=everything)
        if reply.status < 300 or reply.status in expected:
            return reply
        if reply.status == 401:
            raise DeniedError("the Google credentials are wrong or have expired (HTTP 401)", ADVICE)
        if reply.status == 403:
            raise DeniedError(
                "the credentials' role is too low (HTTP 403)",
                "Reading takes Storage Object Viewer. Locking and writing take Storage Object "
                "Admin, and the use of any KMS key.",
            )
        if reply.status == 404:
            raise DeniedError(
                f"the bucket {self.name} does not exist", "Check its name and the endpoint."
            )
        raise self.client.unexpected(reply)

    def _key_headers_for(self, fields: Mapping[str, Any]) -> dict[str, str]:
        wanted = fields.get("customerEncryption", {}).get("keySha256")
        headers = self._key_headers() if wanted else {}
        if wanted and headers.get(_KEY_HASH) != wanted:
            which = "another key than the one given" if headers else "a key that is not set"
            raise DeniedError(
                f"the object is encrypted with a customer's key, {which}", _KEY_ADVICE
            )
        return headers

    def _key_headers(self) -> dict[str, str]:
        if "encryption_key" not in self.options:
            return {}
        try:
            key = base64.b64decode(file_or_text(self.options["encryption_key"], "encryption_key"))
        except (binascii.Error, ValueError):
            key = b""
        if len(key) != 32:
            raise StatekitError("the encryption key is not 32 bytes in base64", _KEY_ADVICE)
        return {
            "x-goog-encryption-algorithm": "AES256",
            "x-goog-encryption-key": base64.b64encode(key).decode(),
            _KEY_HASH: base64.b64encode(hashlib.sha256(key).digest()).decode(),
        }


def _api_root(options: Settings) -> str:
    """Terraform takes a host alone, the API's root, or the collection of buckets beneath that."""
    endpoint = str(options.get("storage_custom_endpoint", GOOGLES_OWN)).rstrip("/")
    if "://" in endpoint:
        return endpoint.removesuffix("/b")
    return f"https://{endpoint.partition('/')[0]}/storage/v1"


def _with(url: httpx.URL, **query: Any) -> httpx.URL:
    return url.copy_merge_params({name: v for name, v in query.items() if v is not None})
