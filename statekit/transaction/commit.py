"""The writing half of a transaction. The caller holds the locks.

Order is everything: store the bytes, record the commit, write destinations before sources,
read each back, record the end.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from statekit.backends.base import Backend, ConflictError
from statekit.backends.lock import Lock
from statekit.errors import Diagnostic, LockedError, StatekitError, UnfinishedError, warning
from statekit.interrupts import uninterrupted
from statekit.state.codec import TORN_MARK
from statekit.store.events import unfinished
from statekit.store.records import RecordKind, RecordName, RunRecord, StateSummary
from statekit.store.store import Store
from statekit.transaction.attempt import Attempt
from statekit.transaction.context import Run
from statekit.transaction.locks import Locks
from statekit.transaction.model import PlannedWrite
from statekit.transaction.recording import commit_records, file_mark
from statekit.transaction.stored_state import CurrentState, StoredState


def commit(
    store: Store,
    run: Run,
    locks: Locks,
    writes: Sequence[PlannedWrite],
    states: Sequence[CurrentState],
) -> None:
    old = {live.backend.identity: live for live in states}
    writing = [planned for planned in writes if planned.after]
    if writing:
        _write_states(store, run, locks, writing, old)
    for planned in writes:
        if planned.is_mark:
            try:
                file_mark(store, run, planned, old[planned.backend.identity].history)
            except StatekitError as error:
                if writing:  # Exit code 1 would say that nothing was written.
                    raise UnfinishedError.of(error.diagnostics) from error
                raise


def _write_states(
    store: Store,
    run: Run,
    locks: Locks,
    writing: list[PlannedWrite],
    old: Mapping[str, CurrentState],
) -> None:
    contents = [planned.fetch() for planned in writing]
    blobs = {}
    for planned, data in zip(writing, contents, strict=True):
        assert planned.after is not None
        blobs[planned.after.sha256 or ""] = data
        if (old_data := old[planned.backend.identity].data) is not None:
            blobs[planned.before.sha256 or ""] = old_data
    records = commit_records(run, locks.transaction, writing, old)
    names = list(records)
    with store.storing_blobs(locks.transaction, blobs), uninterrupted():
        _pass_commit_point(store, records)
        for name, planned, data in zip(names, writing, contents, strict=True):
            assert planned.after is not None
            backend = planned.backend
            planned.result.snapshot = name.snapshot_id if planned.before.sha256 else None
            lock = locks.held.get(backend.identity)
            replaced = old[backend.identity]
            attempt = _attempt(replaced, planned.after, data)
            try:
                written = write_and_read_back(backend, attempt, lock)
            except StatekitError as error:
                if name == names[0] and _is_untouched(replaced, attempt, lock, error):
                    _end(store, names, RecordKind.UNWRITTEN)
                    raise
                raise _interrupted(names[0].run, error) from error
            if backend.write_warning:
                planned.result.findings.append(backend.write_warning)
            if not backend.keeps_exact_bytes:
                planned.result.serial = written.summary.serial
        _end(store, names, RecordKind.WRITTEN)


def _attempt(old: StoredState, after: StateSummary, data: bytes) -> Attempt:
    return Attempt(old.summary, after, lambda side: data if side is after else old.data or b"")


def weaker_store_warning(store: Store, backend: Backend) -> Diagnostic | None:
    if backend.is_decrypted_on_read:
        return warning(
            "OpenTofu decrypts this backend's state for statekit, so its snapshots are plain text",
            "Keep the store where only the state's readers can read it.",
        )
    if backend.has_own_encryption_key and not store.has_own_encryption_key:
        return warning(
            "a state that is encrypted with its own key is kept in a store without one",
            "Give --store the option `kms_key_id` on S3, `kms_encryption_key` on Google Cloud, or "
            "`encryption_scope` on Azure.",
        )
    return None


def write_and_read_back(backend: Backend, attempt: Attempt, lock: Lock | None) -> StoredState:
    data = attempt.data
    try:
        backend.write(data, lock)
    except ConflictError:
        raise
    except StatekitError:
        if not attempt.has_landed(StoredState.read(backend)):
            raise
        if backend.digest:  # The write landed, and only a reply was lost.
            backend.digest.update(data)
    written = StoredState(backend, data) if backend.keeps_exact_bytes else StoredState.read(backend)
    if not (backend.holds(data) if backend.keeps_exact_bytes else attempt.has_landed(written)):
        raise StatekitError("what was read back is not what was written")
    return written


def _pass_commit_point(store: Store, records: Mapping[RecordName, RunRecord]) -> None:
    try:
        for name, record in records.items():
            store.file(record, name)
    except StatekitError:
        filed = list(records)
        with suppress(StatekitError):
            identities = [write.state.identity for write in record.writes]
            present = [found for each in identities for found in store.record_names(each)]
            filed = [found for found in unfinished(present) if found in records]
        _end(store, filed, RecordKind.UNWRITTEN)
        raise


def _is_untouched(
    old: StoredState, attempt: Attempt, lock: Lock | None, error: StatekitError
) -> bool:
    if isinstance(error, ConflictError | LockedError):
        return True
    with suppress(StatekitError):
        now = StoredState.read(old.backend)
        if (now.data or b"").startswith(TORN_MARK) and not now.is_same_as(old.summary):
            old.backend.write(old.data or b"", lock)  # On a full disk, the old bytes still fit.
            now = StoredState.read(old.backend)
        return attempt.has_left_alone(now)
    return False


def _end(store: Store, names: list[RecordName], ending: RecordKind) -> None:
    try:
        store.annotate(names, ending)
    except StatekitError as error:
        raise _interrupted(names[0].run, error) from error


def _interrupted(run_id: str, cause: StatekitError) -> UnfinishedError:
    return UnfinishedError(
        f"the run was interrupted while writing: {cause.diagnostics[0].message}",
        f"The old and the new state are both in the store. Run `statekit recover {run_id}`.",
    )
