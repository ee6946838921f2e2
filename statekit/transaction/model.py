"""What a command wants done to a state, computed before anything is written."""

import os
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import IO

import zstandard

from statekit.address.model import InstanceAddress
from statekit.backends.base import Backend
from statekit.errors import Diagnostic
from statekit.locate.targets import Target
from statekit.results import StateResult
from statekit.state.encryption import Seal
from statekit.state.identity import Identity, Tracked
from statekit.state.model import State
from statekit.store.records import Applied, AppliedInRun, InEffect, StateSummary
from statekit.transaction.stored_state import CurrentState, StoredState


@dataclass(frozen=True)
class Intent:
    """The objects that a command means to forget, add or rewrite. All others must be conserved."""

    forgets: Collection[InstanceAddress] = ()  # In the old content.
    adds: Collection[InstanceAddress] = ()  # In the new content.
    # One object under two identities: the state and the address that it had, and its address now.
    rewrites: Collection[tuple[str, InstanceAddress, InstanceAddress]] = ()


@dataclass(frozen=True)
class Restored:
    """The earlier content, or the other state's content, that a write puts in place."""

    summary: StateSummary
    in_effect: InEffect
    copied_from: str | None = None  # The identity of the other state.
    partners: Collection[str] = ()  # The states that its objects may have moved to since.
    # The objects that the undone runs brought into their states, and which may therefore go.
    brought_in: Callable[[], Counter[Identity]] = Counter


@dataclass
class PlannedWrite:
    backend: Backend
    result: StateResult
    before: StateSummary
    after: StateSummary | None = None  # None leaves the state alone.
    fetch: Callable[[], bytes] = bytes
    new: StoredState | None = None  # What would be written, until its objects have been counted.
    intent: Intent = Intent()
    objections: list[Diagnostic] = field(default_factory=list)  # Only --force overrules these.
    playbooks: list[Applied] = field(default_factory=list)
    doubtful: list[AppliedInRun] = field(default_factory=list)  # Playbooks to mark as in doubt.
    restored: Restored | None = None
    reverted: str | None = None
    applied_in: str | None = None  # The run that already did to this state all that is asked.
    # The conservation check finds these two.
    partners: set[str] = field(default_factory=set)
    brings_back: list[Tracked] = field(default_factory=list)

    @property
    def is_mark(self) -> bool:
        """It changes what is recorded as applied, and leaves the state alone."""
        return not self.after and bool(self.playbooks or self.doubtful)

    @classmethod
    def unchanged(cls, live: StoredState) -> "PlannedWrite":
        result = StateResult(live.backend.location, "unchanged", serial=live.summary.serial)
        return cls(live.backend, result, live.summary)

    def write(
        self, plain: bytes, serial: int, lineage: str, seal: Seal | None, state: State | None = None
    ) -> None:
        """`state` is what `plain` loads as, if that is known."""
        data = seal.close(plain, serial, lineage) if seal else plain
        self.new = StoredState(self.backend, data, state)
        self.after, self.fetch = self.new.summary, lambda: data
        self.result.status, self.result.serial = "changed", serial


@dataclass
class Transaction:
    """One transaction: a state, or a group that exchanges objects."""

    targets: list[Target]
    compute: Callable[[list[CurrentState]], list[PlannedWrite]]
    may_be_missing: set[str] = field(default_factory=set)  # By identity.
    overwrites: bool = False  # It does not build on the content, so a stale digest is no bar.
    hint_if_missing: str | None = None
    is_forced: bool = False

    @property
    def backends(self) -> list[Backend]:
        return [target.backend for target in self.targets]


class Spool:
    """Holds a fleet's new states between planning and writing, so that memory does not.

    The file has no name, so it is gone however the process ends."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._guard = threading.Lock()

    def hold(self, data: bytes) -> Callable[[], bytes]:
        packed = zstandard.compress(data)
        with self._guard:
            self._file = file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 (see close)
            offset, size = file.tell(), file.write(packed)
            file.flush()
        return lambda: zstandard.decompress(os.pread(file.fileno(), size, offset))

    def close(self) -> None:
        if self._file:
            self._file.close()
