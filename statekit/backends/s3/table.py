"""The DynamoDB table beside a bucket, which holds a state's lock and its digest."""

import hashlib
from contextlib import suppress
from typing import Any

from statekit.backends.s3.aws import Aws
from statekit.backends.versions import Versions, newest_contents
from statekit.errors import StatekitError

VERSIONS_SEARCHED = 20


class Table:
    def __init__(self, aws: Aws, name: str) -> None:
        self.aws, self.name = aws, name

    def call(self, operation: str, **arguments: Any) -> Any:
        return self.aws.call("dynamodb", operation, TableName=self.name, **arguments)

    def field(self, item_id: str, name: str) -> str | None:
        item = self.call("get_item", Key=item_key(item_id), ConsistentRead=True).get("Item")
        return None if item is None else str(item.get(name, {}).get("S", ""))


def item_key(item_id: str) -> dict[str, Any]:
    return {"LockID": {"S": item_id}}


class TableDigest:
    def __init__(self, table: Table, path: str, versions: Versions) -> None:
        self.table, self.item_id, self.versions = table, f"{path}-md5", versions

    def is_stale(self, data: bytes | None) -> bool:
        stored = self.table.field(self.item_id, "Digest")
        return bool(stored) and stored != _md5(data or b"")

    def update(self, data: bytes | None) -> None:
        if data:
            self.table.call(
                "put_item", Item={**item_key(self.item_id), "Digest": {"S": _md5(data)}}
            )
        else:
            self.table.call("delete_item", Key=item_key(self.item_id))

    def matching_version(self) -> str | None:
        stored = self.table.field(self.item_id, "Digest")
        with suppress(StatekitError):
            recent = newest_contents(self.versions, VERSIONS_SEARCHED)
            return next((k.version.id for k in recent if k.data and _md5(k.data) == stored), None)
        return None


def _md5(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()
