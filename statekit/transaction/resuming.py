"""Finding the partly done run that a command finishes, so that one rollback still undoes it all."""

from collections.abc import Sequence

from statekit.store.events import read_events
from statekit.store.records import RunRecord, state_key
from statekit.transaction.context import Session
from statekit.transaction.model import PlannedWrite


def partly_done_run(session: Session, proposals: Sequence[PlannedWrite]) -> RunRecord | None:
    """A run of the same playbooks on the same states, which never wrote those that are left."""
    left = {state_key(p.backend.identity) for p in proposals if p.after}
    run = max((p.applied_in for p in proposals if p.applied_in), default=None)
    if run is None or not left:
        return None
    names = [name for name in session.store.record_names() if name.run == run]
    written = [name._replace(kind="commit") for name in names if name.kind == "written"]
    if left & {name.state for name in written}:
        return None
    for event in read_events(session.store, written[:1]):
        due = event.entry.states_due  # Release 0.1 did not count them.
        if event.entry.batch == session.batch and (due is None or len(written) < due):
            return event.entry
    return None
