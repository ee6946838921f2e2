"""A state on each backend, with a way to it that does not go through statekit."""

import fcntl
import hashlib
import json
import uuid
from urllib.parse import quote

import botocore.session
import pytest
from botocore.config import Config

from lab.gitlab import MAINTAINER, Stored
from lab.states import CORPUS, serial_of

CLOUDS = ("azure", "gcs", "hcp")
RIVAL = {
    "ID": "5c1f0d0e-7b7e-4a52-9d0c-2f6f4b1f8a11",
    "Operation": "OperationTypeApply",
    "Info": "",
    "Who": "colleague@laptop",
    "Version": "1.15.5",
    "Created": "2020-01-01T00:00:00Z",
    "Path": "",
}


def usually(chosen, among):
    """Parameters of which `make test` runs the chosen ones, and `make test-full` the rest."""
    assert set(chosen) <= set(among)
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]),
            marks=[pytest.mark.full] * (case not in chosen),
        )
        for case in among
    ]


class LocalPlace:
    def __init__(self, path):
        self.path, self.location = path, str(path)
        self._info = path.with_name(f".{path.name}.lock.info")

    def put(self, data):
        self.path.write_bytes(data)

    def get(self):
        return self.path.read_bytes() if self.path.exists() else None

    def lock(self):
        self._held = self.path.open("r+b")
        fcntl.lockf(self._held, fcntl.LOCK_EX)
        self._info.write_text(json.dumps(RIVAL))

    def unlock(self):
        self._info.unlink()
        self._held.close()

    def is_locked(self):
        return self._info.exists()

    def is_consistent(self):
        return True


class Bucket:
    """A new bucket that keeps versions, with a lock table if the server has DynamoDB."""

    def __init__(self, url, has_table=True):
        self.url, self.name = url, f"b{uuid.uuid4().hex[:12]}"
        self.table = self.name if has_table else None
        self.s3, self.dynamodb = client(url, "s3"), client(url, "dynamodb")
        self.s3.create_bucket(Bucket=self.name)
        self.s3.put_bucket_versioning(
            Bucket=self.name, VersioningConfiguration={"Status": "Enabled"}
        )
        if has_table:
            self.dynamodb.create_table(
                TableName=self.table,
                KeySchema=[{"AttributeName": "LockID", "KeyType": "HASH"}],
                AttributeDefinitions=[{"AttributeName": "LockID", "AttributeType": "S"}],
                BillingMode="PAY_PER_REQUEST",
            )

    def place(self, key="app/terraform.tfstate", table=True, lock_file=True):
        return S3Place(self, key, self.table if table else None, lock_file)

    def versions(self, prefix=""):
        """The content of every version, current or not."""
        found = self.s3.list_object_versions(Bucket=self.name, Prefix=prefix).get("Versions", ())
        at = ({"Bucket": self.name, "Key": v["Key"], "VersionId": v["VersionId"]} for v in found)
        return [self.s3.get_object(**each)["Body"].read() for each in at]

    def lose(self):
        def everything():
            found = self.s3.list_object_versions(Bucket=self.name)
            return [*found.get("Versions", ()), *found.get("DeleteMarkers", ())]

        while left := everything():
            for each in left:
                self.s3.delete_object(
                    Bucket=self.name, Key=each["Key"], VersionId=each["VersionId"]
                )
        self.s3.delete_bucket(Bucket=self.name)

    def keys(self, prefix=""):
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [item["Key"] for page in pages for item in page.get("Contents", ())]


_SESSION = botocore.session.Session()


def client(url, service):
    config = Config(s3={"addressing_style": "path"})
    keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing-secret-key"}
    return _SESSION.create_client(service, "us-east-1", endpoint_url=url, config=config, **keys)


