"""The contents of a state that its records tell of: what each run found, and what it left."""

from collections.abc import Iterator
from typing import NamedTuple

from statekit.store.events import Event, may_have_snapshot
from statekit.store.history import StateHistory
from statekit.store.records import RunOutcome, StateSummary


class RecordedContent(NamedTuple):
    summary: StateSummary
    event: Event
    was_written: bool  # By that run. Otherwise the run found it, and it is the run's snapshot.

    @property
    def name(self) -> str:
        if self.was_written:
            return f"what run {self.event.record.run} wrote"
        return f"snapshot:{self.event.name.snapshot_id}"


def recorded_contents(history: StateHistory) -> Iterator[RecordedContent]:
    """Newest first. The bytes of those whose event is pruned may be gone."""
    for event in reversed(history.events()):
        if event.outcome == RunOutcome.WRITTEN:
            yield RecordedContent(event.result, event, was_written=True)
        if may_have_snapshot(event.name) and event.write.before.size:
            yield RecordedContent(event.write.before, event, was_written=False)
