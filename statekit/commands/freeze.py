"""`freeze`, `unfreeze` and `unlock`."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from statekit.backends.base import Backend
from statekit.backends.lock import FREEZE, Lock, LockInfo
from statekit.errors import LockedError, StatekitError, note
from statekit.locate.aliases import is_native_record_of
from statekit.locate.locator import reference_to
from statekit.locate.targets import Selection, Target
from statekit.outcomes import for_each
from statekit.results import Result, StateResult
from statekit.services import Notes, Services
from statekit.store.history import StateHistory
from statekit.store.records import Freeze
from statekit.store.store import Store
from statekit.store.stored_state import missing
from statekit.write.known_locks import with_known_locks
from statekit.write.locks import wait_for_lock


def freeze(services: Services, selection: Selection, reason: str, lock_timeout: float) -> Result:
    notes, work = services.store.warnings(), partial(_freeze, services.store, reason, lock_timeout)
    return for_each(services.workers, services.targets(selection, notes), work, "Freezing", notes)


def _freeze(store: Store, reason: str, timeout: float, target: Target) -> StateResult:
    backend = target.backend
    if backend.lock_options.may_be_incomplete:
        backend = with_known_locks(backend, StateHistory.of(store, backend.identity))
    ref = reference_to(backend)
    if backend.is_local_file:
        raise StatekitError(
            "a local state cannot be frozen",
            "A local lock ends with the process that took it. Run `statekit backup` instead, and "
            "keep others from running Terraform in that folder.",
        )
    if not backend.exists():
        raise missing(backend)
    if not backend.can_lock:
        raise StatekitError(
            "a freeze holds the state's lock, and this state has none", "Configure one first."
        )
    info = LockInfo(operation=FREEZE, info=reason)
    # Remembered first, so that a crash cannot leave a lock whose ID nobody knows.
    is_new = store.freezes.put_new(
        backend.identity, Freeze(ref, info.id, reason, info.created, info.who)
    )
    record = store.freezes.get(backend.identity)
    if record is None:
        raise StatekitError("the freeze was ended while it was being set", "Run it again.")
    info = _lock_info(record)
    if is_new:
        _lock_or_forget(store, backend, info, timeout)
    else:
        _extend(store, backend, record, info, timeout)
    lock_id = (backend.lock_holder() or info).service_id or info.id
    text = f"{'frozen' if is_new else 'already frozen'} for: {record.reason} (lock ID {lock_id})"
    return StateResult(backend.location, findings=[note(text)])


def _lock_info(record: Freeze) -> LockInfo:
    return LockInfo(record.lock_id, FREEZE, record.reason, record.who, created=record.time)


def _lock(backend: Backend, info: LockInfo, timeout: float) -> None:
    def take() -> None:
        # A failed attempt on S3 frees its lock file, which an earlier freeze may be holding.
        if (holder := backend.lock_holder()) and holder.id not in ("", info.id):
            raise holder.refusal()
        backend.lock(info)

    try:
        wait_for_lock(backend, timeout, take)
    except LockedError as error:
        if error.holder_id != info.id:
            raise


def _lock_or_forget(store: Store, backend: Backend, info: LockInfo, timeout: float) -> None:
    try:
        _lock(backend, info, timeout)
    except LockedError:
        store.freezes.delete(backend.identity)
        raise


def _extend(store: Store, backend: Backend, record: Freeze, info: LockInfo, timeout: float) -> None:
    """A second freeze may name more locks. The record gets them all, so that all are freed."""
    both = backend.lock_options.completed_by(record.state.reference)
    if both.lock_options.missing(backend.reference()):
        raise StatekitError(
            "the state is already frozen, with another lock table", "Run `statekit unfreeze` first."
        )
    state = replace(record.state, reference=both.reference())
    store.freezes.put(backend.identity, replace(record, state=state))
    _lock(both, info, timeout)


def unfreeze(services: Services, selection: Selection) -> Result:
    def work(backend: Backend) -> str:
        backend.reference()
        record = services.store.freezes.get(backend.identity)
        if record is None and (holder := backend.lock_holder()):
            raise LockedError(
                f"the state is {holder.describe()}, and this store knows of no freeze on it",
                "Name the store and the location that froze it, or run "
                f"`statekit unlock --id {holder.shown_id or 'ID'}`. A refused plan shows the ID.",
            )
        if record is None and not backend.exists():
            raise missing(backend)
        if record is None:
            return f"the store {services.store.location} knows of no freeze on it"
        was_held = end_freeze(services.store, backend, record)
        return "unfrozen" if was_held else "the freeze's lock was already gone"

    return _ask_and_free(services, selection, "this will end its freeze", work)


def end_freeze(store: Store, backend: Backend, record: Freeze) -> bool:
    if backend.former_identity and not is_native_record_of(record.state, backend):
        raise StatekitError(
            f"this folder's freeze is on {record.state.location}", "Name that state instead."
        )
    if claim := store.claims.get(backend.identity):
        raise LockedError(
            f"run {claim.run} is working on this frozen state",
            "Wait for it. If it is dead, run `statekit recover`.",
        )
    lock = _lock_info(record).as_lock()
    was_held = backend.lock_options.completed_by(record.state.reference).force_unlock(lock)
    store.freezes.delete(backend.identity)
    return was_held


def unlock(services: Services, selection: Selection, lock_id: str) -> Result:
    def work(backend: Backend) -> str:
        backend.reference()
        if not backend.can_lock:
            raise StatekitError(
                "no lock is configured for this state", "Name it as Terraform does."
            )
        # On GitLab a lock request would create the state; on S3 a lock can outlive it.
        if (holder := backend.lock_holder()) is None and not backend.exists():
            raise missing(backend)
        record = services.store.freezes.get(backend.identity)
        is_held = holder is not None and holder.service_id == lock_id
        is_freeze = record and record.lock_id == (holder.id if holder and is_held else lock_id)
        if (
            end_freeze(services.store, backend, record)
            if record and is_freeze
            else backend.force_unlock(Lock(lock_id))
        ):
            return f"freed the lock {lock_id}"
        holder = backend.lock_holder()
        found = f"it is {holder.describe()}" if holder else "it is free, or has another lock"
        raise StatekitError(f"the state has no lock {lock_id}: {found}", "Give the exact ID.")

    if not lock_id:
        raise StatekitError(
            "the lock ID is empty", "Give the ID from the error that named the lock."
        )
    return _ask_and_free(services, selection, f"this will free the lock {lock_id}", work)


def _ask_and_free(
    services: Services, selection: Selection, plan: str, work: Callable[[Backend], str]
) -> Result:
    notes: Notes = []
    targets = services.targets(selection, notes)
    services.ask([StateResult(t.backend.location, findings=[note(plan)]) for t in targets], notes)

    def each(target: Target) -> StateResult:
        return StateResult(target.backend.location, findings=[note(work(target.backend))])

    return for_each(services.workers, targets, each, "Unlocking", notes)
