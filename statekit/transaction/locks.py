"""Taking and releasing a transaction's locks, with a record of them for `recover`."""

import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from statekit.backends.base import Backend, DeniedError
from statekit.backends.lock import Lock, LockInfo
from statekit.errors import Diagnostic, LockedError, StatekitError, located, warning
from statekit.interrupts import pause, uninterrupted
from statekit.locate.locator import reference_to
from statekit.store.history import StateHistory
from statekit.store.process import Process
from statekit.store.records import Claim, Freeze, OpenTransaction, state_key
from statekit.store.store import new_transaction_id
from statekit.transaction.context import Session

T = TypeVar("T")


def opening_name(transaction: str) -> str:
    return f"open/{transaction}.json"


def freeze_name(identity: str) -> str:
    return f"freezes/{state_key(identity)}.json"


def claim_name(identity: str) -> str:
    return f"claims/{state_key(identity)}.json"


def release_claim(session: Session, identity: str, transaction: str) -> None:
    claim = session.store.get(claim_name(identity), Claim)
    if claim and claim.transaction == transaction:
        session.store.storage.delete(claim_name(identity))


def require_lock(session: Session, backend: Backend) -> None:
    backend.check_writable()
    if backend.can_lock or session.allow_unlocked:
        return
    reason, remedy = backend.kind.without_a_lock(backend)
    raise StatekitError(reason, f"{remedy}; --allow-unlocked writes without a lock.")


def warn_of_missing_locks(session: Session, backend: Backend, history: StateHistory) -> None:
    """A state does not say how Terraform locks it, but the last record of it may."""
    event = history.newest_event(("backup", "commit")) if backend.has_optional_locks else None
    if event and (absent := backend.missing_locks(event.write.state.reference)):
        options = "&".join(
            f"{name}={'true' if value is True else value}" for name, value in absent.items()
        )
        found = warning(
            f"run {event.entry.run} reached this state with {options}, which is missing here",
            "If Terraform still uses that, it is not locked out, and its digest goes stale.",
            backend.location,
        )
        session.note_once(found)


def wait_for_lock(session: Session, backend: Backend, take: Callable[[], None]) -> None:
    deadline, wait = time.monotonic() + session.lock_timeout, 0.05
    while True:
        try:
            return take()
        except LockedError:
            if time.monotonic() >= deadline:
                raise
        pause(min(wait * random.uniform(0.5, 1), max(deadline - time.monotonic(), 0)))
        wait = min(wait * 2, 0.5 if backend.is_local_file else 4)


class Locks:
    def __init__(self, session: Session, backends: Sequence[Backend]) -> None:
        self.session = session
        self.backends = sorted(backends, key=lambda backend: backend.identity)  # No deadlocks.
        self.transaction = new_transaction_id()
        self.info = LockInfo(operation=f"statekit {session.command}", info=f"run {session.run}")
        self.held: dict[str, Lock] = {}  # The lock that each state is written under.
        self.left_behind: list[Diagnostic] = []
        self._unsure: list[Backend] = []  # A request failed, and may have landed.
        self._claimed: list[Backend] = []
        self._borrowed: list[Backend] = []  # Their locks belong to a freeze, and stay.
        self._is_released = False

    def hold_during(self, work: Callable[[], T]) -> T:
        try:
            try:
                self._take_all()
                return work()
            finally:
                self._release_all()
        except KeyboardInterrupt:
            # A closing terminal ends the prompt first, so its signal may land just before this.
            self._release_all()
            raise

    def _take_all(self) -> None:
        states = [reference_to(backend) for backend in self.backends]
        opening = OpenTransaction(
            self.transaction, self.session.run, Process.current(), self.info.id, states
        )
        self.session.store.put(opening_name(self.transaction), opening)
        for backend in self.backends:
            with located(backend.location if len(self.backends) > 1 else None):
                self._wait_for(backend)

    def _wait_for(self, backend: Backend) -> None:
        try:
            if backend.can_lock:
                wait_for_lock(self.session, backend, lambda: self._take(backend))
        except LockedError as error:
            raise self._explained(backend, error) from None

    def _take(self, backend: Backend) -> None:
        self._unsure.append(backend)
        try:
            lock = backend.lock(self.info)
        except DeniedError:
            self._unsure.remove(backend)
            raise
        except LockedError as error:
            self._unsure.remove(backend)
            freeze = self.session.during_freeze and self._freeze_holding(backend, error)
            if not freeze:
                raise
            self._claim(backend, freeze)
            return
        self.held[backend.identity] = lock
        self._unsure.remove(backend)
        if self.session.during_freeze and self._freeze(backend):
            raise StatekitError(
                "the freeze's lock is gone, so others may have written meanwhile",
                "Run `statekit freeze` again, or leave out --during-freeze.",
            )

    def _freeze(self, backend: Backend) -> Freeze | None:
        return self.session.store.get(freeze_name(backend.identity), Freeze)

    def _freeze_holding(self, backend: Backend, error: LockedError) -> Freeze | None:
        freeze = self._freeze(backend)
        return freeze if freeze and freeze.lock_id == error.holder_id else None

    def _claim(self, backend: Backend, freeze: Freeze) -> None:
        store, name = self.session.store, claim_name(backend.identity)
        self._claimed.append(backend)
        if not store.put_new(name, Claim(self.transaction, self.session.run)):
            rival = store.get(name, Claim)
            raise LockedError(
                f"run {rival.run if rival else 'unknown'} is working on this frozen state",
                "Wait, or pass --lock-timeout 5m. If that run is dead, run `statekit recover`.",
            )
        if self._freeze(backend) != freeze:
            raise StatekitError("the freeze ended just now", "Run the command again.")
        self.held[backend.identity] = Lock(freeze.lock_id)
        self._borrowed.append(backend)

    def _explained(self, backend: Backend, error: LockedError) -> LockedError:
        """The store may know more of the holder than the lock says."""
        message = error.diagnostics[0].message
        with suppress(StatekitError):
            if freeze := self._freeze_holding(backend, error):
                hint = "Pass --during-freeze to work through it, or run `statekit unfreeze`."
                return LockedError(f"{message}, frozen for: {freeze.reason}", hint)
            for opening in self.session.store.all("open", OpenTransaction):
                if opening.lock_id == error.holder_id and not opening.process.is_alive():
                    hint = f"If that run is dead, run `statekit recover {opening.run}`."
                    return LockedError(message, hint)
        return error

    def _release_all(self) -> None:
        if self._is_released:
            return
        with uninterrupted():
            self._is_released = True
            for backend in reversed(self.backends):
                try:
                    self._release(backend)
                except StatekitError as error:
                    problem = f"its lock may still be held: {error.diagnostics[0].message}"
                    hint = "Run `statekit recover` once the server answers."
                    self.left_behind.append(Diagnostic(problem, hint, backend.location))
            if not self.left_behind:
                with suppress(StatekitError):  # `recover` clears one that is left.
                    self.session.store.storage.delete(opening_name(self.transaction))

    def _release(self, backend: Backend) -> None:
        if backend in self._claimed:
            release_claim(self.session, backend.identity, self.transaction)
        if backend.identity in self.held and backend not in self._borrowed:
            backend.unlock(self.held[backend.identity])
        elif backend in self._unsure and backend.lock_ends_with_process:
            backend.unlock(Lock(self.info.id))
        elif backend in self._unsure:
            backend.force_unlock(self.info.id)
