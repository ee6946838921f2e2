"""One history for a state that is reached both natively and by `state pull` and `state push`.

The store files records by a state's identity, and that of a pulled state comes from its folder. A
state goes on using the identity that its history began under, however it is reached now. That
identity is searched for until the state gets its next record, and is then stored as its alias.
"""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from statekit.backends.base import Backend
from statekit.errors import StatekitError, warning
from statekit.store.events import read_events
from statekit.store.records import (
    RUN_RECORD_KINDS,
    Alias,
    RecordKind,
    RecordName,
    StateRef,
    Write,
    names_by_state,
)
from statekit.store.store import Store
from statekit.workers import Workers


class _Named(msgspec.Struct):
    lineage: str = ""


def was_pulled(ref: StateRef) -> bool:
    return bool(ref.reference["kind"] == "pullpush")


def is_native_record_of(ref: StateRef, backend: Backend) -> bool:
    with suppress(StatekitError):
        is_its_kind = ref.reference["kind"] == backend.reference()["kind"]
        found = backend.kind.reopen(ref.reference) if is_its_kind else None
        return found is not None and found.native_identity == backend.native_identity
    return False


class Aliases:
    def __init__(self, store: Store, open_folder: Callable[[Path, str], Backend]) -> None:
        self._store, self._open_folder = store, open_folder
        self._guard = threading.Lock()
        self._histories: dict[str, list[Write]] = {}
        self._stored: dict[str, str | None] = {}  # The aliases that were read, by native identity.
        self._unsure: set[str] = set()  # States that were searched for with no lineage to go by.

    def record(self, backend: Backend) -> None:
        """For a state that gets a record. Two histories stay apart, and keep their warning."""
        if not backend.kind.former_prefixes or backend.other_identities:
            return
        if backend.former_identity or backend.native_identity not in self._unsure:
            with suppress(StatekitError):  # Without it, the search is only made again.
                if self._alias_of(backend) != backend.identity:
                    self._store.aliases.put(backend.native_identity, Alias(backend.identity))

    def _alias_of(self, backend: Backend) -> str | None:
        if (native := backend.native_identity) not in self._stored:
            alias = self._store.aliases.get(native)
            self._stored[native] = alias.identity if alias else None
        return self._stored[native]

    def by_the_fallback(self, pulled: Backend, native: Backend | None) -> None:
        """A folder may fall back to pull and push after native runs."""
        with suppress(StatekitError):  # The binary may reach what statekit cannot name.
            identity = native and native.native_identity
            if identity and self._has_runs(identity) and not self._has_runs(pulled.identity):
                pulled.former_identity = identity

    def in_folder(self, backend: Backend, former_identity: str) -> None:
        """The folder may have been initialised for another state since, so that is checked."""
        names = self._store.record_names(former_identity)
        if not names:
            return
        if self._alias_of(backend) != former_identity:
            writes, lineage = self._writes(names), _lineage_of(backend)
            is_taken = not all(was_pulled(write.state) for write in writes)
            if not (
                any(is_native_record_of(write.state, backend) for write in writes)
                or any(lineage == write.result.lineage for write in writes if lineage)
                or not (lineage or is_taken)
            ):
                return
        backend.former_identity = former_identity
        if self._has_runs(backend.native_identity):
            backend.other_identities = (backend.native_identity,)
            backend.notice = warning(
                "this state has two histories: that of its folder, which is used, and one from "
                "runs that named it by its URL",
                "`apply --mark-applied` records a playbook that only the other one has.",
                backend.location,
            )

    def anywhere(self, backend: Backend) -> None:
        """For a state that was named by its URL, or by another folder than the one on record."""
        if backend.former_identity or self._has_runs(backend.native_identity):
            return
        if alias := self._alias_of(backend):
            backend.former_identity = None if alias == backend.native_identity else alias
        else:
            self._search(backend)

    def _search(self, backend: Backend) -> None:
        prefixes = backend.kind.former_prefixes
        with self._guard:
            newest = [w for w in self._newest_of_each if w.state.identity.startswith(prefixes)]
        if not newest:
            return
        with self._guard:
            writes = [write for each in newest for write in self._history(each.state.identity)]
        if self._adopt_native(backend, writes):
            return
        if (lineage := _lineage_of(backend)) is None:
            self._unsure.add(backend.native_identity)
        alike = (w.state for w in writes if lineage in (None, w.result.lineage))
        for ref in {ref.identity: ref for ref in alike if was_pulled(ref)}.values():
            if self._folder_gives(ref, backend):
                backend.former_identity, backend.notice = ref.identity, None
                backend.other_identities = ()
                return
            if lineage:
                backend.other_identities += (ref.identity,)
                backend.notice = warning(
                    f"the store may have this state's history under {ref.location}, and that "
                    "folder does not lead here",
                    "If it is this state, record its playbooks with `apply --mark-applied`.",
                    backend.location,
                )

    def _adopt_native(self, backend: Backend, writes: Iterable[Write]) -> bool:
        for ref in (write.state for write in writes if write.state.location == backend.location):
            if is_native_record_of(ref, backend):
                backend.former_identity = ref.identity
                return True
        return False

    def _has_runs(self, identity: str) -> bool:
        """A backup does not count, since it puts no playbook into effect."""
        kinds = RecordKind.COMMIT, RecordKind.MARK
        return any(name.kind in kinds for name in self._store.record_names(identity))

    def _writes(self, names: list[RecordName]) -> list[Write]:
        return [event.write for event in read_events(self._store, names)]

    def _newest(self, names: list[RecordName]) -> list[Write]:
        """One for each state."""
        newest = set({name.state: name for name in names if name.kind in RUN_RECORD_KINDS}.values())
        return [event.write for event in read_events(self._store, names, newest.__contains__)]

    @cached_property
    def _newest_of_each(self) -> list[Write]:
        by_state = names_by_state(self._store.record_names())

        def newest(names: list[RecordName]) -> list[Write]:
            with suppress(StatekitError):  # A damaged record must not stop another state's run.
                return self._newest(names)
            return []

        found = Workers().map(newest, [*by_state.values()], "Reading")
        return [write for writes in found for write in writes]

    def _history(self, identity: str) -> list[Write]:
        if identity not in self._histories:
            self._histories[identity] = []
            with suppress(StatekitError):
                self._histories[identity] = self._writes(self._store.record_names(identity))
        return self._histories[identity]

    def _folder_gives(self, ref: StateRef, backend: Backend) -> bool:
        with suppress(StatekitError):
            if ref.folder and os.path.isdir(ref.folder):
                found = self._open_folder(Path(ref.folder), ref.workspace)
                is_the_same = found.native_identity == backend.native_identity
                return is_the_same and found.former_identity == ref.identity
        return False


def _lineage_of(backend: Backend) -> str | None:
    """None for a state that is missing or damaged."""
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(backend.read() or b"", type=_Named).lineage or None
    return None
