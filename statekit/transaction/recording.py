"""The records that a transaction files, each with the whole history of its state."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from statekit.locate.locator import reference_to
from statekit.store.effects import after_copying, after_going_back
from statekit.store.history import StateHistory
from statekit.store.records import History, InEffect, RecordName, RunRecord, StoredChange, Write
from statekit.store.store import names_for, new_transaction_id
from statekit.transaction.context import Session
from statekit.transaction.model import PlannedWrite, Restored
from statekit.transaction.stored_state import CurrentState


def commit_records(
    session: Session,
    transaction: str,
    writing: Sequence[PlannedWrite],
    old: Mapping[str, CurrentState],
) -> dict[RecordName, RunRecord]:
    identities = {live.backend.location: identity for identity, live in old.items()}
    entry = session.entry([_write_of(proposal, identities) for proposal in writing])
    last_stamp = max(live.history.last_stamp for live in old.values())
    names, records = names_for(entry, "commit", transaction, last_stamp), {}
    for name, write, proposal in zip(names, entry.writes, writing, strict=True):
        earlier = old[write.state.identity].history
        restored = _restored_effect(proposal.restored, earlier.latest, name.stamp)
        history = earlier.continued_by(name, entry, write, restored, proposal.partners)
        version = 2 if _would_mislead_release_0_1(proposal, history) else 1
        records[name] = replace(entry, history=history, format_version=version)
    return records


def file_mark(session: Session, proposal: PlannedWrite, history: StateHistory) -> None:
    """Record playbooks as applied, with no write."""
    entry = session.entry([write := _write_of(proposal, {})])
    (name,) = names_for(entry, "mark", new_transaction_id(), history.last_stamp)
    after = history.continued_by(name, entry, write)
    if proposal.doubtful:
        in_effect = replace(
            after.in_effect, doubtful=(*after.in_effect.doubtful, *proposal.doubtful)
        )
        after = history.continued_by(name, entry, write, in_effect)
    session.store.file(replace(entry, history=after), name)


def _write_of(proposal: PlannedWrite, identities: dict[str, str]) -> Write:
    return Write(
        reference_to(proposal.backend),
        proposal.before,
        proposal.after,
        [StoredChange.of(change, identities) for change in proposal.result.changes],
        proposal.playbooks,
        proposal.restored.summary if proposal.restored else None,
        proposal.reverted,
    )


def _restored_effect(restored: Restored | None, own: History, stamp: int) -> InEffect | None:
    if restored is None:
        return None
    serial = restored.summary.serial or 0
    if not restored.copied_from:
        return after_going_back(restored.in_effect, serial, stamp)
    is_related = restored.summary.lineage == own.version.lineage
    return after_copying(restored.in_effect, own.in_effect, serial if is_related else -1, stamp)


def _would_mislead_release_0_1(proposal: PlannedWrite, history: History) -> bool:
    """It knows neither that a copy brings playbooks along, nor that a revert can bring one back."""
    is_copy = proposal.restored and proposal.restored.copied_from
    gained = set(history.in_effect.playbooks) - set(history.in_effect_before.playbooks)
    return bool((is_copy and history.in_effect.playbooks) or (proposal.reverted and gained))
