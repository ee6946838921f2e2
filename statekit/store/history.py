"""One state's history: which playbooks and runs are in effect, and which states are its partners.

Each record carries the whole answer, so usually only the newest is read. One that lacks it, or that
overlapped with another, is replayed on the record before it.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import astuple, replace

from statekit.store import effects
from statekit.store.blobs import DamagedSnapshotError
from statekit.store.events import Event, EventReader, outcome_of
from statekit.store.records import (
    RUN_RECORD_KINDS,
    Checkpoint,
    History,
    InEffect,
    RecordKind,
    RecordName,
    RunOutcome,
    RunRecord,
    StateSummary,
    Version,
    Write,
)
from statekit.store.store import Store

RECENT_CONTENTS = 30


class _Point(NamedTuple):
    """A content of the state, and where to find what was in effect for it."""

    version: Version
    checkpoint: Checkpoint | None = None  # None for the newest content that is known.
    is_before: bool = False


class StateHistory:
    """As of one listing of the state's records. Nothing is fetched until it is needed."""

    def __init__(self, store: Store, names: Sequence[RecordName]) -> None:
        self.names, self._present = names, set(names)
        self.store, self._reader = store, EventReader(store)
        self._records = [  # Those that took effect, or may have.
            name
            for name in names
            if name.kind in RUN_RECORD_KINDS
            and outcome_of(name, self._present) not in (RunOutcome.UNWRITTEN, RunOutcome.UNFINISHED)
        ]
        self._positions = {name.transaction: number for number, name in enumerate(self._records)}
        self._counts = [
            0,
            *accumulate(int(name.kind != RecordKind.BACKUP) for name in self._records),
        ]
        self._known: dict[int, History] = {-1: History()}

    @classmethod
    def of(cls, store: Store, identity: str) -> "StateHistory":
        return cls(store, store.record_names(identity))

    @property
    def revision(self) -> int:
        """Rises with each commit and each mark."""
        return self._counts[-1]

    @property
    def last_stamp(self) -> int:
        return max((name.stamp for name in self.names), default=0)

    @property
    def latest(self) -> History:
        return self._after(len(self._records) - 1)

    def event(self, name: RecordName) -> Event | None:
        return self._reader.one(name, self._present)

    def events(self, after_stamp: int = -1) -> list[Event]:
        return self._reader.read(self.names, lambda name: name.stamp > after_stamp)

    def newest_first(self, kinds: Sequence[RecordKind] = RUN_RECORD_KINDS) -> Iterator[Event]:
        """Each record is fetched only when it is reached."""
        return filter(None, (self.event(n) for n in reversed(self.names) if n.kind in kinds))

    def newest_event(self, kinds: Sequence[RecordKind] = RUN_RECORD_KINDS) -> Event | None:
        return next(self.newest_first(kinds), None)

    def oldest_event(self) -> Event | None:
        return self.event(self._records[0]) if self._records else None

    def has_had(self, summary: StateSummary) -> bool:
        """Whether a record saw that very content, so that nothing about it need be inferred."""
        seen = (*self.latest.recent, *(point.version for point in _points(self.latest)))
        wanted = summary.lineage, summary.content
        return bool(summary.content) and any((v.lineage, v.content) == wanted for v in seen)

    def commit_of(self, run: str | None) -> Event | None:
        found = (
            name
            for name in reversed(self._records)
            if (name.run, name.kind) == (run, RecordKind.COMMIT)
        )
        return next(map(self.event, found), None)

    def renamings(self) -> list[Event]:
        """The writes that gave an object another ID or type, oldest first."""
        positions = map(self._positions.get, self.latest.new_identities_in)
        events = (self.event(self._records[at]) for at in positions if at is not None)
        return [event for event in events if event]

    def last_sound_content(self) -> bytes | None:
        """What the state held when it was last seen whole, if that snapshot is still there."""
        events = (
            self.event(name) for name in reversed(self._records) if name.kind != RecordKind.MARK
        )
        last = next((event for event in events if event and event.result.content), None)
        with suppress(DamagedSnapshotError):
            return self.store.blobs.read(last.result.sha256 or "") if last else None
        return None

    def in_effect_for(self, summary: StateSummary) -> InEffect:
        """For any content of this state: the live one, or a version that its backend kept."""
        return self._in_effect_for(self.latest, Version.of(summary), self.last_stamp + 1)

    def in_effect_for_snapshot(self, event: Event) -> InEffect:
        position = self._positions.get(event.name.transaction)
        if position is None:
            return self.in_effect_for(event.write.before)
        found = self._after(position).in_effect_before
        return self._with_later_marks(found, self.latest, event.write.before.content, position)

    def _after(self, position: int) -> History:
        """Goes back to the nearest record that has the answer, and replays those after it."""
        start = position
        while start not in self._known:
            event = self.event(self._records[start])
            recorded = event.history if event and event.outcome != RunOutcome.ABANDONED else None
            if recorded and recorded.covers >= self._counts[start + 1]:
                self._known[start] = recorded
            else:
                start -= 1
        for number in range(start + 1, position + 1):
            self._known[number] = self._replayed(number)
        return self._known[position]

    def _replayed(self, position: int) -> History:
        previous, event = self._known[position - 1], self.event(self._records[position])
        if event is None:
            return previous
        name, write, recorded = event.name, event.write, event.history
        if name.kind == RecordKind.MARK and recorded.is_known:
            # What it read may be older than the record before it.
            lineage, serial, content = astuple(previous.version)
            write = replace(
                write, before=StateSummary(serial=serial, lineage=lineage, content=content)
            )
        before = self._in_effect_for(previous, Version.of(write.before), name.stamp)
        before = effects.after_inheriting(before, write.inherited)
        if name.kind == RecordKind.BACKUP:
            # It may have read the state before the record that precedes it.
            highest = max(previous.highest_serial, write.before.serial or 0)
            return replace(previous, in_effect_before=before, highest_serial=highest)
        restored = None
        if write.restored and recorded.is_known:
            restored = recorded.in_effect
        elif write.restored:
            earlier = self._in_effect_for(previous, Version.of(write.restored), name.stamp)
            restored = effects.after_going_back(earlier, write.restored.serial or 0, name.stamp)
        after = restored or self._after_edit(before, write, name.run)
        if event.outcome == RunOutcome.ABANDONED:
            after = effects.after_abandoning(before, after)
        history = _advanced(previous, name, event.record, write, before, after, recorded.partners)
        if event.outcome == RunOutcome.ABANDONED:
            history = replace(history, last_edit=previous.last_edit)
        return replace(history, covers=self._counts[position + 1])

    def continued_by(
        self,
        name: RecordName,
        record: RunRecord,
        write: Write,
        restored: InEffect | None = None,
        partners: Iterable[str] = (),
    ) -> History:
        """What a new record must carry. `restored` belongs to the content that it puts back."""
        before = effects.after_inheriting(self.in_effect_for(write.before), write.inherited)
        after = restored or self._after_edit(before, write, name.run)
        history = _advanced(self.latest, name, record, write, before, after, partners)
        return replace(history, covers=self.revision + (name.kind != RecordKind.BACKUP))

    def _after_edit(self, before: InEffect, write: Write, run: str) -> InEffect:
        after = effects.after_applying(before, write.playbooks, run)
        for position, name in enumerate(self._records) if write.reverted else ():
            if name.run == write.reverted and name.kind == RecordKind.COMMIT:
                then = self._after(position)
                after = effects.after_reverting(
                    after, name.run, then.in_effect_before, then.in_effect
                )
        return replace(after, newest_run=run) if write.after else after

    def _in_effect_for(self, history: History, version: Version, stamp: int) -> InEffect:
        """The one thing that is inferred: whether something else put an older content back."""
        if version.content is None:
            return history.in_effect  # A missing or damaged state says nothing about it.
        points = [p for p in _points(history) if _same_lineage(p.version, version)]
        if all(point.version.content != version.content for point in points):
            # A content that came back under a new serial has its place at its old one.
            alike = (
                v
                for v in history.recent
                if (v.content, v.lineage) == (version.content, version.lineage)
            )
            version = next(alike, version)
        older = [p for p in points if (p.version.serial or 0) <= (version.serial or 0)]
        equal = [p for p in (*older, *points) if p.version.content == version.content]
        point = next(iter(equal or older), None)
        if point is None:
            return effects.after_going_back(InEffect(), -1, stamp)
        if point.checkpoint is None:
            return history.in_effect
        position = self._positions.get(point.checkpoint.transaction, -1)
        then = self._after(position)
        found = then.in_effect_before if point.is_before else then.in_effect
        found = self._with_later_marks(found, history, version.content, position)
        serial = point.version.serial if equal else version.serial
        return effects.after_going_back(found, serial or 0, stamp)

    def _with_later_marks(
        self, found: InEffect, history: History, content: str | None, position: int
    ) -> InEffect:
        for checkpoint in reversed(history.checkpoints) if content else ():
            at = self._positions.get(checkpoint.transaction, -1)
            is_mark = at > position and self._records[at].kind == RecordKind.MARK
            if is_mark and checkpoint.before.content == content:
                marked = self._after(at).in_effect
                return replace(found, playbooks=marked.playbooks, doubtful=marked.doubtful)
        return found


