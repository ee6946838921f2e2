"""Objects in one S3 bucket, with the encryption that its options ask for."""

import base64
import binascii
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from botocore.exceptions import BotoCoreError

from statekit.backends.base import check_size
from statekit.backends.keys import StateKey
from statekit.backends.s3.aws import ATTEMPTS, Aws
from statekit.backends.s3.errors import AwsError
from statekit.backends.s3.options import Options
from statekit.errors import StatekitError

CONFLICTS = ("PreconditionFailed", "ConditionalRequestConflict", "412", "409")
_ABSENT = ("NoSuchKey", "NoSuchVersion", "InvalidRange")


class Stored(NamedTuple):
    data: bytes
    headers: dict[str, Any]


def rejects_condition(error: AwsError) -> bool:
    """The condition failed, or the store does not take conditions. Some answer both alike."""
    return error.status in (412, 501) or error.code == "NotImplemented"


class Bucket:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.name: str = options["bucket"]
        self.aws = Aws.of(options)

    def custom_endpoint(self, service: str = "s3") -> str | None:
        """None for AWS itself, where a bucket's name is unique whatever the region."""
        url = urlsplit(self.aws.client(service).meta.endpoint_url)
        if (url.hostname or "").endswith((".amazonaws.com", ".amazonaws.com.cn", ".api.aws")):
            return None
        return f"{url.scheme}://{url.netloc.rpartition('@')[2].lower()}{url.path.rstrip('/')}"

    def call(self, operation: str, **arguments: Any) -> Any:
        return self.aws.call("s3", operation, Bucket=self.name, **arguments)

    def get(self, key: str, **arguments: Any) -> Stored | None:
        for _ in range(ATTEMPTS):
            try:
                reply = self._open(key, arguments)
            except AwsError as error:
                if error.code in _ABSENT:
                    return None
                raise
            check_size(reply.get("ContentLength", 0))
            try:
                data = reply.pop("Body").read()
            except BotoCoreError:
                continue
            if "html" in reply.get("ContentType", "") and data.lstrip()[:1] == b"<":
                raise StatekitError(
                    "the server answered with an HTML page, such as a login page",
                    "Check the endpoint, and any proxy in front of it.",
                )
            return Stored(data, reply)
        raise AwsError("the download broke off each time", "Check the network and try again.")

    def _open(self, key: str, arguments: dict[str, Any]) -> Any:
        customer = self._customer_key()
        try:
            return self.call("get_object", Key=key, **arguments, **customer)
        except AwsError as error:
            if not customer or error.code not in ("InvalidRequest", "InvalidArgument"):
                raise
        return self.call("get_object", Key=key, **arguments)  # It does not use the key.

    def put(self, key: str, data: bytes, like: Stored | None = None, **arguments: Any) -> Any:
        """A put inherits nothing, so the encryption of `like` is repeated where it is stronger."""
        if not self.options.get("skip_s3_checksum"):
            checksum = base64.b64encode(hashlib.sha256(data).digest()).decode()
            arguments |= {"ChecksumAlgorithm": "SHA256", "ChecksumSHA256": checksum}
        if "acl" in self.options:
            arguments["ACL"] = self.options["acl"]
        arguments |= self._encryption(like.headers if like else {})
        arguments.setdefault("ContentType", "application/json")
        return self.call("put_object", Key=key, Body=data, **arguments)

    def put_new(self, key: str, data: bytes, like: Stored | None = None, **arguments: Any) -> bool:
        """False if other content is there. A retry may find its own first attempt."""
        for _ in range(ATTEMPTS):
            try:
                self.put(key, data, like, IfNoneMatch="*", **arguments)
                return True
            except AwsError as error:
                if error.code not in CONFLICTS:
                    raise
            if found := self.get(key):
                return found.data == data
        return False

    def delete(self, key: str) -> None:
        self.call("delete_object", Key=key)

    def keys(self, prefix: str) -> Iterator[str]:
        for page in self.pages("list_objects_v2", Prefix=prefix):
            yield from (item["Key"] for item in page.get("Contents", ()))

    def pages(self, operation: str, **arguments: Any) -> Iterator[Any]:
        return self.aws.pages("s3", operation, Bucket=self.name, **arguments)

    def tagging(self, option: str) -> dict[str, str]:
        return {"Tagging": urlencode(self.options[option])} if option in self.options else {}

    def key_of(self, headers: dict[str, Any]) -> StateKey | None:
        """That of an object with those headers, or else the one that it would be written under."""
        found = {**self._encryption(headers), **headers}
        if "SSECustomerAlgorithm" in found:
            return StateKey(self._service, self._hash_of_customer_key(), is_customers=True)
        if "SSEKMSKeyId" not in found and "aws:kms" not in found.get("ServerSideEncryption", ""):
            return None
        name = found.get("SSEKMSKeyId") or "alias/aws/s3"
        region = name.split(":")[3] if name.count(":") >= 5 else self._region
        return StateKey(self._service, name, region)

    def options_for(self, key: StateKey) -> dict[str, Any] | None:
        """Those that write under that key, if it can be used in this bucket."""
        if key.service != self._service:
            return None
        if key.is_customers:
            return {"encrypt": True} if key.name == self._hash_of_customer_key() else None
        return {"kms_key_id": key.name} if key.region == self._region else None

    @cached_property
    def has_a_default_key(self) -> bool:
        with suppress(AwsError):
            rules = self.call("get_bucket_encryption")["ServerSideEncryptionConfiguration"]["Rules"]
            defaults = [rule.get("ApplyServerSideEncryptionByDefault", {}) for rule in rules]
            is_kms = any("aws:kms" in each.get("SSEAlgorithm", "") for each in defaults)
            return is_kms and not self.options.get("encrypt")  # That asks for S3's own key.
        return False

    @property
    def _service(self) -> str:
        return f"s3:{self.custom_endpoint() or ''}"

    @cached_property
    def _region(self) -> str:
        """The client's may be another, since it follows redirections."""
        with suppress(AwsError, KeyError):
            headers = self.call("head_bucket")["ResponseMetadata"]["HTTPHeaders"]
            return str(headers["x-amz-bucket-region"])
        return str(self.aws.client("s3").meta.region_name)

    def _hash_of_customer_key(self) -> str:
        key = self._customer_key().get("SSECustomerKey", b"")
        return base64.b64encode(hashlib.md5(key, usedforsecurity=False).digest()).decode()

    def _encryption(self, old: dict[str, Any]) -> dict[str, Any]:
        options, kind = self.options, old.get("ServerSideEncryption", "")
        if old.get("SSECustomerAlgorithm"):
            return self._customer_key()
        if "kms_key_id" in options:
            stronger = kind if kind.startswith("aws:kms") else "aws:kms"
            return {"ServerSideEncryption": stronger, "SSEKMSKeyId": options["kms_key_id"]}
        if kind.startswith("aws:kms"):
            names = ("ServerSideEncryption", "SSEKMSKeyId", "BucketKeyEnabled")
            return {name: old[name] for name in names if old.get(name)}
        if options.get("encrypt"):
            return self._customer_key() or {"ServerSideEncryption": "AES256"}
        return {"ServerSideEncryption": kind} if kind else {}

    def _customer_key(self) -> dict[str, Any]:
        if "sse_customer_key" not in self.options:
            return {}
        try:
            key = base64.b64decode(self.options["sse_customer_key"], validate=True)
        except binascii.Error:
            key = b""
        if len(key) != 32:
            raise StatekitError(
                "the customer's encryption key is not 32 bytes in base64",
                "Check AWS_SSE_CUSTOMER_KEY or `sse_customer_key`.",
            )
        return {"SSECustomerAlgorithm": "AES256", "SSECustomerKey": key}
