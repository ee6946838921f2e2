"""Terraform's generic HTTP backend."""

import base64
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import httpx

from statekit.backends.base import Backend, LockOptions
from statekit.backends.http import HttpKind
from statekit.backends.http.client import HttpClient, unexpected
from statekit.backends.http.options import ADDRESSES, METHODS
from statekit.backends.kind import Kind
from statekit.backends.lock import Lock, LockInfo
from statekit.errors import StatekitError

_PUBLIC = (*METHODS, "skip_cert_verification")
_SECRET_PARAMETER = re.compile(r"token|secret|sig|pass|auth|cred|api.?key|access.?key|^code$", re.I)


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
            for name in ADDRESSES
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

    @cached_property
    def lock_options(self) -> LockOptions:
        return _LockOptions(self)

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
        refusal = self._try_to_lock(info.to_json())
        # If it is our own, a retry met its first attempt.
        if refusal is not None and (holder := self._parse_holder(refusal)).id != info.id:
            raise holder.refusal()
        return info.as_lock()

    def _try_to_lock(self, record: bytes) -> bytes | None:
        """None if the lock was free, else what the server says of its holder."""
        method = self.options.get("lock_method", "LOCK")
        reply = self.client.request(method, self.urls["lock_address"], record)
        if reply.status not in (200, 409, 423):
            raise unexpected(reply, method)
        return None if reply.status == 200 else reply.body

    def _parse_holder(self, body: bytes) -> LockInfo:
        return LockInfo.parse(body)

    def unlock(self, lock: Lock) -> None:
        """A refusal may mean that the lock is no longer ours, which only the holder's ID shows."""
        held = None if self._try_to_unlock(lock) else self._held_as(lock)
        if held and not self._try_to_unlock(held):
            raise StatekitError(f"the server refuses to free the lock {lock.id}")

    def _try_to_unlock(self, lock: Lock) -> bool:
        method = self.options.get("unlock_method", "UNLOCK")
        record = lock.record or LockInfo(lock.id).to_json()
        reply = self.client.request(method, self._unlock_url(lock.id), record)
        if reply.status not in (200, 204, 409, 423):
            raise unexpected(reply, method)
        return reply.status < 400

    def _unlock_url(self, lock_id: str) -> httpx.URL:
        return self.urls["unlock_address"]

    def _held_as(self, lock: Lock) -> Lock | None:
        """The lock as the server has it, if it is this one. Only a try to lock names the holder."""
        probe = LockInfo(operation="statekit unlock").as_lock()
        record = self._try_to_lock(probe.record)
        holder = probe.id if record is None else self._parse_holder(record).id
        if holder == probe.id and not self._try_to_unlock(probe):
            raise StatekitError(f"the server refuses to free the lock {probe.id}")
        if not holder:
            raise StatekitError(
                "the state is locked, and the server does not say by whom",
                "Try again later. If it stays locked, free it with the server's own tools.",
            )
        return Lock(holder, record) if record and holder == lock.id else None

    def force_unlock(self, lock: Lock) -> bool:
        """Some servers unlock whatever the ID, so the holder is checked first."""
        if held := self._held_as(lock):
            self.unlock(lock if lock.record else held)
        return held is not None


class _LockOptions(LockOptions):
    backend: HttpBackend

    def completed_by(self, reference: dict[str, Any]) -> Backend:
        backend = self.backend
        return (
            backend
            if backend.can_lock
            else HttpBackend({**reference["options"], **backend.options})
        )
