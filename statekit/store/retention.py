"""Deleting snapshots. What a state's history or an unfinished run needs is never taken."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from statekit.backends.lock import now
from statekit.errors import StatekitError
from statekit.store.events import Event, EventReader, may_have_snapshot
from statekit.store.process import Process
from statekit.store.records import RUN_RECORD_KINDS, BlobList, RecordKind, RunOutcome
from statekit.store.store import (
    PRUNE_LEASE_SECONDS,
    DamagedSnapshotError,
    Store,
    age_in_seconds,
    new_transaction_id,
)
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
            if event.has_snapshot:
                by_state[event.name.state].append(event)

        def of_state(snapshots: list[Event]) -> list[Event]:
            older = snapshots[: -max(policy.keep_last or 0, 1)]
            expired = [event for event in older if not policy.keeps(event)]
            spared = self._newest_sound(snapshots) if expired else ()
            return [event for event in expired if event not in spared]

        found = self.workers.map(of_state, list(by_state.values()), "Checking snapshots")
        return [event for expired in found for event in expired]

    def _newest_sound(self, snapshots: list[Event]) -> list[Event]:
        """The newest that was a valid state, and any newer that may be one, being encrypted."""
        spared: list[Event] = []
        for event in reversed(snapshots):
            summary = event.write.before
            if summary.content or (summary.serial is not None and not spared):
                with suppress(DamagedSnapshotError):
                    self.store.check_blob(summary.sha256 or "")
                    spared.append(event)
                    if summary.content:
                        break
        return spared

    def delete(self, events: Sequence[Event]) -> None:
        newest = {name.state: name for name in self.names if name.kind in RUN_RECORD_KINDS}
        for event in events:
            if event.name != newest[event.name.state] and _is_only_a_snapshot(event):
                self.store.delete_record(event.name)
            else:
                self.store.annotate([event.name], RecordKind.PRUNED)
        self._delete_unused_blobs()

    def _delete_unused_blobs(self) -> None:
        store = self.store
        unused = sorted(store.blob_digests() - self._needed_blobs())
        if not unused:
            return
        marker = new_transaction_id()
        deadline = time.monotonic() + PRUNE_LEASE_SECONDS / 2
        store.pruning.put(marker, BlobList(process=Process.current(), time=now(), blobs=unused))
        try:
            needed = self._needed_blobs()  # A run may have begun before it could see the marker.
            for digest in unused:
                if digest not in needed and time.monotonic() < deadline:
                    store.delete_blob(digest)
        finally:
            with suppress(StatekitError):
                store.pruning.delete(marker)

    def _needed_blobs(self) -> set[str | None]:
        # In this order, since a run files its record before it drops its marker.
        needed: set[str | None] = {
            digest
            for marker in self.store.storing.all()
            if marker.process.is_alive() is not False
            for digest in marker.blobs
        }
        for event in self._reader.read(self.store.record_names(), may_have_snapshot):
            writes = (
                event.record.writes if event.outcome == RunOutcome.UNFINISHED else [event.write]
            )
            for write in writes if not event.is_pruned else ():
                needed |= {write.before.sha256, write.after.sha256 if write.after else None}
        return needed


def _is_only_a_snapshot(event: Event) -> bool:
    """Other records stay, since the state's history leads to them."""
    checkpoints = event.record.history.checkpoints if event.record.history else ()
    is_checkpoint = any(each.transaction == event.name.transaction for each in checkpoints[-1:])
    return event.name.kind == RecordKind.BACKUP and not is_checkpoint
