"""Which states a rollback concerns, what each goes back to, and which must go back together."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from statekit.backends.readonly import Earlier
from statekit.errors import StatekitError, located, plural, warning
from statekit.locate.locator import SNAPSHOT, Locator
from statekit.locate.targets import Target, connected
from statekit.services import Notes
from statekit.state import codec
from statekit.store.events import (
    NO_HISTORY,
    Event,
    events_of_run,
    find_snapshot,
    read_events,
    refuse_unfinished,
)
from statekit.store.history import StateHistory
from statekit.store.records import RecordKind, RecordName, RunOutcome, names_by_state, state_key
from statekit.store.store import Store
from statekit.store.stored_state import StoredState
from statekit.store.timeline import StoredTimeline
from statekit.store.timeline.recorded import RecordedContent
from statekit.workers import Workers


class RestorePoint(Struct, frozen=True):
    target: Target
    snapshot: Event | None = None
    undoes: tuple[Event, ...] = ()  # Oldest first: the writes to take back, if runs are undone.
    earlier: Earlier | None = None  # In place of a snapshot: a kept version, or a serial.
    undoes_elsewhere: Event | None = None  # The run to undo, if it wrote another state than this.
    older: RecordedContent | None = None  # In place of a backup's damaged snapshot or stand-in.
    failure: StatekitError | None = None  # Why that could not be told. Planning reports it.


Points = list[RestorePoint]  # Of the states that go back together.


def content_of(store: Store, point: RestorePoint) -> StoredState:
    backend, event = point.target.backend, point.snapshot
    if point.failure:
        raise point.failure
    if point.older:
        return StoredState(backend, store.blobs.read(point.older.summary.sha256 or ""))
    if point.earlier:
        return StoredState(backend, point.earlier.read())
    assert event is not None
    if event.is_pruned:
        raise StatekitError(
            f"the snapshot of run {event.record.run} was deleted",
            f"`statekit revert {event.record.run}` or `statekit log` may still help.",
        )
    before, after = event.write.before, event.write.after
    if before.size or after is None:
        return StoredState(backend, store.blobs.read(before.sha256 or ""))
    created = StoredState(backend, store.blobs.read(after.sha256 or "")).state
    return StoredState(backend, codec.dump(codec.new_state(created, created.lineage)))


def _with_a_good_copy(
    store: Store, by_state: Mapping[str, list[RecordName]], point: RestorePoint
) -> RestorePoint:
    event = point.snapshot
    if event is None or event.is_pruned:
        return point
    names = by_state[event.name.state]
    until_then = StateHistory(store, [name for name in names if name.stamp <= event.name.stamp])
    found = StoredTimeline(until_then).restorable(point.target.backend)
    try:
        good = next((each.recorded for each in found if not each.damage), None)
    except StatekitError as error:
        return replace(point, failure=error)
    return replace(point, older=good) if good and good.event.name != event.name else point


class PointFinder:
    def __init__(
        self, locator: Locator, workers: Workers, targets: list[Target] | None, notes: Notes
    ) -> None:
        self.locator, self.store, self.workers, self.notes = locator, locator.store, workers, notes
        self.named = {state_key(t.identity): t for t in targets or ()}
        self.is_narrowed = targets is not None
        self.names = self.store.record_names()

    def find(self, identifier: str | None, tag: str | None) -> list[Points]:
        if identifier is not None:
            identifier = identifier.removeprefix(SNAPSHOT)
            if snapshot := find_snapshot(self.store, self.names, identifier):
                return self._group([snapshot], is_undo=False)
        if identifier == "":
            raise StatekitError("the ID is empty", "Check for a variable that is not set.")
        if tag is not None:
            events = self._tagged(tag)
        else:
            events = events_of_run(self.store, self.names, identifier or self._last_run())
        written = [event for event in events if event.outcome == RunOutcome.WRITTEN]
        stored = [
            event
            for event in events
            if event.outcome in (RunOutcome.STORED, RunOutcome.ABANDONED) and event.result.sha256
        ]
        if not written and not stored:
            raise StatekitError("that run wrote nothing", "`statekit history` shows what did.")
        groups = self._group(written or stored, is_undo=bool(written))
        is_backup = not written and stored[0].outcome == RunOutcome.STORED
        return self._with_good_copies(groups) if is_backup else groups

    def _with_good_copies(self, groups: list[Points]) -> list[Points]:
        """Only for a backup that is named by its run or its tag. A snapshot's ID means that one."""
        check = partial(_with_a_good_copy, self.store, names_by_state(self.names))
        return self.workers.map(lambda group: [*map(check, group)], groups, "Checking")

    def _tagged(self, tag: str) -> list[Event]:
        commits = read_events(self.store, self.names, lambda name: name.kind == RecordKind.COMMIT)
        found = [e for e in commits if tag in e.record.tags and e.outcome != RunOutcome.UNWRITTEN]
        refuse_unfinished(event.name for event in found if event.outcome == RunOutcome.UNFINISHED)
        if not found:
            backups = read_events(
                self.store, self.names, lambda name: name.kind == RecordKind.BACKUP
            )
            found = [event for event in backups if tag in event.record.tags and event.has_snapshot]
        if not found:
            raise StatekitError(f"no run or backup has the tag {tag}", "Check the tag and --store.")
        return found

    def _last_run(self) -> str:
        by_state = names_by_state(name for name in self.names if name.state in self.named)
        mine = [name for names in by_state.values() for name in names]
        refuse_unfinished(mine)

        def last_edit(names: list[RecordName]) -> list[RecordName]:
            run = StateHistory(self.store, names).latest.last_edit
            return [name for name in names if name.run == run and name.kind == RecordKind.WRITTEN]

        found = self.workers.map(last_edit, list(by_state.values()), "Reading the history")
        if edits := [name for names in found for name in names]:
            return max(edits, key=lambda name: name.stamp).run
        for target in self.named.values():
            with located(target.backend.location):
                target.backend.reference()  # A location that is broken says so.
        pruned = {name.transaction for name in mine if name.kind == RecordKind.PRUNED}
        backups = [
            name
            for name in mine
            if name.kind == RecordKind.BACKUP and name.transaction not in pruned
        ]
        newest = max(backups, key=lambda name: name.stamp, default=None)
        raise StatekitError(
            f"the store {self.store.location} has no run that wrote this state",
            f"To restore the latest backup, run `statekit rollback {newest.run}`."
            if newest
            else NO_HISTORY,
        )

    def _group(self, events: list[Event], *, is_undo: bool) -> list[Points]:
        """The states of one transaction go back together."""
        everything = {event.name.state for event in events}
        if self.is_narrowed and everything.isdisjoint(self.named):
            if len(everything) > 1 or len(self.named) != 1:
                raise StatekitError(
                    "none of the named states belongs to that run",
                    "Leave out --state, or restore one snapshot to one state.",
                )
            (target,) = self.named.values()
            elsewhere = events[-1] if is_undo else None
            return [[RestorePoint(target, events[0], undoes_elsewhere=elsewhere)]]
        shared = {event.name.transaction for event in events if len(event.record.writes) > 1}
        if not is_undo and shared:
            alone = [event for event in events if event.name.transaction not in shared]
            together = read_events(self.store, self.names, lambda name: name.transaction in shared)
            events = sorted([*alone, *together], key=lambda event: event.name.stamp)
        by_state: defaultdict[str, list[Event]] = defaultdict(list)
        for event in events:
            by_state[event.name.state].append(event)
        roots = connected([state_key(w.state.identity) for w in e.record.writes] for e in events)
        wanted = {roots[key] for key in by_state if key in self.named or not self.is_narrowed}
        groups: defaultdict[str, Points] = defaultdict(list)
        for key, found in sorted(by_state.items(), key=lambda item: _undo_order(item[1][-1])):
            if roots[key] in wanted:
                state = found[-1].write.state
                target = self.named.get(key) or Target(self.locator.reopen(state))
                snapshot, undoes = (found[0], tuple(found)) if is_undo else (found[-1], ())
                groups[roots[key]].append(RestorePoint(target, snapshot, undoes))
        if left := len(by_state) - sum(map(len, groups.values())):
            hint = f"`statekit rollback {events[0].record.run}` with no --state restores them all."
            self.notes.append(warning(f"the run has {plural(left, 'other state')}", hint))
        return list(groups.values())


def _undo_order(event: Event) -> tuple[int, str]:
    return -event.record.writes.index(event.write), event.write.state.location
