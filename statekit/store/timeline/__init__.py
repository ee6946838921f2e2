"""A state's past. Every command that looks back asks a `Timeline`."""

from collections.abc import Callable, Generator, Hashable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from statekit.backends.base import Backend, versions_of
from statekit.backends.versions import Download, newest_contents
from statekit.errors import Diagnostic, StatekitError
from statekit.files import read_bytes
from statekit.state.model import State
from statekit.store.blobs import DamagedSnapshotError
from statekit.store.events import Event, may_have_snapshot, read_events
from statekit.store.history import StateHistory
from statekit.store.records import RUN_RECORD_KINDS, InEffect, RecordKind, RunOutcome, StateSummary
from statekit.store.store import Store
from statekit.store.stored_state import StoredState, fingerprint
from statekit.store.timeline.recorded import RecordedContent, recorded_contents
from statekit.store.timeline.revisions import Merge, Revision
from statekit.store.timeline.serials import SerialSearch
from statekit.workers import Workers

MOST_READ = 30  # For a check that looks back. Of each kind: runs, backups and kept versions.


class Restorable(NamedTuple):
    recorded: RecordedContent
    content: StoredState
    damage: Diagnostic | None  # Of the store's file, or of the state when it was stored.


class StoredTimeline:
    """What the store alone knows of a state's past, which it does even if the backend is gone."""

    def __init__(self, history: StateHistory) -> None:
        self.history, self.store = history, history.store

    def count_runs(self) -> int:
        return sum(name.kind in RUN_RECORD_KINDS for name in self.history.names)

    def runs(self, limit: int | None = None) -> tuple[list[Event], InEffect]:
        """The newest runs and backups, newest first, and what shows which of them are undone."""
        names = self.history.names
        every = [name.transaction for name in names if name.kind in RUN_RECORD_KINDS]
        shown = set(every[-limit:] if limit else every)
        # Only a later record can undo a run, so those that are shown tell all that is needed.
        recent = StateHistory(self.store, [name for name in names if name.transaction in shown])
        return recent.events()[::-1], recent.latest.in_effect

    def snapshots(self) -> list[Event]:
        """The runs and backups whose snapshots are still there, oldest first."""
        events = read_events(self.store, self.history.names, may_have_snapshot)
        return [event for event in events if event.has_snapshot]

    def recent_snapshots(self, but: str | None = None) -> Iterator[bytes]:
        """What the newest runs and backups found and left, without the one with that hash."""
        seen = {but, None}
        for kind in (RecordKind.COMMIT, RecordKind.BACKUP):
            for each in recorded_contents(islice(self.history.newest_first([kind]), MOST_READ)):
                if each.summary.sha256 not in seen and not each.is_pruned:
                    seen.add(each.summary.sha256)
                    with suppress(StatekitError):  # `snapshots verify` reports a damaged one.
                        yield self.store.blobs.read(each.summary.sha256 or "")

    def restorable(
        self, backend: Backend, is_wanted: Callable[[Event], bool] = bool
    ) -> Iterator[Restorable]:
        """The contents in the store, newest first, each read as a restore reads it."""
        for each in recorded_contents(filter(is_wanted, self.history.newest_first())):
            if not (each.is_pruned or each.is_stand_in):
                try:
                    content = StoredState(backend, self.store.blobs.read(each.summary.sha256 or ""))
                    yield Restorable(each, content, content.damage)
                except DamagedSnapshotError as error:
                    yield Restorable(each, StoredState(backend, None), error.diagnostics[0])

    def found_gone(self) -> Event | None:
        """The backup that found no state or a stand-in, if nothing has seen the state since."""
        events = self.history.newest_first([RecordKind.BACKUP, RecordKind.COMMIT])
        newest = next((event for event in events if event.outcome != RunOutcome.UNWRITTEN), None)
        is_gone = newest and (newest.write.is_stand_in or not newest.result.sha256)
        return newest if is_gone else None

    def newest(self) -> RecordedContent | None:
        return next(recorded_contents(self.history.newest_first()), None)

    def is_stand_in(self, live: StateSummary) -> bool:
        """Whether that is the blank state which `terraform init` makes after one was lost."""
        contents = recorded_contents(self.history.newest_first()) if live.blank else ()
        last = next((each for each in contents if each.summary.content), None)
        if last is None or last.is_stand_in:
            return last is not None
        return not last.summary.blank and last.summary.lineage != live.lineage


