"""A stand-in for HCP Terraform, with one organization. It has no runs, and creates no workspace."""

import base64
import hashlib
import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import parse_qsl, urlsplit

from lab.places import RIVAL

ORGANIZATION, PAGE = "shop", 3
ADMIN, WRITER, READER, OUTSIDER = (f"LEAK-{r}" for r in ("admin", "writer", "reader", "outsider"))
_USERS = {ADMIN: "user-admin", WRITER: "user-writer", READER: "user-reader", OUTSIDER: "user-other"}


@dataclass
class Version:
    id: str
    serial: int
    lineage: str | None
    data: bytes | None  # None while its upload is pending.
    is_intermediate: bool = False
    status: str = "finalized"
    outputs: dict | None = None  # As they were sent beside the state.
    created: str = field(default_factory=lambda: f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.000Z}")


@dataclass
class Workspace:
    name: str
    tags: tuple[str, ...] = ()
    project: str = "default"
    mode: str = "local"
    versions: list[Version] = field(default_factory=list)
    owner: dict | None = None  # Of its lock.
    reason: str | None = None

    @property
    def newest(self):
        return next((v for v in reversed(self.versions) if v.data is not None), None)

    def unlock(self):
        self.owner = self.reason = None
        self.versions = [version for version in self.versions if version.data is not None]
        for version in self.versions:
            version.is_intermediate = False


def _reply(status, body):
    return status, json.dumps(body).encode(), {"Content-Type": "application/vnd.api+json"}


def _error(status, title):
    return _reply(status, {"errors": [{"status": str(status), "title": title}]})


