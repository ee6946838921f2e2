"""A stand-in for Google Cloud Storage and its token service, with one bucket that keeps versions."""

import base64
import hashlib
import itertools
import json
import threading
from datetime import UTC, datetime
from urllib.parse import parse_qsl, unquote, urlsplit

from lab.places import RIVAL

BUCKET, PAGE = "shop-state", 3
ADMIN, VIEWER, REFRESH_TOKEN = "LEAK-admin-token", "LEAK-viewer-token", "LEAK-refresh-token"
_OBJECTS = f"/storage/v1/b/{BUCKET}/o"


def _json(body, status=200):
    return status, json.dumps(body).encode(), {"Content-Type": "application/json"}


def _error(status, message):
    return _json({"error": {"code": status, "message": message}}, status)


def _now():
    return datetime.now(UTC).isoformat().replace("+00:00", "Z")


def _base64(data):
    return base64.b64encode(data).decode()


def _crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ (0x82F63B78 * (crc & 1))
    return _base64((crc ^ 0xFFFFFFFF).to_bytes(4))


class Gcs:
    def __init__(self):
        self.versions = []  # The fields of each object that was ever written, oldest first.
        self.contents = {}  # By generation.
        self.soft_deleted = None  # A list, if the bucket has that policy.
        self._generations, self._guard = itertools.count(1_700_000_000_000_001), threading.RLock()

    def find(self, name, generation=None):
        for fields in reversed(self.versions):
            is_wanted = (
                fields["generation"] == generation if generation else "timeDeleted" not in fields
            )
            if fields["name"] == name and is_wanted:
                return fields
        return None

    def put(self, name, data, **fields):
        with self._guard:
            self.delete(name)
            generation = str(next(self._generations))
            fields |= {"name": name, "bucket": BUCKET, "generation": generation}
            fields.setdefault("storageClass", "STANDARD")  # The bucket's default.
            fields |= {"size": str(len(data)), "timeCreated": _now(), "metageneration": "1"}
            self.contents[generation] = data
            self.versions.append(fields)
            return fields

    def delete(self, name):
        if found := self.find(name):
            found["timeDeleted"] = _now()

    def __call__(self, request):
        parts = urlsplit(request.path)
        path, query = parts.path, dict(parse_qsl(parts.query))
        if path == "/token":
            if dict(parse_qsl(request.body.decode())).get("refresh_token") != REFRESH_TOKEN:
                return _json({"error": "invalid_grant", "error_description": "LEAK"}, 400)
            return _json({"access_token": ADMIN, "expires_in": 3600})
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in (ADMIN, VIEWER):
            return _error(401, f"Invalid Credentials: {token}")
        if token == VIEWER and request.command != "GET":
            return _error(403, "The caller does not have that access.")
        if path.endswith(":generateAccessToken"):
            return _json({"accessToken": ADMIN, "expireTime": "2999-01-01T00:00:00Z"})
        with self._guard:
            return self._route(request, path, query)

    def _route(self, request, path, query):
        if path == f"/upload{_OBJECTS}":
            return self._upload(request, query)
        if path == _OBJECTS:
            return self._list(query)
        if path == _OBJECTS.removesuffix("/o"):
            return _json({"name": BUCKET, "location": "US", "versioning": {"enabled": True}})
        start = next((s for s in (f"{_OBJECTS}/", f"/{BUCKET}/") if path.startswith(s)), None)
        if start is None:
            return _error(404, "The specified bucket does not exist.")
        found = self.find(name := unquote(path.removeprefix(start)), query.get("generation"))
        if found is None:
            return _error(404, f"No such object: {BUCKET}/{name}")
        if query.get("ifGenerationMatch", found["generation"]) != found["generation"]:
            return _error(412, "At least one of the preconditions did not hold.")
        if request.command == "DELETE" and "generation" in query:
            self.versions.remove(found)
            if self.soft_deleted is not None:
                self.soft_deleted.append({**found, "hardDeleteTime": "2999-01-01T00:00:00Z"})
            return 204, b""
        if request.command == "DELETE":
            self.delete(name)
            return 204, b""
        is_download = query.get("alt") == "media" or start == f"/{BUCKET}/"
        return self._download(request, found) if is_download else _json(found)

    def _download(self, request, found):
        key = found.get("customerEncryption", {}).get("keySha256")
        if request.headers.get("x-goog-encryption-key-sha256") != key:
            return _error(400, "The key is not the one that the object is encrypted with.")
        data, headers = (
            self.contents[found["generation"]],
            {"X-Goog-Generation": found["generation"]},
        )
        if last := request.headers.get("Range", "").partition("-")[2]:
            return 206, data[: int(last) + 1], headers
        return 200, data, headers

    def _upload(self, request, query):
        mark = request.headers["Content-Type"].partition("boundary=")[2].encode()
        parts = (b"\r\n" + request.body).split(b"\r\n--" + mark)[1:3]
        head, data = (part.partition(b"\r\n\r\n")[2] for part in parts)
        fields = json.loads(head)
        name = fields.pop("name", None) or query["name"]
        generation = (self.find(name) or {}).get("generation", "0")
        if query.get("ifGenerationMatch", generation) != generation:
            return _error(412, "At least one of the preconditions did not hold.")
        if fields.setdefault("md5Hash", digest := _base64(hashlib.md5(data).digest())) != digest:
            return _error(400, "The MD5 is not that of the content.")
        if key := request.headers.get("x-goog-encryption-key"):
            key_digest = _base64(hashlib.sha256(base64.b64decode(key)).digest())
            if (
                "kmsKeyName" in query
                or key_digest != request.headers["x-goog-encryption-key-sha256"]
            ):
                return _error(400, "The encryption settings are not valid.")
            fields["customerEncryption"] = {
                "encryptionAlgorithm": "AES256",
                "keySha256": key_digest,
            }
        if "/cryptoKeyVersions/" in query.get("kmsKeyName", ""):
            return _error(400, "A key's version cannot be chosen.")
        if "kmsKeyName" in query:
            if "/locations/us/" not in query["kmsKeyName"]:
                return _error(400, "The key is not in the location of the bucket.")
            fields["kmsKeyName"] = f"{query['kmsKeyName']}/cryptoKeyVersions/1"
        if "x-goog-api-client" in request.headers:  # Only Go's client checks it, and it is slow.
            fields["crc32c"] = _crc32c(data)
        return _json(self.put(name, data, **fields))

    def _list(self, query):
        prefix = query.get("prefix", "")
        is_soft = query.get("softDeleted") == "true"
        if is_soft and (self.soft_deleted is None or "versions" in query):
            return _error(400, "A soft delete policy is required, and excludes `versions`.")
        items = [
            fields
            for fields in sorted(
                self.soft_deleted if is_soft else self.versions, key=lambda fields: fields["name"]
            )
            if fields["name"].startswith(prefix)
            if is_soft or query.get("versions") == "true" or "timeDeleted" not in fields
            if not query.get("delimiter") or query["delimiter"] not in fields["name"][len(prefix) :]
        ]
        start = int(query.get("pageToken") or 0)
        more = {"nextPageToken": str(start + PAGE)} if items[start + PAGE :] else {}
        return _json({"items": items[start : start + PAGE], **more} if items else {})


class GcsPlace:
    def __init__(self, server, url, name="app/default.tfstate"):
        self.server, self.url, self.name = server, url, name
        self.location, self._lock = f"gs://{BUCKET}/{name}", name.replace(".tfstate", ".tflock")

    def put(self, data, **fields):
        self.server.put(self.name, data, **fields)

    def get(self):
        found = self.server.find(self.name)
        return found and self.server.contents[found["generation"]]

    def lock(self):
        self.id_to_force_unlock = self.server.put(self._lock, json.dumps(RIVAL).encode())[
            "generation"
        ]

    def unlock(self):
        self.server.delete(self._lock)

    def is_locked(self):
        return bool(self.server.find(self._lock))

    def is_consistent(self):
        return True

    def backend_block(self, version, more=""):
        return f"""terraform {{
          backend "gcs" {{
            bucket = "{BUCKET}"
            prefix = "{self.name.rpartition("/")[0]}"
            {more}
          }}
        }}
        """
