"""The records that a transaction files, each with the whole history of its state."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from statekit.locate.locator import reference_to
from statekit.store.effects import after_copying, after_going_back
from statekit.store.records import (
    History,
    InEffect,
    RecordKind,
    RecordName,
    RunRecord,
    StoredChange,
    Write,
)
from statekit.store.store import names_for, new_transaction_id
from statekit.store.stored_state import CurrentState
from statekit.write.context import Run
from statekit.write.plaintext import key_of
from statekit.write.plan import PlannedWrite
from statekit.write.proposal import HistoryEntry, Provenance


def commit_records(
    run: Run,
    transaction: str,
    writes: Sequence[PlannedWrite],
    old: Mapping[str, CurrentState],
    protections: Sequence[str | None],
) -> dict[RecordName, RunRecord]:
    identities = {live.backend.location: identity for identity, live in old.items()}
    record = run.record(
        [
            replace(_stored(write, old[write.backend.identity], identities), protection=protection)
            for write, protection in zip(writes, protections, strict=True)
        ]
    )
    for stored, write in zip(record.writes, writes, strict=True):
        if not (stored.key or write.before.size or run.options.allow_plaintext):
            stored.key = write.key  # A bucket's default key shows only once the state is written.
    last_stamp = max(live.history.last_stamp for live in old.values())
    names, records = names_for(record, RecordKind.COMMIT, transaction, last_stamp), {}
    for name, stored, write in zip(names, record.writes, writes, strict=True):
        earlier = old[stored.state.identity].history
        restored = _restored_effect(write.entry.source, earlier.latest, name.stamp)
        history = earlier.continued_by(name, record, stored, restored, write.transfer.partners)
        records[name] = replace(record, history=history)
    return records


def file_mark(run: Run, live: CurrentState, entry: HistoryEntry) -> None:
    """Records playbooks as applied, with no write."""
    history, record = live.history, run.record([write := _without_a_change(live, entry)])
    (name,) = names_for(record, RecordKind.MARK, new_transaction_id(), history.last_stamp)
    after = history.continued_by(name, record, write)
    if entry.doubtful:
        in_effect = replace(after.in_effect, doubtful=(*after.in_effect.doubtful, *entry.doubtful))
        after = history.continued_by(name, record, write, in_effect)
    run.services.locator.aliases.record(live.backend)
    run.store.file(replace(record, history=after), name)


def _without_a_change(live: CurrentState, entry: HistoryEntry) -> Write:
    return Write(
        reference_to(live.backend),
        live.summary,
        playbooks=list(entry.playbooks),
        inherited=list(entry.inherited),
        concealed=list(entry.concealed),
        key=key_of(live.backend),
    )


def _stored(write: PlannedWrite, live: CurrentState, identities: dict[str, str]) -> Write:
    entry, transfer = write.entry, write.transfer
    return replace(
        _without_a_change(live, entry),
        after=write.after,
        changes=[StoredChange.of(change, identities) for change in write.changes],
        restored=entry.source.summary if entry.source else None,
        reverted=entry.reverted,
        moved_to=entry.moved_to,
        new_identities=list(transfer.renaming.items()),
        reimports=list(transfer.reimports),
    )


def _restored_effect(source: Provenance | None, own: History, stamp: int) -> InEffect | None:
    if source is None:
        return None
    serial = source.summary.serial or 0
    if not source.copied_from:
        return after_going_back(source.in_effect, serial, stamp)
    is_related = source.summary.lineage == own.version.lineage
    return after_copying(source.in_effect, own.in_effect, serial if is_related else -1, stamp)
