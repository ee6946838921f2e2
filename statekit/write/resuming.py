"""Finding the partly done run that a command finishes, so that one rollback still undoes it all."""

from collections.abc import Sequence

from msgspec.structs import replace

from statekit.store.events import read_events
from statekit.store.records import RecordKind, RunRecord, state_key
from statekit.store.store import Store
from statekit.write.context import Run
from statekit.write.plan import Plan, PlannedWrite


def continuing_a_partly_done_run(run: Run, plans: Sequence[Plan]) -> Run:
    """The run with the earlier one's ID if there is one, and with the number of its states."""
    writes = [write for plan in plans for write in plan.writes]
    if earlier := _partly_done_run(run.store, run.batch, writes):
        return replace(run, id=earlier.run, states_due=earlier.states_due)
    refused = (state for plan in plans if plan.refusal for state in plan.refusal.states)
    unplanned = sum(state.status == "failed" for state in refused)
    return replace(run, states_due=unplanned + sum(bool(write.after) for write in writes))


def _partly_done_run(
    store: Store, batch: str | None, writes: Sequence[PlannedWrite]
) -> RunRecord | None:
    """A run of the same playbooks on the same states, which never wrote those that are left."""
    left = {state_key(p.backend.identity) for p in writes if p.after}
    run = max((p.applied_in for p in writes if p.applied_in), default=None)
    if run is None or not left:
        return None
    names = [name for name in store.record_names() if name.run == run]
    written = [
        name._replace(kind=RecordKind.COMMIT) for name in names if name.kind == RecordKind.WRITTEN
    ]
    if left & {name.state for name in written}:
        return None
    for event in read_events(store, written[:1]):
        due = event.record.states_due  # Release 0.1 did not count them.
        if event.record.batch == batch and (due is None or len(written) < due):
            return event.record
    return None


def is_partly_done(store: Store, record: RunRecord) -> bool:
    written = (
        n for n in store.record_names() if (n.run, n.kind) == (record.run, RecordKind.WRITTEN)
    )
    return sum(1 for _ in written) < (record.states_due or 0)
