"""Keeping a state's history from when statekit reached it by `state pull` and `state push`.

The store files records by a state's identity, which then came from its folder. A state that has
such records goes on using that identity, however it is named now.
"""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from statekit.backends.base import Backend
from statekit.errors import StatekitError, warning
from statekit.store.events import read_events
from statekit.store.records import RUN_RECORD_KINDS, Write
from statekit.store.store import Store


class _Named(msgspec.Struct):
    lineage: str = ""


class Adoption:
    def __init__(self, store: Store, open_folder: Callable[[Path, str], Backend]) -> None:
        self._store, self._open_folder = store, open_folder
        self._guard = threading.Lock()

    def in_folder(self, backend: Backend, former_identity: str) -> None:
        if not self._store.record_names(former_identity):
            return
        backend.former_identity = former_identity
        if self._store.record_names(backend.native_identity):
            backend.notice = warning(
                "this state has two histories: that of its folder, which is used, and one from "
                "runs that named it by its URL",
                "`apply --mark-applied` records a playbook that only the other one has.",
                backend.location,
            )

    def anywhere(self, backend: Backend) -> None:
        """For a state that was named by its URL, or by another folder than the one on record."""
        if backend.former_identity or self._store.record_names(backend.native_identity):
            return
        with self._guard:
            earlier = [
                w
                for w in self._newest_writes
                if w.state.identity.startswith(backend.kind.former_prefixes)
            ]
        for write in (w for w in earlier if w.state.reference["kind"] != "pullpush"):
            if write.state.location == backend.location and self._leads_to(write, backend):
                backend.former_identity = write.state.identity
                return
        pulled = [write for write in earlier if write.state.reference["kind"] == "pullpush"]
        lineage = _lineage_of(backend) if pulled else None
        for write in (write for write in pulled if lineage and write.result.lineage == lineage):
            if self._leads_to(write, backend):
                backend.former_identity, backend.notice = write.state.identity, None
                return
            backend.notice = warning(
                f"the store may have this state's history under {write.state.location}, and that "
                "folder does not lead here",
                "If it is this state, record its playbooks with `apply --mark-applied`, or they "
                "will run again.",
                backend.location,
            )

    @cached_property
    def _newest_writes(self) -> list[Write]:
        """One for each state in the store."""
        names = self._store.record_names()
        newest = set({name.state: name for name in names if name.kind in RUN_RECORD_KINDS}.values())
        return [event.write for event in read_events(self._store, names, newest.__contains__)]

    def _leads_to(self, write: Write, backend: Backend) -> bool:
        ref = write.state
        with suppress(StatekitError):
            if ref.reference["kind"] != "pullpush":
                return backend.kind.reopen(ref.reference).native_identity == backend.native_identity
            if ref.folder and os.path.isdir(ref.folder):
                found = self._open_folder(Path(ref.folder), ref.workspace)
                return found.native_identity == backend.native_identity
        return False


def _lineage_of(backend: Backend) -> str | None:
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(backend.read() or b"", type=_Named).lineage
    return None
