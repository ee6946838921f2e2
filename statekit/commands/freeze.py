"""`freeze`, `unfreeze` and `unlock`."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from statekit.backends.base import Backend
from statekit.backends.lock import FREEZE, LockInfo
from statekit.errors import LockedError, StatekitError, note
from statekit.locate.locator import reference_to
from statekit.locate.targets import Selection, Target
from statekit.results import Result, StateResult
from statekit.store.records import Claim, Freeze
from statekit.transaction.context import Session
from statekit.transaction.locks import claim_name, freeze_name, wait_for_lock
from statekit.transaction.outcomes import for_each
from statekit.transaction.stored_state import missing


def freeze(session: Session, selection: Selection, reason: str) -> Result:
    session.notes += session.store.warnings()
    return for_each(
        session, session.targets(selection), partial(_freeze, session, reason), "Freezing"
    )


def _freeze(session: Session, reason: str, target: Target) -> StateResult:
    backend, store = target.backend, session.store
    ref = reference_to(backend)
    if backend.lock_ends_with_process:
        raise StatekitError("a local state cannot be frozen", "Its lock ends with the process.")
    if not backend.exists():
        raise missing(backend)
    if not backend.can_lock:
        raise StatekitError("a freeze is a lock, and this state has none", "Configure one first.")
    name, info = freeze_name(backend.identity), LockInfo(operation=FREEZE, info=reason)
    # Remembered first, so that a crash cannot leave a lock whose ID nobody knows.
    is_new = store.put_new(name, Freeze(ref, info.id, reason, info.created, info.who))
    record = store.get(name, Freeze)
    if record is None:
        raise StatekitError("the freeze was ended while it was being set", "Run it again.")
    info = LockInfo(record.lock_id, FREEZE, record.reason, record.who, created=record.time)
    if is_new:
        _lock_or_forget(session, backend, info)
    else:
        _extend(session, backend, record, info)
    text = f"{'frozen' if is_new else 'already frozen'} for: {record.reason} (lock ID {info.id})"
    return StateResult(backend.location, findings=[note(text)])


def _lock(session: Session, backend: Backend, info: LockInfo) -> None:
    def take() -> None:
        # A failed attempt on S3 frees its lock file, which an earlier freeze may be holding.
        if (holder := backend.lock_holder()) and holder.id not in ("", info.id):
            raise holder.refusal()
        backend.lock(info)

    try:
        wait_for_lock(session, backend, take)
    except LockedError as error:
        if error.holder_id != info.id:
            raise


def _lock_or_forget(session: Session, backend: Backend, info: LockInfo) -> None:
    try:
        _lock(session, backend, info)
    except LockedError:
        session.store.storage.delete(freeze_name(backend.identity))
        raise


def _extend(session: Session, backend: Backend, record: Freeze, info: LockInfo) -> None:
    """A second freeze may name more locks. The record gets them all, so that all are freed."""
    both = backend.with_locks_of(record.state.reference)
    if both.missing_locks(backend.reference()):
        raise StatekitError(
            "the state is already frozen, with another lock table", "Run `statekit unfreeze` first."
        )
    state = replace(record.state, reference=both.reference())
    session.store.put(freeze_name(backend.identity), replace(record, state=state))
    _lock(session, both, info)


def unfreeze(session: Session, selection: Selection) -> Result:
    def work(backend: Backend) -> str:
        backend.reference()
        record = session.store.get(freeze_name(backend.identity), Freeze)
        if record is None and (holder := backend.lock_holder()):
            raise LockedError(
                f"the state is {holder.describe()}, and this store knows of no freeze on it",
                "Name the store and the location that froze it, or run "
                f"`statekit unlock --id {holder.id or 'ID'}`. A refused plan shows the ID.",
            )
        if record is None and not backend.exists():
            raise missing(backend)
        if record is None:
            return f"the store {session.store.location} knows of no freeze on it"
        was_held = _end_freeze(session, backend, record)
        return "unfrozen" if was_held else "the freeze's lock was already gone"

    return _ask_and_free(session, selection, "end its freeze", work)


def _end_freeze(session: Session, backend: Backend, record: Freeze) -> bool:
    if claim := session.store.get(claim_name(backend.identity), Claim):
        raise LockedError(
            f"run {claim.run} is working on this frozen state",
            "Wait for it. If it is dead, run `statekit recover`.",
        )
    was_held = backend.with_locks_of(record.state.reference).force_unlock(record.lock_id)
    session.store.storage.delete(freeze_name(backend.identity))
    return was_held


def unlock(session: Session, selection: Selection, lock_id: str) -> Result:
    def work(backend: Backend) -> str:
        backend.reference()
        if not backend.can_lock:
            raise StatekitError(
                "no lock is configured for this state", "Name it as Terraform does."
            )
        # On GitLab a lock request would create the state; on S3 a lock can outlive it.
        if backend.lock_holder() is None and not backend.exists():
            raise missing(backend)
        record = session.store.get(freeze_name(backend.identity), Freeze)
        is_freeze = record and record.lock_id == lock_id
        if (
            _end_freeze(session, backend, record)
            if record and is_freeze
            else backend.force_unlock(lock_id)
        ):
            return f"freed the lock {lock_id}"
        holder = backend.lock_holder()
        found = f"it is {holder.describe()}" if holder else "it is free, or has another lock"
        raise StatekitError(f"the state has no lock {lock_id}: {found}", "Give the exact ID.")

    if not lock_id:
        raise StatekitError(
            "the lock ID is empty", "Give the ID from the error that named the lock."
        )
    return _ask_and_free(session, selection, f"free the lock {lock_id}", work)


def _ask_and_free(
    session: Session, selection: Selection, plan: str, work: Callable[[Backend], str]
) -> Result:
    targets = session.targets(selection)
    session.ask([StateResult(t.backend.location, findings=[note(plan)]) for t in targets])

    def each(target: Target) -> StateResult:
        return StateResult(target.backend.location, findings=[note(work(target.backend))])

    return for_each(session, targets, each, "Unlocking")