def _points(history: History) -> Iterator[_Point]:
    """Newest first."""
    yield _Point(history.version)
    for checkpoint in reversed(history.checkpoints):
        yield _Point(checkpoint.after or checkpoint.before, checkpoint)
        if checkpoint.after:
            yield _Point(checkpoint.before, checkpoint, is_before=True)


def _same_lineage(first: Version, second: Version) -> bool:
    return not first.lineage or not second.lineage or first.lineage == second.lineage


def _advanced(
    previous: History,
    name: RecordName,
    record: RunRecord,
    write: Write,
    before: InEffect,
    after: InEffect,
    partners: Iterable[str],
) -> History:
    checkpoints = previous.checkpoints
    if len({replace(each, newest_run=None) for each in (previous.in_effect, before, after)}) > 1:
        left = Version.of(write.after) if write.after else None
        checkpoints += (Checkpoint(name.transaction, Version.of(write.before), left),)
    recent: dict[str, Version] = {}
    for each in (Version.of(write.result), Version.of(write.before), *previous.recent):
        if each.content:
            recent.setdefault(each.content, each)
    is_unreadable_backup = name.kind == RecordKind.BACKUP and write.before.content is None
    is_edit = write.after is not None and record.command != "rollback"
    return History(
        previous.version if is_unreadable_backup else Version.of(write.result),
        after,
        before,
        max(previous.highest_serial, write.before.serial or 0, write.result.serial or 0),
        tuple(sorted({*previous.partners, *partners})),
        previous.new_identities_in + (name.transaction,) * bool(write.new_identities),
        name.run if is_edit else previous.last_edit,
        checkpoints,
        tuple(recent.values())[:RECENT_CONTENTS],
        concealed=tuple(dict.fromkeys((*previous.concealed, *write.concealed))),
    )