class S3Place:
    def __init__(self, bucket, key, table, lock_file):
        self.bucket, self.key, self.table, self.lock_file = bucket, key, table, lock_file
        self.s3, self.at = bucket.s3, {"Bucket": bucket.name, "Key": key}
        self._lock_at = {**self.at, "Key": f"{key}.tflock"}
        options = [f"dynamodb_table={table}"] * bool(table) + ["use_lockfile=true"] * lock_file
        self.query = "&".join([*options, "use_path_style=true"])
        self.location = f"s3://{bucket.name}/{key}?{self.query}"

    def _id(self, suffix=""):
        return {"LockID": {"S": f"{self.bucket.name}/{self.key}{suffix}"}}

    def _item(self, suffix=""):
        return self.table and self.bucket.dynamodb.get_item(
            TableName=self.table, Key=self._id(suffix)
        ).get("Item")

    def put(self, data, digest=True, **options):
        self.s3.put_object(**self.at, Body=data, **options)
        if self.table and digest:
            item = {**self._id("-md5"), "Digest": {"S": hashlib.md5(data).hexdigest()}}
            self.bucket.dynamodb.put_item(TableName=self.table, Item=item)

    def get(self, at=None):
        try:
            return self.s3.get_object(**(at or self.at))["Body"].read()
        except self.s3.exceptions.NoSuchKey:
            return None

    def lock(self):
        if self.lock_file:
            self.s3.put_object(**self._lock_at, Body=json.dumps(RIVAL))
        if self.table:
            item = {**self._id(), "Info": {"S": json.dumps(RIVAL)}}
            self.bucket.dynamodb.put_item(TableName=self.table, Item=item)

    def unlock(self):
        self.s3.delete_object(**self._lock_at)
        if self.table:
            self.bucket.dynamodb.delete_item(TableName=self.table, Key=self._id())

    def locks(self):
        """Whether the table's lock, and the lock file, are held."""
        return [bool(self._item()), bool(self.get(self._lock_at))]

    def is_locked(self):
        return any(self.locks())

    def digest(self):
        item = self._item("-md5")
        return item and item["Digest"]["S"]

    def is_consistent(self):
        return not self.table or self.digest() == hashlib.md5(self.get()).hexdigest()

    def backend_block(self, version):
        name = "s3-0.12.tf.txt" if version in ("0.11", "0.12") else "s3-1.15.tf.txt"
        text = (CORPUS / "configs/backends" / name).read_text()
        dropped = ["dynamodb_table"] * (not self.table) + ["use_lockfile"] * (not self.lock_file)
        text = "".join(
            line for line in text.splitlines(True) if not any(d in line for d in dropped)
        )
        text = text.replace("shop-state", self.bucket.name).replace("shop-locks", self.table or "")
        return text.replace("KEY/terraform.tfstate", self.key).replace(
            "http://127.0.0.1:15140", self.bucket.url
        )


class GitLabPlace:
    def __init__(self, server, url, name="app"):
        self.server, self.url, self.name = server, url, name
        self.location = f"{url}/api/v4/projects/42/terraform/state/{quote(name, safe='')}"

    @property
    def stored(self):
        return self.server.states.get(self.name, Stored())

    def put(self, data):
        self.server.states.setdefault(self.name, Stored()).versions[serial_of(data)] = data

    def get(self):
        return self.stored.current

    def lock(self):
        self.stored.lock = {name: RIVAL[name] for name in ("ID", "Who", "Created")}

    def unlock(self):
        self.stored.lock = None

    def is_locked(self):
        return self.stored.lock is not None

    def is_consistent(self):
        return True

    def backend_block(self, version):
        text = (CORPUS / "configs/backends/http.tf.txt").read_text()
        text = text.replace("http://127.0.0.1:15141", self.url).replace("KEY", self.name)
        return text.replace(
            "  }", f'    username = "maintainer"\n    password = "{MAINTAINER}"\n  }}'
        )


class HttpPlace:
    def __init__(self, server, url):
        self.server, self.location = server, f"{url}/state"

    def put(self, data):
        self.server.data = data

    def get(self):
        return self.server.data

    def lock(self):
        self.server.lock = RIVAL

    def unlock(self):
        self.server.lock = None

    def is_locked(self):
        return self.server.lock is not None

    def is_consistent(self):
        return True
