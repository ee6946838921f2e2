"""Deleting snapshots. What a state's history or an unfinished run needs is never taken."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from statekit.backends.lock import now
from statekit.backends.storage import FullError
from statekit.errors import StatekitError
from statekit.store.blobs import BlobName, DamagedSnapshotError
from statekit.store.events import Event, EventReader, may_have_snapshot
from statekit.store.process import Process
from statekit.store.records import RUN_RECORD_KINDS, BlobList, RecordKind, RecordName, RunOutcome
from statekit.store.store import (
    PRUNE_LEASE_SECONDS,
    Store,
    age_in_seconds,
    new_transaction_id,
)
from statekit.store.timeline.recorded import recorded_contents
from statekit.workers import Workers


@dataclass(frozen=True)
class Policy:
    """A snapshot stays if any one rule keeps it."""

    keep_last: int | None = None
    keep_within: float | None = None  # Seconds.
    keep_tags: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.keep_last is None and self.keep_within is None and not self.keep_tags:
            raise StatekitError(
                "prune needs a rule for what to keep",
                "Give --keep-last, --keep-within or --keep-tag.",
            )

    def keeps(self, event: Event) -> bool:
        is_recent = self.keep_within and age_in_seconds(event.record.time) <= self.keep_within
        is_tagged = any(tag in self.keep_tags for tag in event.record.tags)
        return bool(is_recent or is_tagged or event.outcome == RunOutcome.UNFINISHED)


class Pruner:
    """Reads the whole store first, so that a damaged record stops it before anything is deleted."""

    def __init__(self, store: Store, workers: Workers) -> None:
        self.store, self.workers, self._reader = store, workers, EventReader(store)
        store.storing.all()
        self.names = store.record_names()
        self.events = self._reader.read(self.names, may_have_snapshot)

    def expired(self, policy: Policy, events: Iterable[Event]) -> list[Event]:
        by_state: defaultdict[str, list[Event]] = defaultdict(list)
        for event in events:
            if event.has_snapshot or (event.is_pruned and not event.is_result_pruned):
                by_state[event.name.state].append(event)

        def of_state(snapshots: list[Event]) -> list[Event]:
            older = snapshots[: -max(policy.keep_last or 0, 1)]
            expired = [event for event in older if not policy.keeps(event)]
            spared = (
                [*self._newest_sound(snapshots), *self._to_restore(snapshots)] if expired else ()
            )
            return [event for event in expired if event not in spared]

        found = self.workers.map(of_state, list(by_state.values()), "Checking snapshots")
        return [event for expired in found for event in expired]

    def _newest_sound(self, snapshots: list[Event]) -> list[Event]:
        """The newest that was a valid state, and any newer that may be one, being encrypted."""
        spared: list[Event] = []
        for event in reversed(snapshots):
            summary = event.write.before
            is_there = not (event.is_pruned or event.write.is_stand_in)
            if is_there and (summary.content or (summary.serial is not None and not spared)):
                with suppress(DamagedSnapshotError):
                    self.store.blobs.check(summary.sha256 or "")
                    spared.append(event)
                    if summary.content:
                        break
        return spared

    def _to_restore(self, snapshots: list[Event]) -> list[Event]:
        """The one that a restore would take, which may be what a run left."""
        for each in recorded_contents(reversed(snapshots)):
            with suppress(DamagedSnapshotError):
                if each.summary.content and not (each.is_pruned or each.is_stand_in):
                    self.store.blobs.check(each.summary.sha256 or "")
                    return [each.event]
        return []

    def delete(self, events: Sequence[Event]) -> None:
        """Even on a full disk, where the notes that must come first find no room."""
        while True:
            try:
                self._note_as_deleted(events)
                self.delete_blobs(self.store.blobs.names())
            except FullError:
                needed = self._needed_blobs(but={event.name for event in events})
                spare = [name for name in self.store.blobs.names() if name.digest not in needed]
                if not spare:
                    raise
                self.store.blobs.delete(spare[0])  # No run can be storing it, for want of room.
            else:
                return

    def _note_as_deleted(self, events: Sequence[Event]) -> None:
        newest = {name.state: name for name in self.names if name.kind in RUN_RECORD_KINDS}
        noted = set(self.store.record_names())
        for event in events:
            if event.name != newest[event.name.state] and _is_only_a_snapshot(event):
                self.store.delete_record(event.name)
            elif event.name._replace(kind=RecordKind.PRUNED) not in noted:
                self.store.annotate([event.name], RecordKind.PRUNED)

    def delete_blobs(self, names: Iterable[BlobName]) -> None:
        """Those of them that no record needs."""
        store, needed = self.store, self._needed_blobs()
        unused = [name for name in names if name.digest not in needed]
        if not unused:
            return
        marker, digests = new_transaction_id(), [name.digest for name in unused]
        deadline = time.monotonic() + PRUNE_LEASE_SECONDS / 2
        store.pruning.put(marker, BlobList(process=Process.current(), time=now(), blobs=digests))
        try:
            needed = self._needed_blobs()  # A run may have begun before it could see the marker.
            for name in unused:
                if name.digest not in needed and time.monotonic() < deadline:
                    store.blobs.delete(name)
        finally:
            with suppress(StatekitError):
                store.pruning.delete(marker)

    def _needed_blobs(self, but: Collection[RecordName] = ()) -> set[str | None]:
        # In this order, since a run files its record before it drops its marker.
        needed: set[str | None] = {
            digest
            for marker in self.store.storing.all()
            if marker.process.is_alive() is not False
            for digest in marker.blobs
        }
        for event in self._reader.read(self.store.record_names(), may_have_snapshot):
            if event.outcome == RunOutcome.UNFINISHED:
                sides = (side for w in event.record.writes for side in (w.before, w.result))
                needed |= {side.sha256 for side in sides}
            elif event.name not in but:
                needed |= set() if event.is_pruned else {event.write.before.sha256}
                needed |= set() if event.is_result_pruned else {event.result.sha256}
        return needed


def _is_only_a_snapshot(event: Event) -> bool:
    """Other records stay, since the state's history leads to them."""
    checkpoints = event.record.history.checkpoints if event.record.history else ()
    is_checkpoint = any(each.transaction == event.name.transaction for each in checkpoints[-1:])
    return event.name.kind == RecordKind.BACKUP and not is_checkpoint
