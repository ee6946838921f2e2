"""The records that a transaction files, each with the whole history of its state."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from statekit.locate.locator import reference_to
from statekit.state.identity import short_hash
from statekit.store.effects import after_copying, after_going_back
from statekit.store.history import StateHistory
from statekit.store.records import (
    History,
    InEffect,
    RecordKind,
    RecordName,
    RunRecord,
    StoredChange,
    Write,
)
from statekit.store.store import Store, names_for, new_transaction_id
from statekit.transaction.context import Run
from statekit.transaction.model import PlannedWrite, Restored
from statekit.transaction.stored_state import CurrentState


def commit_records(
    run: Run,
    transaction: str,
    writing: Sequence[PlannedWrite],
    old: Mapping[str, CurrentState],
) -> dict[RecordName, RunRecord]:
    identities = {live.backend.location: identity for identity, live in old.items()}
    record = run.record([_write_of(planned, identities) for planned in writing])
    last_stamp = max(live.history.last_stamp for live in old.values())
    names, records = names_for(record, RecordKind.COMMIT, transaction, last_stamp), {}
    for name, write, planned in zip(names, record.writes, writing, strict=True):
        earlier = old[write.state.identity].history
        restored = _restored_effect(planned.restored, earlier.latest, name.stamp)
        history = earlier.continued_by(name, record, write, restored, planned.partners)
        records[name] = replace(record, history=history)
    return records


def file_mark(store: Store, run: Run, planned: PlannedWrite, history: StateHistory) -> None:
    """Record playbooks as applied, with no write."""
    record = run.record([write := _write_of(planned, {})])
    (name,) = names_for(record, RecordKind.MARK, new_transaction_id(), history.last_stamp)
    after = history.continued_by(name, record, write)
    if planned.doubtful:
        in_effect = replace(
            after.in_effect, doubtful=(*after.in_effect.doubtful, *planned.doubtful)
        )
        after = history.continued_by(name, record, write, in_effect)
    store.file(replace(record, history=after), name)


def _write_of(planned: PlannedWrite, identities: dict[str, str]) -> Write:
    return Write(
        reference_to(planned.backend),
        planned.before,
        planned.after,
        [StoredChange.of(change, identities) for change in planned.result.changes],
        planned.playbooks,
        planned.restored.summary if planned.restored else None,
        planned.reverted,
        [(short_hash(old), short_hash(new)) for old, new in planned.new_identities],
        planned.inherited,
        planned.concealed,
        [] if planned.new_identities else _reimports(planned),
    )


def _reimports(planned: PlannedWrite) -> list[tuple[str, str]]:
    imported = {change.address for change in planned.result.changes if change.action == "import"}
    return [
        (str(old), str(new))
        for state, old, new in planned.intent.rewrites
        if state == planned.backend.identity and str(new) in imported and old != new
    ]


def _restored_effect(restored: Restored | None, own: History, stamp: int) -> InEffect | None:
    if restored is None:
        return None
    serial = restored.summary.serial or 0
    if not restored.copied_from:
        return after_going_back(restored.in_effect, serial, stamp)
    is_related = restored.summary.lineage == own.version.lineage
    return after_copying(restored.in_effect, own.in_effect, serial if is_related else -1, stamp)
