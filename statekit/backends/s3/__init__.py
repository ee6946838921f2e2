"""States in S3, or in a store that is compatible with it."""

import shlex
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from statekit.backends.base import Backend, DeniedError
from statekit.backends.kind import BackendConfig, Kind, Listed, Settings
from statekit.backends.readonly import at_version
from statekit.backends.s3.configured import options_of
from statekit.backends.s3.options import (
    KNOWN,
    is_secret,
    normalise,
    object_key,
    parse_url,
    workspaces_prefix,
)
from statekit.backends.storage import Storage
from statekit.errors import StatekitError

if TYPE_CHECKING:
    from statekit.backends.s3.bucket import Bucket


def _open(options: Settings) -> Backend:
    from statekit.backends.s3.backend import S3Backend

    return S3Backend(options)


def _bucket(options: Settings) -> "Bucket":
    from statekit.backends.s3.bucket import Bucket

    return Bucket(options)


def _first_bytes(bucket: "Bucket", key: str) -> bytes:
    found = None if key.endswith(".backup") else bucket.get(key, Range="bytes=0-1023")
    return found.data if found else b""


class S3Kind(Kind):
    backend_type = "s3"
    schemes = ("s3",)
    naming_settings = ("bucket", "key", "workspace_key_prefix", "region", "endpoint", "endpoints")
    hint_to_keep_versions = "Run `aws s3api put-bucket-versioning`"
    hint_if_missing = (
        "Check the key and the workspace. End a prefix with / for every state beneath it."
    )

    def open_location(self, text: str) -> Backend:
        options, version = parse_url(text)
        return at_version(_open(options), version)

    def open_configuration(self, config: BackendConfig, workspace: str) -> Backend:
        backend = _open({**options_of(config), "workspace": workspace})
        backend.lock_options.may_be_incomplete = False  # These are Terraform's own.
        return backend

    def reopen(self, reference: Settings) -> Backend:
        return _open(normalise({k: v for k, v in reference["options"].items() if k in KNOWN}))

    def other_workspaces(self, config: BackendConfig) -> list[str]:
        from statekit.backends.s3.errors import AwsError

        options = options_of(config)
        prefix = workspaces_prefix(options)
        try:
            keys = set(_bucket(options).keys(prefix))
        except AwsError as error:
            if error.code not in ("AccessDenied", "403"):
                raise
            raise DeniedError(f"listing {prefix or 'the bucket'} is denied") from error
        names = {key.removeprefix(prefix).partition("/")[0] for key in keys} - {"default"}
        return sorted(n for n in names if object_key({**options, "workspace": n}) in keys)

    def is_prefix(self, text: str) -> bool:
        return text.partition("?")[0].endswith("/")

    def list_states(self, prefix: str) -> Iterator[Listed]:
        options, _ = parse_url(prefix)
        if "workspace" in options:
            raise StatekitError("a prefix takes no `workspace`", "Put env:/NAME/ in the prefix.")
        bucket, start = _bucket(options), options.get("key", "")
        for key in bucket.keys(start):
            if not key.endswith((".tflock", "/")):
                peek = None if key.endswith(".tfstate") else partial(_first_bytes, bucket, key)
                yield Listed(key.removeprefix(start), _open({**options, "key": key}), peek)

    def open_beneath(self, prefix: str, name: str) -> Backend:
        if not self.is_prefix(prefix):
            return super().open_beneath(prefix, name)
        options, _ = parse_url(prefix)
        return _open({**options, "key": options.get("key", "") + name})

    def prefix_around(self, backend: Backend) -> str:
        return "/".join(backend.location.split("/")[:3]) + "/"

    def block_for(self, backend: Backend) -> tuple[str, dict[str, Any]]:
        options = backend.reference()["options"]
        settings: dict[str, Any] = {"bucket": options["bucket"], "key": object_key(options)}
        for name, value in options.items():
            group, _, inner = name.partition(".")
            if inner:
                settings.setdefault(group, {})[inner] = value
            elif name not in ("key", "workspace", "workspace_key_prefix"):
                settings[name] = value
        if "endpoints.s3" in options:  # As statekit itself reaches another server than AWS.
            settings.setdefault("use_path_style", True)
        return self.backend_type, settings | ({"encrypt": True} if "kms_key_id" in options else {})

    def open_storage(self, text: str) -> Storage:
        from statekit.backends.s3.storage import S3Storage

        return S3Storage(parse_url(text)[0])

    def is_secret_option(self, name: str) -> bool:
        return is_secret(name)

    def without_a_lock(self, backend: Backend) -> tuple[str, str]:
        url = shlex.quote(f"{backend.location}?dynamodb_table=TABLE&use_lockfile=true")
        remedy = f"Name its folder, or put the locks that Terraform uses in its URL: {url}"
        return super().without_a_lock(backend)[0], remedy
