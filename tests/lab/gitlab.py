"""Stand-ins for GitLab's state API and for a plain HTTP backend, with their serial and lock rules."""

import base64
import json
import re
import threading
from dataclasses import dataclass, field
from urllib.parse import parse_qs, unquote, urlsplit

MAINTAINER, DEVELOPER, JOB = "glpat-maintainer-token", "glpat-developer-token", "ci-job-token-1"
PROJECT = "acme/infra"
LAST_WRITE = "2026-03-01T14:22:10Z"
_ROUTE = re.compile(r"/api/v4/projects/([^/]+)(?:/terraform/state/([^/]+)(/lock|/versions/\d+)?)?")
_LOCK_FIELDS = {"ID", "Operation", "Info", "Who", "Version", "Created", "Path"}


@dataclass
class Stored:
    versions: dict = field(default_factory=dict)
    lock: dict | None = None

    @property
    def current(self):
        return self.versions[max(self.versions)] if self.versions else None


def _token(request):
    kind, _, value = request.headers.get("Authorization", "").partition(" ")
    if kind == "Basic":
        return base64.b64decode(value).decode().partition(":")[2]
    return value or request.headers.get("PRIVATE-TOKEN")


def _json(status, value):
    return status, json.dumps(value).encode(), {"Content-Type": "application/json"}


class GitLab:
    page_size = 100
    as_routed = staticmethod(str)  # A proxy in front of it may decode the name first.

    def __init__(self):
        self.states = {}
        self.forbidden = set()
        self._guard = threading.Lock()

    def __call__(self, request):
        url, token = urlsplit(request.path), _token(request)
        if token not in (MAINTAINER, DEVELOPER, JOB):
            return _json(401, {"message": "401 Unauthorized"})
        with self._guard:
            # Only a state's own routes take a username with the token, or a job token.
            is_basic = request.headers.get("Authorization", "").startswith("Basic")
            if "/terraform/state/" not in url.path and (is_basic or token == JOB):
                return _json(401, {"message": "401 Unauthorized"})
            if url.path == "/api/graphql":
                return self._graphql(json.loads(request.body))
            route = _ROUTE.fullmatch(url.path)
            if not route or unquote(route[1]) not in ("42", PROJECT):
                return _json(404, {"message": "404 Project Not Found"})
            if not route[2]:
                return _json(200, {"path_with_namespace": PROJECT})
            if "versions" in (route[3] or "") and "." in self.as_routed(route[2]):
                return 404, b""
            name, lock_id = unquote(route[2]), parse_qs(url.query).get("ID", [None])[0]
            if name in self.forbidden or (request.command != "GET" and token == DEVELOPER):
                return _json(403, {"message": "403 Forbidden"})
            if request.command == "GET":
                return self._read(self.states.get(name), route[3])
            if "versions" in (route[3] or ""):
                versions = self.states.get(name, Stored()).versions
                is_deletion = request.command == "DELETE"
                found = is_deletion and versions.pop(int(route[3].rpartition("/")[2]), None)
                return 204 if found else 404, b""
            state = self.states.setdefault(name, Stored())  # Any other request creates it.
            if not route[3]:
                return self._write(state, request.body, lock_id)
            given = json.loads(request.body or "{}")
            if request.command == "POST":
                return self._lock(state, given)
            return self._unlock(state, lock_id or given.get("ID"))

    def _read(self, state, suffix):
        if state is None:
            return 404, b""
        if suffix:
            found = state.versions.get(int(suffix.rpartition("/")[2]))
            return (200, found) if found else (404, b"")
        return (200, state.current) if state.versions else (204, b"")

    def _write(self, state, body, lock_id):
        if not body:
            return 204, b""
        try:
            serial = json.loads(body.decode())["serial"]
        except (ValueError, KeyError):
            return 422, b""
        if lock_id != (state.lock or {}).get("ID"):
            return 500, b""
        if serial in state.versions:
            return 422, b""
        state.versions[serial] = body
        return 200, b""

    def _lock(self, state, given):
        if given.keys() < _LOCK_FIELDS:
            return 400, b""
        if state.lock:
            return _json(409, {**given, **state.lock})
        state.lock = {"ID": given["ID"], "Who": "maintainer", "Created": given["Created"]}
        return _json(200, {})

    def _unlock(self, state, lock_id):
        if not state.lock or lock_id not in (None, state.lock["ID"]):
            return _json(409, {})
        state.lock = None
        return _json(200, {})

    def _graphql(self, body):
        variables = body["variables"]
        if variables["project"] != PROJECT:
            return _json(200, {"data": {"project": None}})
        if "latestVersion" in body["query"]:
            found = {"latestVersion": {"createdAt": LAST_WRITE}}
            found = found if variables["name"] in self.states else None
            return _json(200, {"data": {"project": {"terraformState": found}}})
        if "terraformStates" not in body["query"]:
            lock = self.states.get(variables["name"], Stored()).lock
            found = lock and {
                "lockedAt": lock["Created"],
                "lockedByUser": {"username": lock["Who"]},
            }
            return _json(200, {"data": {"project": {"terraformState": found}}})
        start = int(variables["after"] or 0)
        end = start + self.page_size
        nodes = [{"name": name, "deletedAt": None} for name in sorted(self.states)[start:end]]
        info = {"hasNextPage": end < len(self.states), "endCursor": str(end)}
        return _json(
            200, {"data": {"project": {"terraformStates": {"nodes": nodes, "pageInfo": info}}}}
        )


class PlainHttp:
    """One state at any path, with LOCK and UNLOCK. Unlocking takes the whole lock record."""

    shown = staticmethod(dict)  # What it says of the holder.

    def __init__(self):
        self.data = self.lock = None
        self._guard = threading.Lock()

    def __call__(self, request):
        if _token(request) != MAINTAINER:
            return 401, b""
        with self._guard:
            if request.command == "GET":
                return (200, self.data) if self.data else (404, b"")
            if request.command == "POST":
                given = parse_qs(urlsplit(request.path).query).get("ID", [None])[0]
            else:
                given = json.loads(request.body or "{}").get("ID")
            if self.lock and (request.command == "LOCK" or given != self.lock["ID"]):
                return _json(423, self.shown(self.lock))
            if self.lock and request.command == "UNLOCK" and json.loads(request.body) != self.lock:
                return _json(409, self.shown(self.lock))
            if request.command == "POST":
                self.data = request.body
            else:
                self.lock = json.loads(request.body) if request.command == "LOCK" else None
            return 200, b""