def _page(records, query):
    number = int(query.get("page[number]", 1))
    pages = max(1, -(-len(records) // PAGE))
    paging = {"current-page": number, "total-pages": pages}
    paging["next-page"] = number + 1 if number < pages else None
    found = records[(number - 1) * PAGE : number * PAGE]
    return _reply(200, {"data": found, "meta": {"pagination": paging}})


class Hcp:
    def __init__(self):
        self.workspaces, self.versions = {}, {}
        self.shown_reason = lambda reason: {"locked-reason": reason}
        self.shows_account = True
        self.is_enterprise = False  # Only Terraform Enterprise deletes a version's content.
        self._numbers, self._guard = itertools.count(1), threading.RLock()

    def add_version(self, workspace, serial, lineage, data):
        version = Version(f"sv-{next(self._numbers)}", serial, lineage, data)
        workspace.versions.append(self.versions.setdefault(version.id, version))
        return version

    def __call__(self, request):
        parts = urlsplit(request.path)
        path, query = parts.path, dict(parse_qsl(parts.query))
        if path == "/.well-known/terraform.json":
            services = dict.fromkeys(("tfe.v2", "tfe.v2.1", "state.v2"), "/api/v2/")
            return 200, json.dumps(services).encode(), {"Content-Type": "application/json"}
        if path.startswith("/signed/"):
            version = self.versions[path.split("/")[2]]
            if request.command == "PUT" and not path.endswith("/json"):
                version.data = request.body
            return 200, version.data if request.command == "GET" else b""
        if path == "/api/v2/ping":
            return 204, b"", {"TFP-API-Version": "2.6"}
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in _USERS:
            return _error(401, "unauthorized")
        with self._guard:
            call = _Call(self, request, token, query)
            return call.route(f"{request.command} {path.removeprefix('/api/v2/')}") or _error(
                404, "not found"
            )


class _Call:
    """Each method gives None for what is absent, and for what the token may not see or do."""

    def __init__(self, server, request, token, query):
        self.server, self.token, self.query = server, token, query
        self.url, self.body = f"https://{request.headers['Host']}", json.loads(request.body or "{}")
        self.user = {"type": "users", "id": _USERS[token]}
        self.is_terraform = "Terraform-Version" in request.headers

    def route(self, line):
        routes = {
            f"GET organizations/{ORGANIZATION}/entitlement-set": self.entitlements,
            f"GET organizations/{ORGANIZATION}/projects": self.projects,
            f"GET organizations/{ORGANIZATION}/workspaces": self.listing,
            f"GET organizations/{ORGANIZATION}/workspaces/(?P<name>[^/]+)": self.show,
            "GET workspaces/ws-(?P<name>[^/]+)": self.show,
            "GET workspaces/ws-(?P<name>[^/]+)/current-state-version": self.current,
            "POST workspaces/ws-(?P<name>[^/]+)/state-versions": self.create,
            "POST workspaces/ws-(?P<name>[^/]+)/actions/(?P<action>.+)": self.act,
            "GET account/details": self.account,
            "GET state-versions": self.history,
            "POST state-versions/(?P<id>[^/]+)/actions/(?P<how>.+)_delete_backing_data": self.erase,
            "GET state-versions/(?P<id>[^/]+)(?P<content>/hosted_state)?": self.version,
        }
        for pattern, method in routes.items():
            if found := re.fullmatch(pattern, line):
                given = found.groupdict()
                if "name" not in given:
                    return method(*given.values())
                workspace = self.server.workspaces.get(given.pop("name"))
                return workspace and method(workspace, *given.values())
        return None

    def account(self):
        related = {"authenticated-resource": {"data": self.user}}
        found = {**self.user, "attributes": {}, "relationships": related}
        return self.server.shows_account and _reply(200, {"data": found})

    def entitlements(self):
        attributes = {"operations": True, "state-storage": True}
        return _reply(
            200, {"data": {"type": "entitlement-sets", "id": "org-1", "attributes": attributes}}
        )

    def projects(self):
        names = sorted({workspace.project for workspace in self.server.workspaces.values()})
        return _page(
            [{"type": "projects", "id": f"prj-{n}", "attributes": {"name": n}} for n in names],
            self.query,
        )

    def listing(self):
        tags = set(filter(None, self.query.get("search[tags]", "").split(",")))
        found = [
            self._workspace(each)
            for each in self.server.workspaces.values()
            if tags <= set(each.tags) and self.query.get("search[name]", "") in each.name
            if self.query.get("filter[project][id]") in (None, f"prj-{each.project}")
        ]
        return _page(found, self.query)

    def show(self, workspace):
        return _reply(200, {"data": self._workspace(workspace)})

    def _workspace(self, workspace):
        attributes = {
            "name": workspace.name,
            "locked": bool(workspace.owner),
            "execution-mode": workspace.mode,
            "operations": workspace.mode != "local",
            "terraform-version": "latest",
            "tag-names": workspace.tags,
            "permissions": {"can-read-state-versions": self.token != OUTSIDER},
        }
        attributes |= self.server.shown_reason(workspace.reason)
        related = {"locked-by": {"data": workspace.owner}} if workspace.owner else {}
        record = {"type": "workspaces", "id": f"ws-{workspace.name}"}
        return {**record, "attributes": attributes, "relationships": related}

    def _version(self, version):
        attributes = {"serial": version.serial, "created-at": version.created}
        if version.data is None:
            signed = f"{self.url}/signed/{version.id}"
            attributes |= {"status": "pending", "hosted-state-upload-url": signed}
            attributes["hosted-json-state-upload-url"] = f"{signed}/json"
        elif version.status != "finalized":
            attributes["status"] = version.status
        else:
            url = f"{self.url}/api/v2/state-versions/{version.id}/hosted_state"
            attributes |= {"status": "finalized", "hosted-state-download-url": url}
            attributes |= {"size": len(version.data), "intermediate": version.is_intermediate}
        return {"type": "state-versions", "id": version.id, "attributes": attributes}

    def current(self, workspace):
        final = [v for v in workspace.versions if v.data is not None and not v.is_intermediate]
        return final and self.version(final[-1].id)

    def version(self, name, wants_content=None):
        if self.token == OUTSIDER or name not in self.server.versions:
            return None
        if wants_content:
            return 302, b"", {"Location": f"{self.url}/signed/{name}?signature=LEAK"}
        return _reply(200, {"data": self._version(self.server.versions[name])})

    def erase(self, name, how):
        version = self.server.versions.get(name)
        if not (version and self.server.is_enterprise and self.token == ADMIN):
            return None
        is_current = any(each.newest is version for each in self.server.workspaces.values())
        needed = {"soft": "finalized", "permanently": "backing_data_soft_deleted"}[how]
        if is_current or version.status != needed:
            return _error(400, "the version cannot be deleted in this state")
        version.status = f"backing_data_{how}_deleted"
        version.data = b"" if how == "permanently" else version.data
        return _reply(200, {"data": self._version(version)})

    def history(self):
        workspace = self.server.workspaces.get(self.query.get("filter[workspace][name]"))
        is_ours = self.query.get("filter[organization][name]") == ORGANIZATION
        if not (workspace and is_ours) or self.token == OUTSIDER:
            return None
        return _page([self._version(each) for each in reversed(workspace.versions)], self.query)

    def create(self, workspace):
        if self.token not in (ADMIN, WRITER):
            return None
        if workspace.owner != self.user:
            return _error(409, "the workspace is not locked by this user")
        given, last = self.body["data"]["attributes"], workspace.newest
        data = base64.b64decode(given["state"]) if given.get("state") else None
        if data is not None and hashlib.md5(data).hexdigest() != given["md5"]:
            return _error(422, "the MD5 is not that of the state")
        is_next = not last or (
            given["serial"] > last.serial and given.get("lineage") == last.lineage
        )
        if not (is_next or given.get("force")):
            return _error(409, "the serial is not newer, or the lineage is another")
        version = self.server.add_version(workspace, given["serial"], given.get("lineage"), data)
        version.is_intermediate = True
        if outputs := given.get("json-state-outputs"):
            version.outputs = json.loads(base64.b64decode(outputs))
        return _reply(201, {"data": self._version(version)})

    def act(self, workspace, action):
        if self.token not in ((ADMIN,) if action == "force-unlock" else (ADMIN, WRITER)):
            return None
        if bool(workspace.owner) == (action == "lock"):
            return _error(409, "conflict")
        if action == "unlock" and workspace.owner != self.user:
            return _error(409, "the workspace is locked by another")
        if action == "unlock" and any(version.data is None for version in workspace.versions):
            status = 400 if self.is_terraform else 503
            return _error(status, "the latest state version is still pending")
        if action == "lock":
            given = self.body.get("data", {}).get("attributes", self.body)
            workspace.owner, workspace.reason = self.user, given.get("reason")
        else:
            workspace.unlock()
        return self.show(workspace)


class HcpPlace:
    def __init__(self, server, url, name="app", **settings):
        self.server, self.url, self.host = server, url, url.removeprefix("https://")
        self.workspace = server.workspaces[name] = Workspace(name, **settings)
        self.location = f"hcp://{self.host}/{ORGANIZATION}/{name}"
        self.id_to_force_unlock = f"{ORGANIZATION}/{name}"

    def put(self, data):
        head = json.loads(data)
        self.server.add_version(self.workspace, head["serial"], head["lineage"], data)

    def get(self):
        return self.workspace.newest and self.workspace.newest.data

    def lock(self):
        self.workspace.owner = {"type": "users", "id": "user-colleague"}
        self.workspace.reason = json.dumps(RIVAL)

    def unlock(self):
        self.workspace.unlock()

    def is_locked(self):
        return bool(self.workspace.owner)

    def is_consistent(self):
        return all(version.data is not None for version in self.workspace.versions)

    def backend_block(self, version, kind="cloud", workspaces=None):
        return f"""terraform {{
          {kind} {{
            hostname     = "{self.host}"
            organization = "{ORGANIZATION}"
            workspaces {{ {workspaces or f'name = "{self.workspace.name}"'} }}
          }}
        }}
        """
