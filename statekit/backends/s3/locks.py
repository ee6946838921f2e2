"""Taking and releasing an S3 state's locks: a lock file, an item in DynamoDB, or both."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from statekit.backends.base import DeniedError
from statekit.backends.lock import LockInfo
from statekit.backends.s3.aws import ATTEMPTS
from statekit.backends.s3.bucket import CONFLICTS, Bucket, Stored, rejects_condition
from statekit.backends.s3.errors import AwsError
from statekit.backends.s3.table import Table, item_key
from statekit.errors import LockedError


class S3Locks:
    """A location may leave out the lock file that Terraform uses. It is then not taken, since the
    role or the store may not allow that, but one that someone holds is respected."""

    def __init__(self, bucket: Bucket, key: str, table: Table | None) -> None:
        self.path = f"{bucket.name}/{key}"
        self.file, self.uses_file = _LockFile(bucket, key), bool(bucket.options.get("use_lockfile"))
        self.item = _LockItem(table, self.path) if table else None

    def take(self, info: LockInfo, state: Stored | None) -> None:
        """The lock file is encrypted as the state is."""
        record = replace(info, path=self.path).to_json()
        self.refuse_unnamed_file(info.id)
        if self.uses_file:
            with _denials():
                self.file.take(record, state)
        try:
            if self.item:
                with _denials():
                    self.item.take(info.id, record)
        except (LockedError, DeniedError):
            if self.uses_file:
                self.file.release(info.id)
            raise

    def release(self, lock_id: str) -> bool:
        try:
            had_item = bool(self.item and self.item.release(lock_id))
        finally:
            had_file = self.uses_file and self.file.release(lock_id)
        return had_item or had_file

    def force_release(self, lock_id: str) -> bool:
        was_named, holder = self.release(lock_id), self._unnamed_holder()
        return bool(holder and holder.id == lock_id and self.file.release(lock_id)) or was_named

    def holder(self) -> LockInfo | None:
        return self.named_holder() or self._unnamed_holder()

    def named_holder(self) -> LockInfo | None:
        in_table = self.item.holder() if self.item else None
        return in_table or (self.file.holder() if self.uses_file else None)

    def refuse_unnamed_file(self, own_id: str | None) -> None:
        if (holder := self._unnamed_holder()) and holder.id != own_id:
            raise holder.refusal()

    def _unnamed_holder(self) -> LockInfo | None:
        if self.uses_file:
            return None
        with suppress(DeniedError), _denials():
            return self.file.holder()
        with suppress(DeniedError), _denials():  # A role that may not read it may still list it.
            return LockInfo.parse(b"") if self.file.is_listed() else None
        return None


class _LockFile:
    def __init__(self, bucket: Bucket, state_key: str) -> None:
        self.bucket, self.key = bucket, f"{state_key}.tflock"

    def take(self, record: bytes, like: Stored | None) -> None:
        if not self.bucket.put_new(self.key, record, like, **self.bucket.tagging("lock_tags")):
            raise (self.holder() or LockInfo.parse(b"")).refusal()

    def release(self, lock_id: str) -> bool:
        found = self.bucket.get(self.key)
        if not (found and LockInfo.parse(found.data).id == lock_id):
            return False
        # Conditional, so that a retried delete cannot take the next holder's lock.
        try:
            self.bucket.call("delete_object", Key=self.key, IfMatch=found.headers["ETag"])
        except AwsError as error:
            if not (rejects_condition(error) or error.code in (*CONFLICTS, "NoSuchKey")):
                raise
            if self._is_held_by(lock_id):  # Then it is the condition that the store refuses.
                self.bucket.delete(self.key)
                if self._is_held_by(lock_id):
                    raise AwsError("the store did not delete the lock file") from error
        return True

    def is_listed(self) -> bool:
        return self.key in self.bucket.keys(self.key)

    def _is_held_by(self, lock_id: str) -> bool:
        return (holder := self.holder()) is not None and holder.id == lock_id

    def holder(self) -> LockInfo | None:
        found = self.bucket.get(self.key)
        return None if found is None else LockInfo.parse(found.data)


class _LockItem:
    def __init__(self, table: Table, path: str) -> None:
        self.table, self.path = table, path

    def take(self, lock_id: str, record: bytes) -> None:
        item = {**item_key(self.path), "Info": {"S": record.decode()}}
        for _ in range(ATTEMPTS):
            try:
                self.table.call(
                    "put_item", Item=item, ConditionExpression="attribute_not_exists(LockID)"
                )
                return
            except AwsError as error:
                if error.code != "ConditionalCheckFailedException":
                    raise
            if holder := self.holder():
                if holder.id == lock_id:  # A retry met its own first attempt.
                    return
                raise holder.refusal()
        raise LockInfo.parse(b"").refusal()

    def release(self, lock_id: str) -> bool:
        try:
            record = self.table.field(self.path, "Info")
            if record is None or LockInfo.parse(record.encode()).id != lock_id:
                return False
            self.table.call(
                "delete_item",
                Key=item_key(self.path),
                ConditionExpression="Info = :info",
                ExpressionAttributeValues={":info": {"S": record}},
            )
        except AwsError as error:
            if error.code != "ConditionalCheckFailedException":
                raise
        return True

    def holder(self) -> LockInfo | None:
        record = self.table.field(self.path, "Info")
        return None if record is None else LockInfo.parse(record.encode())


@contextmanager
def _denials() -> Iterator[None]:
    try:
        yield
    except AwsError as error:
        if 400 <= error.status < 500:
            raise DeniedError.of(error.diagnostics) from error
        raise
