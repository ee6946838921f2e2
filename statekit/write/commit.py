"""The writing half of a transaction. The caller holds the locks.

After a crash at any point, the old and the new content of every state can still be had:

1. The old and the new bytes of every state go into the store, and are read back.
2. Each state gets a record that lists all the writes. Once the last has it, the transaction is
   committed. No state has been touched until then. From the first record on, every other run of
   statekit refuses that state until the record has an ending.
3. The states are written in the plan's order, and each is read back. A state that gains an object
   comes before the one that loses it, so a crash in between leaves the object in both.
4. The record gets its ending.

After a crash in step 3, `recover.py` compares each state with the record, and makes the writes that
are missing from the bytes of step 1. Where two states swap objects, one of those objects is in the
store alone until then. Terraform does not read the records: only the lock keeps it out meanwhile,
and the lock of a local file ends with the process.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from statekit.backends.base import Backend, ConflictError
from statekit.backends.lock import Lock
from statekit.errors import LockedError, PartlyDoneError, StatekitError
from statekit.interrupts import uninterrupted
from statekit.outcomes import Outcome
from statekit.state.codec import TORN_MARK
from statekit.store.blobs import Protection
from statekit.store.events import unfinished
from statekit.store.records import RecordKind, RecordName, RunRecord
from statekit.store.store import Store
from statekit.store.stored_state import CurrentState, StoredState
from statekit.write.attempt import Attempt
from statekit.write.context import Run
from statekit.write.locks import Locks
from statekit.write.plaintext import protection_for
from statekit.write.plan import Plan, PlannedWrite
from statekit.write.recording import commit_records, file_mark


def commit(run: Run, locks: Locks, plan: Plan, before: Sequence[CurrentState]) -> Outcome:
    old = {live.backend.identity: live for live in before}
    writes = [write for write in plan.writes if write.after]
    written = _write_states(run, locks, writes, old) if writes else {}
    for mark in (write for write in plan.writes if write.is_a_mark):
        try:
            file_mark(run, old[mark.backend.identity], mark.entry)
        except StatekitError as error:
            if writes:  # Exit code 1 would say that nothing was written.
                raise PartlyDoneError.of(error.diagnostics) from error
            raise
    outcome = plan.outcome()
    for write, result in zip(plan.writes, outcome.states, strict=True):
        if write.after:
            name, result.serial = written[write.backend.identity]
            result.snapshot = name.snapshot_id if write.before.sha256 else None
            result.findings += filter(None, [write.backend.write_warning])
    return outcome


def _write_states(
    run: Run, locks: Locks, writes: Sequence[PlannedWrite], old: Mapping[str, CurrentState]
) -> dict[str, tuple[RecordName, int | None]]:
    """Gives the record and the new serial of each state, by its identity."""
    store, written = run.store, {}
    attempts = [_attempt(write, old[write.backend.identity]) for write in writes]
    blobs, protections = _snapshots(run, writes, attempts, old)
    records = commit_records(run, locks.transaction, writes, old, protections)
    names = list(records)
    for write in writes:
        run.services.locator.aliases.record(write.backend)
    with store.storing_blobs(locks.transaction, blobs), uninterrupted():
        _pass_commit_point(store, records)
        for name, write, attempt in zip(names, writes, attempts, strict=True):
            backend, lock = write.backend, locks.held.get(write.backend.identity)
            try:
                now = write_and_read_back(backend, attempt, lock)
            except StatekitError as error:
                if name == names[0] and _take_back(old[backend.identity], attempt, lock, error):
                    _record_ending(store, names, RecordKind.UNWRITTEN)
                    raise
                raise _interrupted(run.id, error) from error
            serial = attempt.after.serial if backend.keeps_exact_bytes else now.summary.serial
            written[backend.identity] = name, serial
        try:
            locks.freeze_old_places(run.id)
        except StatekitError as error:
            raise _interrupted(run.id, error) from error
        _record_ending(store, names, RecordKind.WRITTEN)
    return written


def _snapshots(
    run: Run,
    writes: Sequence[PlannedWrite],
    attempts: Sequence[Attempt],
    old: Mapping[str, CurrentState],
) -> tuple[dict[str, tuple[bytes, Protection]], list[str | None]]:
    """The old and the new bytes by their hashes, and the name of each write's protection."""
    blobs: dict[str, tuple[bytes, Protection]] = {}
    names = []
    for write, attempt in zip(writes, attempts, strict=True):
        sides = (write.before, old[write.backend.identity].data), (attempt.after, attempt.data)
        own = {
            side.sha256: (data or b"", protection_for(run, write.key, side))
            for side, data in sides
            if side.sha256
        }
        blobs |= own
        names.append(next((each.name for _, each in own.values() if each.name), None))
    return blobs, names


def _attempt(write: PlannedWrite, old: StoredState) -> Attempt:
    assert write.after is not None
    data = write.content()
    return Attempt(
        write.before, write.after, lambda side: data if side is write.after else old.data or b""
    )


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
        _record_ending(store, filed, RecordKind.UNWRITTEN)
        raise


def _take_back(old: StoredState, attempt: Attempt, lock: Lock | None, error: StatekitError) -> bool:
    """Puts back a file that a failed write tore, and gives whether the state is as it was.
    A backend raises a conflict only for a write that certainly did not happen."""
    if isinstance(error, ConflictError | LockedError):
        return True
    with suppress(StatekitError):
        now = StoredState.read(old.backend)
        if (now.data or b"").startswith(TORN_MARK) and not now.is_same_as(old.summary):
            old.backend.write(old.data or b"", lock)  # On a full disk, the old bytes still fit.
            now = StoredState.read(old.backend)
        return attempt.has_left_alone(now)
    return False


def _record_ending(store: Store, names: list[RecordName], ending: RecordKind) -> None:
    try:
        store.annotate(names, ending)
    except StatekitError as error:
        raise _interrupted(names[0].run, error) from error


def _interrupted(run_id: str, cause: StatekitError) -> PartlyDoneError:
    return PartlyDoneError(
        f"the run was interrupted while writing: {cause.diagnostics[0].message}",
        f"The old and the new state are both in the store. Run `statekit recover {run_id}`.",
    )
