"""The writing half of a transaction. The caller holds the locks.

Order is everything: store the bytes, record the commit, write receivers before givers,
read each back, record the end.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from statekit.backends.base import Backend, ConflictError
from statekit.backends.lock import Lock
from statekit.errors import LockedError, StatekitError, UnfinishedError, warning
from statekit.interrupts import uninterrupted
from statekit.state.codec import TORN_MARK
from statekit.store.events import unfinished
from statekit.store.records import RecordName, RunRecord, StateSummary
from statekit.transaction.context import Session
from statekit.transaction.locks import Locks
from statekit.transaction.model import PlannedWrite
from statekit.transaction.recording import commit_records, file_mark
from statekit.transaction.stored_state import CurrentState, StoredState


def commit(locks: Locks, proposals: Sequence[PlannedWrite], lives: Sequence[CurrentState]) -> None:
    old = {live.backend.identity: live for live in lives}
    writing = [proposal for proposal in proposals if proposal.after]
    if writing:
        _write_states(locks, writing, old)
    for proposal in proposals:
        if proposal.is_mark:
            try:
                file_mark(locks.session, proposal, old[proposal.backend.identity].history)
            except StatekitError as error:
                if writing:  # Exit code 1 would say that nothing was written.
                    raise UnfinishedError.of(error.diagnostics) from error
                raise


def _write_states(
    locks: Locks, writing: list[PlannedWrite], old: Mapping[str, CurrentState]
) -> None:
    session, contents = locks.session, [proposal.fetch() for proposal in writing]
    blobs = {}
    for proposal, data in zip(writing, contents, strict=True):
        assert proposal.after is not None
        blobs[proposal.after.sha256 or ""] = data
        if (replaced := old[proposal.backend.identity].data) is not None:
            blobs[proposal.before.sha256 or ""] = replaced
    records = commit_records(session, locks.transaction, writing, old)
    names = list(records)
    with session.store.keeping(locks.transaction, blobs), uninterrupted():
        _pass_commit_point(session, records)
        for name, proposal, data in zip(names, writing, contents, strict=True):
            assert proposal.after is not None
            backend = proposal.backend
            proposal.result.snapshot = name.snapshot_id if proposal.before.sha256 else None
            lock = locks.held.get(backend.identity)
            try:
                written = write_and_read_back(backend, data, proposal.after, lock)
            except StatekitError as error:
                if name == names[0] and _is_untouched(old[backend.identity], lock, error):
                    _end(session, names, "unwritten")
                    raise
                raise _interrupted(session, error) from error
            if not backend.keeps_exact_bytes:
                proposal.result.serial = written.summary.serial
        _end(session, names, "written")


def warn_of_weaker_store(session: Session, backend: Backend) -> None:
    if backend.has_own_encryption_key and not session.store.storage.has_own_encryption_key:
        found = warning(
            "a state that is encrypted with its own key is kept in a store without one",
            "Use --store 's3://BUCKET/PREFIX?kms_key_id=KEY'.",
        )
        session.note_once(found)


def write_and_read_back(
    backend: Backend, data: bytes, after: StateSummary, lock: Lock | None
) -> StoredState:
    try:
        backend.write(data, lock)
    except ConflictError:
        raise
    except StatekitError:
        if not StoredState.read(backend).is_same_as(after):
            raise
        if backend.digest:  # The write landed, and only a reply was lost.
            backend.digest.update(data)
    written = StoredState(backend, data) if backend.keeps_exact_bytes else StoredState.read(backend)
    if not (backend.holds(data) if backend.keeps_exact_bytes else written.is_same_as(after)):
        raise StatekitError("what was read back is not what was written")
    return written


def _pass_commit_point(session: Session, records: Mapping[RecordName, RunRecord]) -> None:
    try:
        for name, entry in records.items():
            session.store.file(entry, name)
    except StatekitError:
        filed = list(records)
        with suppress(StatekitError):
            identities = [write.state.identity for write in entry.writes]
            present = [found for each in identities for found in session.store.record_names(each)]
            filed = [found for found in unfinished(present) if found in records]
        _end(session, filed, "unwritten")
        raise


def _is_untouched(old: StoredState, lock: Lock | None, error: StatekitError) -> bool:
    if isinstance(error, ConflictError | LockedError):
        return True
    with suppress(StatekitError):
        now = StoredState.read(old.backend)
        if (now.data or b"").startswith(TORN_MARK) and not now.is_same_as(old.summary):
            old.backend.write(old.data or b"", lock)  # On a full disk, the old bytes still fit.
            now = StoredState.read(old.backend)
        return now.is_same_as(old.summary)
    return False


def _end(session: Session, names: list[RecordName], outcome: str) -> None:
    try:
        session.store.annotate(names, outcome)
    except StatekitError as error:
        raise _interrupted(session, error) from error


def _interrupted(session: Session, cause: StatekitError) -> UnfinishedError:
    return UnfinishedError(
        f"the run was interrupted while writing: {cause.diagnostics[0].message}",
        f"The old and the new state are both in the store. Run `statekit recover {session.run}`.",
    )
