"""Terraform's generic HTTP backend."""

import base64
import os
import re
from collections.abc import Mapping
from typing import Any

import httpx

from statekit.backends.base import Backend
from statekit.backends.http import HttpKind
from statekit.backends.http.client import TLS_OPTIONS, HttpClient, unexpected
from statekit.backends.kind import Kind
from statekit.backends.lock import Lock, LockInfo
from statekit.errors import LockedError, StatekitError

_ADDRESSES = ("address", "lock_address", "unlock_address")
_PUBLIC = ("update_method", "lock_method", "unlock_method", "skip_cert_verification")
_FROM_ENVIRONMENT = (
    *_ADDRESSES,
    *("update_method", "lock_method", "unlock_method", "username", "password"),
    *("retry_max", "retry_wait_min", "retry_wait_max", *TLS_OPTIONS[1:]),
)
_SECRET_PARAMETER = re.compile(r"token|secret|sig|pass|auth|cred|api.?key|access.?key|^code$", re.I)


def with_environment(given: Mapping[str, Any]) -> dict[str, Any]:
    """As in Terraform, the configuration wins over `TF_HTTP_*`."""
    found = {name: os.environ.get(f"TF_HTTP_{name.upper()}") for name in _FROM_ENVIRONMENT}
    return {k: v for source in (found, given) for k, v in source.items() if v not in (None, "")}


def parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise StatekitError("the address is not a valid http or https URL", "Check it.")


def public_url(url: httpx.URL) -> str:
    for name in [name for name in url.params if _SECRET_PARAMETER.search(name)]:
        url = url.copy_remove_param(name)
    return str(url.copy_with(userinfo=b"", fragment=None))


def basic_auth(username: str, password: str) -> dict[str, str]:
    return {
        "Authorization": f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}"
    }


class HttpBackend(Backend):
    kind: Kind = HttpKind()
    advice = "Set TF_HTTP_USERNAME and TF_HTTP_PASSWORD."

    def __init__(self, options: Mapping[str, Any]) -> None:
        given = parse_url(options["address"])
        if given.username:
            options = {**options, "username": given.username, "password": given.password}
        self.options = options
        self.urls = {
            name: parse_url(options[name]).copy_with(userinfo=b"")
            for name in _ADDRESSES
            if name in options
        }
        self.url = self.urls["address"]
        self.location = public_url(self.url)
        self.can_lock = "lock_address" in self.urls and "unlock_address" in self.urls
        headers = {**options.get("headers", {}), **self._credentials()}
        self.client = HttpClient(options, headers, self.advice)

    def _credentials(self) -> dict[str, str]:
        if "username" not in self.options:
            return {}
        return basic_auth(self.options["username"], self.options.get("password", ""))

    @property
    def identity(self) -> str:
        return self.location

    def reference(self) -> dict[str, Any]:
        options = {name: self.options[name] for name in _PUBLIC if name in self.options}
        addresses = {name: public_url(url) for name, url in self.urls.items()}
        return {"kind": "http", "options": addresses | options}

    def with_locks_of(self, reference: dict[str, Any]) -> Backend:
        return self if self.can_lock else HttpBackend({**reference["options"], **self.options})

    def read(self) -> bytes | None:
        reply = self.client.request("GET", self.url)
        if reply.status not in (200, 204, 404):
            raise unexpected(reply, "GET")
        return (reply.body or None) if reply.status == 200 else None

    def write(self, data: bytes, lock: Lock | None) -> None:
        method = self.options.get("update_method", "POST")
        url = self.url.copy_set_param("ID", lock.id) if lock else self.url
        reply = self.client.request(method, url, data, has_landed=lambda: self.read() == data)
        if reply.status not in (200, 201, 204):
            raise unexpected(reply, method)

    def lock(self, info: LockInfo) -> Lock:
        method = self.options.get("lock_method", "LOCK")
        reply = self.client.request(method, self.urls["lock_address"], info.to_json())
        if reply.status in (409, 423):
            holder = self._parse_holder(reply.body)
            if holder.id != info.id:  # Else a retry met its own first attempt.
                raise holder.refusal()
        elif reply.status != 200:
            raise unexpected(reply, method)
        return Lock(info.id)

    def _parse_holder(self, body: bytes) -> LockInfo:
        return LockInfo.parse(body)

    def unlock(self, lock: Lock) -> None:
        method = self.options.get("unlock_method", "UNLOCK")
        reply = self.client.request(method, self._unlock_url(lock.id), LockInfo(lock.id).to_json())
        if reply.status not in (200, 204, 409, 423):  # A conflict: it is no longer ours.
            raise unexpected(reply, method)

    def _unlock_url(self, lock_id: str) -> httpx.URL:
        return self.urls["unlock_address"]

    def force_unlock(self, lock_id: str) -> bool:
        """Some servers unlock whatever the ID, so first try to lock, which names the holder."""
        try:
            probe = self.lock(LockInfo(operation="statekit unlock"))
        except LockedError as error:
            if error.holder_id == lock_id:
                self.unlock(Lock(lock_id))
            return error.holder_id == lock_id
        self.unlock(probe)
        return False
