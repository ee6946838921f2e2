"""A store under an S3 prefix, which outlives a CI job and can be shared."""

from statekit.backends.s3.bucket import Bucket
from statekit.backends.s3.options import Options
from statekit.errors import located


class S3Storage:
    def __init__(self, options: Options) -> None:
        self.bucket = Bucket(options)
        self.prefix = f"{options.get('key', '').strip('/')}/".lstrip("/")
        self.location = f"s3://{self.bucket.name}/{self.prefix}"
        self.has_own_encryption_key = "kms_key_id" in options
        self._where = f"the store {self.location}"

    def put(self, name: str, data: bytes) -> None:
        kind = "application/zstd" if name.endswith(".zst") else "application/json"
        with located(self._where):
            self.bucket.put(self.prefix + name, data, ContentType=kind)

    def put_new(self, name: str, data: bytes) -> bool:
        with located(self._where):
            return self.bucket.put_new(self.prefix + name, data)

    def get(self, name: str) -> bytes | None:
        with located(self._where):
            found = self.bucket.get(self.prefix + name)
        return None if found is None else found.data

    def delete(self, name: str) -> None:
        with located(self._where):
            self.bucket.delete(self.prefix + name)

    def names(self, folder: str) -> list[str]:
        with located(self._where):
            keys = self.bucket.keys(f"{self.prefix}{folder}/")
            return sorted(key.removeprefix(self.prefix) for key in keys)
