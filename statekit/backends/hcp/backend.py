"""A workspace's state. statekit never creates a workspace, and never starts a run."""

import base64
import hashlib
import re
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from statekit.backends.base import (
    ConflictError,
    DeniedError,
    ServiceBackend,
    lock_was_broken,
    written_without_the_lock,
)
from statekit.backends.hcp import OPTIONS, HcpKind
from statekit.backends.hcp.api import Api, Record, too_low
from statekit.backends.hcp.versions import HcpVersions, cannot_read
from statekit.backends.kind import Settings
from statekit.backends.lock import Lock, LockInfo
from statekit.errors import Diagnostic, LockedError, StatekitError, warning

_RECORD_START = re.compile(r'\{"ID":"([\w-]+)"')
_RUN_ADVICE = (
    "Wait for that run, or pass --lock-timeout 5m. Discarding or cancelling it frees the lock."
)


class HcpBackend(ServiceBackend):
    kind = HcpKind()
    versions: HcpVersions

    def __init__(self, given: Settings) -> None:
        self.given, self.api, self.name = given, Api(given), given["name"]
        self.location = f"hcp://{self.api.host}/{self.api.organization}/{self.name}"
        self.workspace = self.name
        self.versions = HcpVersions(self.api, self.name)
        self._id: str | None = None
        # The version last read, and its lineage.
        self._seen: tuple[str | None, object] = None, None
        self._written: str | None = None

    @property
    def native_identity(self) -> str:
        return f"hcp:{self.api.host}/{self.api.organization}/{self.name}".lower()

    def reference(self) -> dict[str, Any]:
        return {"kind": "remote", "options": OPTIONS.to_store(self.given)}

    def _workspace(self) -> Record:
        reply = self.api.request(
            "GET", f"{self.api.path}/workspaces/{quote(self.name, safe='')}", 404
        )
        if reply.status == 404:
            raise DeniedError(
                f"the workspace {self.name} does not exist, or this token cannot see it",
                "Check the organization, the name and the token. statekit never creates one.",
            )
        found = self.api.record(reply)
        self._id = found["id"]
        return found

    def _path(self, rest: str) -> str:
        return f"workspaces/{self._id or self._workspace()['id']}/{rest}"

    def _latest(self, workspace: Record) -> Record | None:
        if not _may(workspace, "can-read-state-versions"):
            raise cannot_read()  # The service would say that there is none.
        if workspace["attributes"].get("locked"):
            # A version that is written under a lock may become current only once that is freed.
            newest = next(self.versions.records(page_size=5), None)
            if newest and newest["attributes"].get("intermediate"):
                return newest
        reply = self.api.request("GET", self._path("current-state-version"), 404)
        return None if reply.status == 404 else self.api.record(reply)

    def exists(self) -> bool:
        return self._latest(self._workspace()) is not None

    def read(self) -> bytes | None:
        record = self._latest(self._workspace())
        data = self.versions.download(record) if record else b""
        self._seen = record["id"] if record else None, _head(data).get("lineage")
        return data or None

    def holds(self, data: bytes) -> bool:
        if self._written is None:
            return super().holds(data)
        reply = self.api.request("GET", f"state-versions/{self._written}")
        return self.versions.download(self.api.record(reply)) == data

    def write(self, data: bytes, lock: Lock | None) -> None:
        """The state goes in the same request, since a separate upload could be left pending."""
        workspace, head, (seen, lineage) = self._workspace(), _head(data), self._seen
        if lock is None or not self._is_held_as(workspace, lock.id):
            raise lock_was_broken()
        if (self._latest(workspace) or {}).get("id") != seen:
            raise written_without_the_lock()
        attributes = {
            "serial": head.get("serial", 0),
            "lineage": head.get("lineage"),
            "force": lineage not in (None, head.get("lineage")),  # The command has allowed it.
            "md5": hashlib.md5(data, usedforsecurity=False).hexdigest(),
            "state": base64.b64encode(data).decode(),
        }
        body = {"data": {"type": "state-versions", "attributes": attributes}}
        reply = self.api.request(
            "POST", self._path("state-versions"), 403, 404, 409, 412, 422, body=body
        )
        self._written = self.api.record(reply)["id"] if reply.status < 300 else None
        if reply.status in (403, 404):
            raise too_low("write the state", "write state versions")
        if reply.status >= 400 and self.read() != data:  # Else a retry met its own first attempt.
            raise ConflictError(
                f"the workspace refused the new state (HTTP {reply.status})",
                "Its serial may have been used there before. `statekit versions` shows them.",
            )

    def lock(self, info: LockInfo) -> Lock:
        """The service keeps no record but a reason, so that is where ours goes."""
        body = {"reason": info.to_json().decode()}
        reply = self.api.request("POST", self._path("actions/lock"), 403, 404, 409, body=body)
        if reply.status in (403, 404):
            raise too_low("lock the workspace", "lock and unlock it")
        if reply.status == 409:
            workspace = self._workspace()
            holder = self._holder(workspace) or LockInfo.parse(b"")
            if holder.id != info.id:  # Else a retry met its own first attempt.
                raise holder.refusal(_RUN_ADVICE if _is_locked_by_a_run(workspace) else None)
        return Lock(info.id)

    def lock_holder(self) -> LockInfo | None:
        return self._holder(self._workspace())

    def _holder(self, workspace: Record) -> LockInfo | None:
        if not workspace["attributes"].get("locked"):
            return None
        reason = str(workspace["attributes"].get("locked-reason") or "")
        found = replace(
            LockInfo.parse(reason.encode()), service_id=f"{self.api.organization}/{self.name}"
        )
        owner = _owner(workspace)
        who = f"the {owner.get('type', '').removesuffix('s')} {owner.get('id')}" if owner else ""
        if found.id:
            return found
        shortened = _RECORD_START.match(reason)
        return replace(found, id=shortened[1] if shortened else "", who=who, info=reason)

    def _is_held_as(self, workspace: Record, lock_id: str) -> bool:
        """Where the service does not give the reason back, any lock but a run's may be ours."""
        holder = self._holder(workspace)
        if holder is None or _is_locked_by_a_run(workspace):
            return False
        return holder.id == lock_id or not workspace["attributes"].get("locked-reason")

    def unlock(self, lock: Lock) -> None:
        """Anything with the same token could free the lock, so its holder is checked first."""
        if self._is_held_as(workspace := self._workspace(), lock.id) and not self._free("unlock"):
            self._require_freed(self._holder(workspace))

    def force_unlock(self, lock: Lock) -> bool:
        workspace = self._workspace()
        if (holder := self._holder(workspace)) is None:
            return False
        if lock.id == holder.service_id and _is_locked_by_a_run(workspace):
            raise holder.refusal(_RUN_ADVICE)
        if lock.id not in (holder.id, holder.service_id):
            if self._is_held_as(workspace, lock.id):
                raise LockedError(
                    "the workspace is locked, and the service does not say whether by that run",
                    f"Once nobody is using it, run `statekit unlock --id {holder.service_id}`.",
                )
            return False
        if not self._free("unlock") and (now := self.lock_holder()) and now == holder:
            self._free("force-unlock")  # It is another user's.
            self._require_freed(holder)
        return True

    def _require_freed(self, holder: LockInfo | None) -> None:
        if holder and self.lock_holder() == holder:
            raise StatekitError("the service refused to free the lock", "Try again later.")

    def _free(self, action: str) -> bool:
        """False if the workspace is not locked, or not by this token."""
        reply = self.api.request("POST", self._path(f"actions/{action}"), 403, 404, 409, body={})
        if reply.status in (403, 404):
            raise too_low("free that lock", "lock the workspace, or to administer it")
        return reply.status < 300

    def caveat_of_a_local_plan(self) -> Diagnostic | None:
        found = self._workspace()["attributes"]
        if found.get("execution-mode", "remote" if found.get("operations") else "local") == "local":
            return None
        return warning(
            "this workspace runs remotely, and the plan ran here, without its variables",
            "Give them with --tf-arg or TF_VAR_ variables, and use the same provider credentials.",
        )


def _may(workspace: Record, permission: str) -> bool:
    return bool(workspace["attributes"].get("permissions", {}).get(permission, True))


def _owner(workspace: Record) -> dict[str, str]:
    return dict(workspace.get("relationships", {}).get("locked-by", {}).get("data") or {})


def _is_locked_by_a_run(workspace: Record) -> bool:
    return _owner(workspace).get("type") == "runs"


class _Head(msgspec.Struct):
    serial: int = 0
    lineage: str | None = None


def _head(data: bytes) -> dict[str, Any]:
    """The service wants these two beside the bytes."""
    try:
        return msgspec.structs.asdict(msgspec.json.decode(data, type=_Head))
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return {}
