"""The contents of a state that its records tell of: what each run found, and what it left."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from statekit.store.events import Event, may_have_snapshot
from statekit.store.history import StateHistory
from statekit.store.records import InEffect, RecordKind, RunOutcome, StateSummary
from statekit.store.store import Store


class RecordedContent(NamedTuple):
    summary: StateSummary
    event: Event
    was_written: bool  # By that run. Otherwise the run found it, and it is the run's snapshot.

    @property
    def name(self) -> str:
        if self.was_written:
            return f"what run {self.event.record.run} wrote"
        return f"snapshot:{self.event.name.snapshot_id}"

    @property
    def is_stand_in(self) -> bool:
        return self.event.write.is_stand_in

    @property
    def is_pruned(self) -> bool:
        return self.event.is_result_pruned if self.was_written else self.event.is_pruned


def recorded_contents(newest_first: Iterable[Event]) -> Iterator[RecordedContent]:
    """In that order too. The bytes of those that are pruned may be gone."""
    for event in newest_first:
        before = event.write.before
        if event.outcome == RunOutcome.WRITTEN:
            yield RecordedContent(event.result, event, was_written=True)
        # A write may find an empty placeholder for a new state. A backup finds only a damaged one.
        is_content = before.sha256 if event.name.kind == RecordKind.BACKUP else before.size
        if may_have_snapshot(event.name) and is_content:
            yield RecordedContent(before, event, was_written=False)


def in_effect_for(store: Store, content: RecordedContent) -> InEffect:
    history = StateHistory.of(store, content.event.write.state.identity)
    if content.was_written:
        return history.in_effect_for(content.summary)
    return history.in_effect_for_snapshot(content.event)
