"""GitLab-managed state: the HTTP backend with known lock addresses, versions and a listing."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import quote, unquote

import httpx
from msgspec.structs import replace

from statekit.backends.gitlab import GitLabKind
from statekit.backends.gitlab.addresses import encode_part, parts_of, server_of
from statekit.backends.gitlab.versions import GitLabVersions
from statekit.backends.http.backend import HttpBackend, basic_auth, parse_url
from statekit.backends.http.client import HttpClient, unexpected
from statekit.backends.lock import Lock, LockInfo
from statekit.backends.old_copies import OldCopy
from statekit.backends.urls import without_secrets
from statekit.errors import StatekitError

_TO_LIST = "Listing a project takes GITLAB_TOKEN with `read_api`; a job token cannot."
_STATES = """query($project: ID!, $after: String) { project(fullPath: $project) {
  terraformStates(first: 100, after: $after) {
    nodes { name deletedAt } pageInfo { hasNextPage endCursor } } } }"""
_LOCK = """query($project: ID!, $name: String!) { project(fullPath: $project) {
  terraformState(name: $name) { lockedAt lockedByUser { username } } } }"""
_LAST_WRITE = """query($project: ID!, $name: String!) { project(fullPath: $project) {
  terraformState(name: $name) { latestVersion { createdAt } } } }"""


class GitLabBackend(HttpBackend):
    kind = GitLabKind()
    versions: GitLabVersions

    def __init__(self, options: Mapping[str, Any]) -> None:
        given = parse_url(options["address"])
        if not (shape := parts_of(str(given))):
            raise StatekitError("the address is not that of a state in GitLab", "Check it.")
        self.project, self.name = unquote(shape["project"]), unquote(shape["name"])
        self.root = f"{given.scheme}://{given.netloc.decode()}{shape['root']}"
        self.project_url = f"{self.root}/api/v4/projects/{encode_part(self.project)}"
        self.base = f"{self.project_url}/terraform/state/{quote(self.name, safe='')}"
        known = {
            "address": str(parse_url(self.base).copy_with(userinfo=given.userinfo)),
            "lock_address": f"{self.base}/lock",
            "unlock_address": f"{self.base}/lock",
            "lock_method": "POST",
            "unlock_method": "DELETE",
            "update_method": "POST",
        }
        in_url = given.params.get("private_token") or given.params.get("access_token")
        self.advice = self._advice()
        super().__init__({**options, **known, **({"password": in_url} if in_url else {})})
        self.versions = GitLabVersions(self.client, self.base, self.read)

    def _from_variable(self, name: str) -> str:
        """A token goes only to its own server, since any folder or URL can name another."""
        with suppress(StatekitError):
            own, asked = parse_url(server_of(name)), parse_url(self.root)
            if (own.scheme, own.host, own.port) == (asked.scheme, asked.host, asked.port):
                return os.environ.get(name, "").strip()
        return ""

    def _advice(self) -> str:
        if os.environ.get("GITLAB_TOKEN", "").strip() and not self._from_variable("GITLAB_TOKEN"):
            return (
                f"GITLAB_TOKEN is sent only to {without_secrets(server_of('GITLAB_TOKEN'))}. If it "
                f"is a token for this server, set GITLAB_HOST={self.root}. Otherwise set "
                "TF_HTTP_USERNAME and TF_HTTP_PASSWORD."
            )
        return "Set GITLAB_TOKEN, or TF_HTTP_USERNAME and TF_HTTP_PASSWORD."

    def _token(self) -> str:
        return str(self.options.get("password") or self._from_variable("GITLAB_TOKEN")).strip()

    def _credentials(self) -> dict[str, str]:
        if "username" in self.options and "password" in self.options:
            return super()._credentials()
        if token := self._token():
            return {"PRIVATE-TOKEN": token}
        job_token = self._from_variable("CI_JOB_TOKEN")
        return basic_auth("gitlab-ci-token", job_token) if job_token else {}

    @property
    def identity(self) -> str:
        return f"gitlab:{self.root.partition('://')[2]}/{encode_part(self.project)}/{self.name}"

    def read(self) -> bytes | None:
        """Empty for a state that was locked once and never written."""
        reply = self.client.request("GET", self.url)
        if reply.status not in (200, 204, 404):
            raise unexpected(reply, "GET")
        return None if reply.status == 404 else reply.body

    def old_copies(self) -> Iterator[OldCopy]:
        return self.versions.old_copies()

    def _parse_holder(self, body: bytes) -> LockInfo:
        return replace(LockInfo.parse(body), operation="", info="")  # Those echo the caller's.

    def _try_to_unlock(self, lock: Lock) -> bool:
        """GitLab refuses only if that lock is not held, as when a retry meets its first attempt."""
        super()._try_to_unlock(lock)
        return True

    def _unlock_url(self, lock_id: str) -> httpx.URL:
        assert lock_id  # With no ID, GitLab breaks anyone's lock.
        return self.urls["unlock_address"].copy_set_param("ID", lock_id)

    def last_write(self) -> datetime | None:
        with suppress(StatekitError):  # A job token may not ask.
            state = self._query(_LAST_WRITE, name=self.name).get("terraformState") or {}
            if made := (state.get("latestVersion") or {}).get("createdAt"):
                return datetime.fromisoformat(made)
        return None

    def lock_holder(self) -> LockInfo | None:
        try:
            state = self._query(_LOCK, name=self.name).get("terraformState") or {}
        except StatekitError:
            return None  # A job token may not ask.
        if not state.get("lockedAt"):
            return None
        who = (state.get("lockedByUser") or {}).get("username", "")
        return LockInfo("", "", "", who, "", state["lockedAt"])

    def sibling(self, name: str) -> "GitLabBackend":
        address = f"{self.project_url}/terraform/state/{quote(name, safe='')}"
        return GitLabBackend({**self.options, "address": address})

    def names(self) -> Iterator[str]:
        """Every state of the project."""
        project, after = self._full_path(), None
        while True:
            page = self._query(_STATES, project, after=after).get("terraformStates") or {}
            yield from (node["name"] for node in page.get("nodes", ()) if not node.get("deletedAt"))
            if not page.get("pageInfo", {}).get("hasNextPage"):
                return
            after = page["pageInfo"]["endCursor"]

    def _full_path(self) -> str:
        if not self.project.isdecimal():
            return self.project
        return str(self._json("GET", self.project_url).get("path_with_namespace"))

    def _query(self, query: str, project: str | None = None, **variables: Any) -> dict[str, Any]:
        variables["project"] = project or self._full_path()
        body = json.dumps({"query": query, "variables": variables}).encode()
        answer = self._json("POST", f"{self.root}/api/graphql", body)
        found = (answer.get("data") or {}).get("project")
        if not isinstance(found, dict) or answer.get("errors"):
            raise StatekitError(f"GitLab shows no project {self.project} to this token", _TO_LIST)
        return found

    def _json(self, method: str, url: str, body: bytes | None = None) -> dict[str, Any]:
        """Only the routes of a state take a username, or a job token."""
        is_job = self.options.get("username") == "gitlab-ci-token"
        token = self._from_variable("GITLAB_TOKEN") if is_job else self._token()
        headers = {**self.options.get("headers", {})}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        advice = _TO_LIST if token else f"{_TO_LIST} {self.advice}"
        reply = HttpClient(self.options, headers, advice).request(method, httpx.URL(url), body)
        if reply.status != 200:
            raise unexpected(reply, method)
        try:
            return dict(json.loads(reply.body))
        except (ValueError, TypeError):
            raise StatekitError("the server's answer is not GitLab's", "Check the host.") from None