class Timeline(StoredTimeline):
    """A state's past, from the store and the backend. Nothing is read until it is needed."""

    def __init__(self, backend: Backend, history: StateHistory) -> None:
        super().__init__(history)
        self.backend = backend
        self.notes: list[Diagnostic] = []  # On what `revisions` could not reach.

    @classmethod
    def of(cls, store: Store, backend: Backend) -> "Timeline":
        return cls(backend, StateHistory.of(store, backend.identity))

    def revisions(
        self, workers: Workers, needed: int | None = None, since: str = ""
    ) -> Generator[Revision, None, None]:
        """Every content, newest first. `needed` and `since` only limit the reading ahead."""
        merge = Merge(self.backend, self.store, self._recorded, workers, self.notes)
        return merge.revisions(needed, since)

    def versions(self, limit: int) -> Iterator[Download]:
        """The backend's part alone, newest first. Raises if it keeps none."""
        return newest_contents(versions_of(self.backend), limit)

    def at_serial(self, serial: int) -> bytes:
        """Raises unless exactly one content has had that serial."""
        return SerialSearch(self.store, self.backend, self._recorded, serial).read()

    def run_between(self, older: Revision | None, newer: Revision) -> Event | None:
        """The run that wrote the newer content, if it found the older one or no sound one."""
        backend = self.backend
        runs = self._runs.get(fingerprint(backend, newer.stored.summary), ()) if self._runs else ()
        found = fingerprint(backend, older.stored.summary) if older and runs else None
        for run in runs:
            if not run.write.before.content or fingerprint(backend, run.write.before) == found:
                return run
        return None

    def earlier_states(self, live: StoredState) -> Iterator[tuple[str, State]]:
        """The recent contents of the live state's lineage that can be read, each with what
        `restore --from` calls it. Those in the store come first."""
        for path, data in self._recent(live):
            stored = StoredState(self.backend, data)
            if (state := stored.sound_state) and state.lineage == live.state.lineage:
                # An edit by hand leaves the serial as it was, so then only an ID will do.
                same = self._recorded if state.serial == live.state.serial else ()
                snapshots = (each for each in same if not each.was_written)
                ids = (e.name for e in snapshots if e.summary.sha256 == stored.summary.sha256)
                yield path or next(ids, f"@{state.serial}"), state

    def highest_serial(self, live: StoredState) -> int:
        """A state that is missing or damaged cannot show it, so its versions are asked."""
        known = [live.summary.serial or 0, self.history.latest.highest_serial]
        if live.sound_state is None and self.backend.versions:
            with suppress(StatekitError):  # Listing them may be denied.
                for version in self.versions(MOST_READ):
                    known.append(StoredState(self.backend, version.data).summary.serial or 0)
        return max(known)

    def _recent(self, live: StoredState) -> Iterator[tuple[str | None, bytes | None]]:
        yield from ((None, data) for data in self.recent_snapshots(but=live.summary.sha256))
        with suppress(StatekitError):  # Reading them may be denied.
            if self.backend.is_local_file:  # Terraform keeps the content before its last write.
                path = f"{self.backend.location}.backup"
                yield path, read_bytes(Path(path), "state", 1024)
            elif self.backend.versions:
                yield from ((None, version.data) for version in self.versions(MOST_READ))

    @cached_property
    def _recorded(self) -> list[RecordedContent]:
        found = recorded_contents(reversed(self.history.events()))
        return [each for each in found if each.summary.size]

    @cached_property
    def _runs(self) -> dict[Hashable, list[Event]]:
        """By the fingerprint of what they wrote."""
        runs: dict[Hashable, list[Event]] = {}
        for each in (each for each in self._recorded if each.was_written):
            runs.setdefault(fingerprint(self.backend, each.summary), []).append(each.event)
        return runs
