"""A workspace's state. statekit never creates a workspace, and never starts a run."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from statekit.backends.base import (
    ConflictError,
    DeniedError,
    ServiceBackend,
    lock_was_broken,
    written_without_the_lock,
)
from statekit.backends.hcp import OPTIONS, HcpKind, options_of
from statekit.backends.hcp.api import Api, Record, related, too_low
from statekit.backends.hcp.payload import attributes_of, head_of
from statekit.backends.hcp.versions import HcpVersions, cannot_read
from statekit.backends.kind import BackendConfig, Settings
from statekit.backends.lock import Lock, LockInfo
from statekit.backends.old_copies import OldCopy
from statekit.errors import Diagnostic, LockedError, StatekitError, warning

_RECORD_START = re.compile(r'\{"ID":"([\w-]+)"')
_RUN_ADVICE = (
    "Wait for that run, or pass --lock-timeout 5m. Discarding or cancelling it frees the lock."
)


class HcpBackend(ServiceBackend):
    kind = HcpKind()
    versions: HcpVersions

    def __init__(self, given: Settings) -> None:
        self.given, self.api, self.name = given, Api(given), str(given["name"])
        self.location = f"hcp://{self.api.host}/{self.api.organization}/{self.name}"
        self.workspace = self.name
        self.versions = HcpVersions(self.api, self.name)
        self._id: str | None = None
        # The version last read, and its lineage.
        self._seen: tuple[str | None, str | None] = None, None
        self._written: str | None = None
        self._is_lock_borrowed = False

    @property
    def native_identity(self) -> str:
        return f"hcp:{self.api.host}/{self.api.organization}/{self.name}".lower()

    def reference(self) -> dict[str, Any]:
        return {"kind": "remote", "options": OPTIONS.to_store(self.given)}

    def old_copies(self) -> Iterator[OldCopy]:
        return self.versions.old_copies()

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
        self._seen = record["id"] if record else None, head_of(data).lineage
        return data or None

    def last_write(self) -> datetime | None:
        newest = next(self.versions.newest_first(), None)
        return datetime.fromisoformat(newest.time) if newest and newest.time else None

    def holds(self, data: bytes) -> bool:
        if self._written is None:
            return super().holds(data)
        reply = self.api.request("GET", f"state-versions/{self._written}")
        return self.versions.download(self.api.record(reply)) == data

    def write(self, data: bytes, lock: Lock | None) -> None:
        """The state goes in the same request, since a separate upload could be left pending."""
        workspace, (seen, lineage) = self._workspace(), self._seen
        if lock is None or not self._is_held_as(workspace, lock.id):
            raise lock_was_broken()
        if (self._latest(workspace) or {}).get("id") != seen:
            raise written_without_the_lock()
        attributes = attributes_of(data, lineage)
        body = {"data": {"type": "state-versions", "attributes": attributes}}
        reply = self.api.request(
            "POST", self._path("state-versions"), 403, 404, 409, 412, 422, body=body
        )
        self._written = self.api.record(reply)["id"] if reply.status < 300 else None
        if reply.status in (403, 404):
            raise too_low("write the state", "write state versions")
        if reply.status >= 400 and self.read() != data:  # Else a retry met its own first attempt.
            if reply.status == 409 and self._is_lock_borrowed:
                raise _frozen_by_another(workspace)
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

    def borrow_lock(self, reference: dict[str, Any]) -> None:
        self._is_lock_borrowed = True
        if (owner := _owner(workspace := self._workspace())) and self.api.is_another(owner):
            raise _frozen_by_another(workspace)

    def lock_holder(self) -> LockInfo | None:
        return self._holder(self._workspace())

    def _holder(self, workspace: Record) -> LockInfo | None:
        if not workspace["attributes"].get("locked"):
            return None
        reason = str(workspace["attributes"].get("locked-reason") or "")
        found = replace(
            LockInfo.parse(reason.encode()), service_id=f"{self.api.organization}/{self.name}"
        )
        if found.id:
            return found
        shortened = _RECORD_START.match(reason)
        lock_id = shortened[1] if shortened else ""
        return replace(found, id=lock_id, who=_who(workspace), info=reason)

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
        is_freed = False
        if lock.id == holder.service_id:
            with suppress(StatekitError):  # After a failed upload, no wait would be long enough.
                is_freed = self._free("unlock", is_patient=False)
        else:
            is_freed = self._free("unlock")
        if not is_freed and self.lock_holder() == holder:
            self._free("force-unlock")  # It is another user's, or a version is pending.
            self._require_freed(holder)
        return True

    def _require_freed(self, holder: LockInfo | None) -> None:
        if holder and self.lock_holder() == holder:
            raise StatekitError("the service refused to free the lock", "Try again later.")

    def _free(self, action: str, *, is_patient: bool = True) -> bool:
        """False if the workspace is not locked, or not by this token."""
        # An unlock gets 503 for as long as the newest version is still being processed.
        path, waits_on = self._path(f"actions/{action}"), (429, 503) if is_patient else (429,)
        reply = self.api.request("POST", path, 403, 404, 409, body={}, waits_on=waits_on)
        if reply.status in (403, 404):
            raise too_low("free that lock", "lock the workspace, or to administer it")
        return reply.status < 300

    def workspace_in(self, config: BackendConfig) -> str | None:
        """A `cloud` block uses the service's own names, and the `remote` backend does not."""
        if config.type != "remote":
            return None
        options = options_of(config)
        return "default" if "name" in options else self.name.removeprefix(options.get("prefix", ""))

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
    return related(workspace, "locked-by")


def _who(workspace: Record) -> str:
    owner = _owner(workspace)
    return f"the {owner.get('type', '').removesuffix('s')} {owner.get('id')}" if owner else ""


def _frozen_by_another(workspace: Record) -> ConflictError:
    return ConflictError(
        f"the freeze's lock belongs to {_who(workspace) or 'another user'}, and the service lets "
        "only a lock's holder write",
        "Use the token that set the freeze. Or have it ended with `statekit unfreeze`, and freeze "
        "the state with your own token.",
    )


def _is_locked_by_a_run(workspace: Record) -> bool:
    return _owner(workspace).get("type") == "runs"
