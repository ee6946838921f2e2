"""A state in S3, locked by a DynamoDB item, a lock file, or both."""

from datetime import datetime
from functools import cached_property
from typing import Any

from statekit.backends.base import Backend, LockOptions, lock_was_broken, written_without_the_lock
from statekit.backends.keys import StateKey
from statekit.backends.kind import BackendConfig
from statekit.backends.lock import Lock, LockInfo
from statekit.backends.old_copies import OldCopy
from statekit.backends.s3 import S3Kind
from statekit.backends.s3.bucket import CONFLICTS, Bucket, Stored, rejects_condition
from statekit.backends.s3.configured import to_store
from statekit.backends.s3.errors import AwsError
from statekit.backends.s3.locks import S3Locks
from statekit.backends.s3.options import SECRETS, Options, normalise, object_key, workspace_of
from statekit.backends.s3.table import Table, TableDigest
from statekit.backends.s3.versions import S3Versions, old_copies
from statekit.backends.urls import with_options
from statekit.errors import StatekitError, warning

_LOCK_OPTIONS = ("dynamodb_table", "use_lockfile")
_PLACE_AND_LOCKS = ("bucket", "key", "workspace_key_prefix", "lock_table", *_LOCK_OPTIONS)
_UNCONDITIONAL = warning(
    "this store refuses conditional writes, so the state was read again and written without one",
    "That is how Terraform writes. Only the lock keeps another writer out.",
)


class S3Backend(Backend):
    kind = S3Kind()

    def __init__(self, options: Options) -> None:
        if not options.get("bucket") or not options.get("key"):
            raise StatekitError(
                "the S3 location lacks a bucket or a key",
                "Write s3://BUCKET/KEY, or end it with / for every state.",
            )
        self.options = options
        self.bucket = Bucket(options)
        self.key = object_key(options)
        self.workspace = workspace_of(options)
        self.path = f"{self.bucket.name}/{self.key}"
        self.location = f"s3://{self.path}"
        name = options.get("dynamodb_table")
        self.table = Table(self.bucket.aws, name) if name else None
        self.locks = S3Locks(self.bucket, self.key, self.table)
        self.can_lock = bool(self.locks.uses_file or self.locks.item)
        self.versions = S3Versions(self.bucket, self.key)
        self.digest = TableDigest(self.table, self.path, self.versions) if self.table else None
        self._seen: Stored | None = None  # The last read's headers, without its data.

    @cached_property
    def identity(self) -> str:
        return f"s3:{self.bucket.custom_endpoint() or ''}/{self.path}"

    @property
    def full_location(self) -> str:
        return with_options(
            self.location, self.reference()["options"], "bucket", "key", "workspace"
        )

    def reference(self) -> dict[str, Any]:
        options = {name: value for name, value in self.options.items() if name not in SECRETS}
        for service in ("s3", "dynamodb") if self.table else ("s3",):
            if endpoint := self.bucket.custom_endpoint(service):
                options[f"endpoints.{service}"] = endpoint
        return {"kind": "s3", "options": to_store(options)}

    @cached_property
    def lock_options(self) -> LockOptions:
        return _LockOptions(self)

    def workspace_in(self, config: BackendConfig) -> str | None:
        options = _place_and_locks(config)
        names = ["default", *self.key.split("/")] if "key" in options else []
        return next((n for n in names if object_key({**options, "workspace": n}) == self.key), None)

    def borrow_lock(self, reference: dict[str, Any]) -> None:
        named = {name: self.options[name] for name in _LOCK_OPTIONS if self.options.get(name)}
        if all(reference["options"].get(name) != value for name, value in named.items()):
            raise StatekitError(
                "the freeze holds none of the locks that this location names",
                "Name the locks that Terraform uses, and run `statekit freeze` again with them.",
            )

    def read(self) -> bytes | None:
        found = self.bucket.get(self.key)
        self._seen = found and found._replace(data=b"")
        self.encryption_key = self.bucket.key_of(found.headers if found else {})
        return (found.data or None) if found else None

    def last_write(self) -> datetime | None:
        return self._seen.headers.get("LastModified") if self._seen else None

    def old_copies(self) -> list[OldCopy]:
        return [each for each in old_copies(self.bucket, self.key) if each.name == self.key]

    def has_a_default_key(self) -> bool:
        return self.bucket.has_a_default_key

    def take_key(self, key: StateKey) -> bool:
        if more := self.bucket.options_for(key):
            self.options = self.bucket.options = {**self.options, **more}
            self.encryption_key = key
        return bool(more)

    def write(self, data: bytes, lock: Lock | None) -> None:
        self.locks.refuse_unnamed_file(lock.id if lock else None)
        holder = self.locks.named_holder()
        if lock and (holder is None or holder.id != lock.id):
            raise lock_was_broken()
        seen, tags = self._seen, self.bucket.tagging("state_tags")
        condition = {"IfMatch": seen.headers["ETag"]} if seen else {"IfNoneMatch": "*"}
        try:
            self.bucket.put(self.key, data, seen, **condition, **tags)
        except AwsError as error:
            # The last one means that it was deleted.
            if not (rejects_condition(error) or error.code in (*CONFLICTS, "NoSuchKey")):
                raise
            if self.read() != data:  # Else a retry met its own first attempt.
                if not rejects_condition(error) or _etag(self._seen) != _etag(seen):
                    raise written_without_the_lock() from error
                self.bucket.put(self.key, data, seen, **tags)
                self.write_warning = _UNCONDITIONAL
        if self.digest:
            self.digest.update(data)

    def lock(self, info: LockInfo) -> Lock:
        self.locks.take(info, self._seen)
        return Lock(info.id)

    def unlock(self, lock: Lock) -> None:
        self.locks.release(lock.id)

    def force_unlock(self, lock: Lock) -> bool:
        return self.locks.force_release(lock.id)

    def lock_holder(self) -> LockInfo | None:
        return self.locks.holder()


class _LockOptions(LockOptions):
    backend: S3Backend
    may_be_incomplete = True

    def missing(self, reference: dict[str, Any]) -> dict[str, Any]:
        earlier = {name: reference["options"].get(name) for name in _LOCK_OPTIONS}
        own = self.backend.options
        return {name: value for name, value in earlier.items() if value and value != own.get(name)}

    def completed_by(self, reference: dict[str, Any]) -> Backend:
        endpoint = {k: v for k, v in reference["options"].items() if k == "endpoints.dynamodb"}
        return S3Backend({**endpoint, **self.backend.options, **self.missing(reference)})

    def in_configuration(self, config: BackendConfig) -> dict[str, Any] | None:
        options, backend = _place_and_locks(config), self.backend
        is_its_own = options.get("bucket") == backend.bucket.name and backend.workspace_in(config)
        return {"options": options} if is_its_own else None


def _place_and_locks(config: BackendConfig) -> dict[str, Any]:
    settings = config.settings if config.type == "s3" else {}
    return normalise({name: settings[name] for name in _PLACE_AND_LOCKS if name in settings}, {})


def _etag(found: Stored | None) -> str | None:
    return found.headers["ETag"] if found else None
