"""Taking and releasing a transaction's locks, with a record of them for `recover`."""

import random
import shlex
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from statekit.backends.base import Backend, DeniedError
from statekit.backends.lock import FREEZE, Lock, LockInfo
from statekit.errors import Diagnostic, LockedError, StatekitError, located
from statekit.interrupts import pause, uninterrupted
from statekit.locate.locator import reference_to
from statekit.store.process import Process
from statekit.store.records import Claim, Freeze, OpenTransaction
from statekit.store.store import Store, new_transaction_id
from statekit.write.context import Run
from statekit.write.known_locks import missing_lock


def release_claim(store: Store, identity: str, transaction: str) -> None:
    claim = store.claims.get(identity)
    if claim and claim.transaction == transaction:
        store.claims.delete(identity)


def require_lock(backend: Backend, *, allow_unlocked: bool) -> None:
    backend.check_writable()
    if not allow_unlocked and (problem := missing_lock(backend)):
        raise StatekitError.of([problem])
    if backend.can_lock or allow_unlocked:
        return
    reason, remedy = backend.kind.without_a_lock(backend)
    raise StatekitError(reason, f"{remedy}; --allow-unlocked writes without a lock.")


def wait_for_lock(backend: Backend, timeout: float, take: Callable[[], None]) -> None:
    deadline, wait = time.monotonic() + timeout, 0.05
    while True:
        try:
            return take()
        except LockedError:
            if time.monotonic() >= deadline:
                raise
        pause(min(wait * random.uniform(0.5, 1), max(deadline - time.monotonic(), 0)))
        wait = min(wait * 2, 0.5 if backend.is_local_file else 4)


class Locks:
    """The locks of one transaction, held for the length of a `with` block. Their ID is in the store
    before any is taken, so that `recover` can free those of a process that was killed."""

    def __init__(
        self,
        run: Run,
        backends: Sequence[Backend],
        moves: Mapping[str, str] | None = None,
        thaws: Collection[str] = (),
    ) -> None:
        """`moves` and `thaws` are as in a `Group`."""
        self._moves, self._thaws = moves or {}, thaws
        self.store, self.options, self.run_id = run.store, run.options, run.id
        self.backends = sorted(backends, key=lambda backend: backend.identity)  # No deadlocks.
        self.transaction = new_transaction_id()
        self.info = LockInfo(operation=f"statekit {run.command}", info=f"run {run.id}")
        self.held: dict[str, Lock] = {}  # The lock that each state is written under.
        self.left_behind: list[Diagnostic] = []
        self._unsure: list[Backend] = []  # A request failed, and may have landed.
        self._claimed: list[Backend] = []
        self._borrowed: list[Backend] = []  # Their locks belong to a freeze, and stay.
        self._is_open = False

    def __enter__(self) -> None:
        try:
            self._take_all()
        except BaseException:
            self.release()
            raise

    def __exit__(self, *_: object) -> None:
        self.release()

    def _take_all(self) -> None:
        self._is_open = True
        states = [reference_to(backend) for backend in self.backends]
        record = self.info.to_json().decode()
        opened = OpenTransaction(
            self.transaction, self.run_id, Process.current(), self.info.id, states, record
        )
        self.store.open_transactions.put(self.transaction, opened)
        for backend in self.backends:
            with located(backend.location if len(self.backends) > 1 else None):
                self._wait_for(backend)

    def _wait_for(self, backend: Backend) -> None:
        try:
            take = self._take if backend.can_lock else self._require_free
            wait_for_lock(backend, self.options.lock_timeout, lambda: take(backend))
        except LockedError as error:
            raise self._explained(backend, error) from None

    def _require_free(self, backend: Backend) -> None:
        """Going without a lock of our own is no reason to write through someone else's."""
        if holder := backend.lock_holder():
            raise holder.refusal()

    def _take(self, backend: Backend) -> None:
        self._unsure.append(backend)
        try:
            lock = backend.lock(self._info_for(backend))
        except DeniedError:
            self._unsure.remove(backend)
            raise
        except LockedError as error:
            self._unsure.remove(backend)
            may_pass = self.options.during_freeze or backend.identity in self._thaws
            freeze = may_pass and self._freeze_holding(backend, error)
            if not freeze:
                raise
            self._claim(backend, freeze)
            return
        self.held[backend.identity] = lock
        self._unsure.remove(backend)
        if self.options.during_freeze and self._freeze(backend):
            raise StatekitError(
                "the freeze's lock is gone, so others may have written meanwhile",
                "Run `statekit freeze` again, or leave out --during-freeze.",
            )

    def _info_for(self, backend: Backend) -> LockInfo:
        if place := self._moves.get(backend.identity):
            return replace(self.info, operation=FREEZE, info=f"the state has moved to {place}")
        return self.info

    def freeze_old_places(self, run: str) -> None:
        """Their locks are kept, so that there is no moment at which Terraform could take one."""
        for backend in self.backends:
            is_ours = backend.identity in self.held and backend not in self._borrowed
            if backend.identity in self._moves and is_ours and not backend.is_local_file:
                info = self._info_for(backend)
                freeze = Freeze(
                    reference_to(backend), info.id, info.info, info.created, info.who, run
                )
                self.store.freezes.put(backend.identity, freeze)
                self._borrowed.append(backend)

    def _freeze(self, backend: Backend) -> Freeze | None:
        return self.store.freezes.get(backend.identity)

    def _freeze_holding(self, backend: Backend, error: LockedError) -> Freeze | None:
        freeze = self._freeze(backend)
        return freeze if freeze and freeze.lock_id == error.holder_id else None

    def _claim(self, backend: Backend, freeze: Freeze) -> None:
        backend.borrow_lock(freeze.state.reference)
        self._claimed.append(backend)
        if not self.store.claims.put_new(backend.identity, Claim(self.transaction, self.run_id)):
            other = self.store.claims.get(backend.identity)
            raise LockedError(
                f"run {other.run if other else 'unknown'} is working on this frozen state",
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
                if not backend.can_lock:
                    hint = f"Name the state with the freeze's locks. {hint}"
                return LockedError(f"{message}, frozen for: {freeze.reason}", hint)
            for opened in self.store.open_transactions.all():
                if opened.lock_id == error.holder_id and not opened.process.is_alive():
                    hint = f"If that run is dead, run `statekit recover {opened.run}`."
                    return LockedError(message, hint)
        return error

    def release(self) -> None:
        """Does nothing the second time."""
        if not self._is_open:
            return
        with uninterrupted():
            self._is_open = False
            for backend in reversed(self.backends):
                try:
                    self._release(backend)
                except StatekitError as error:
                    problem = f"its lock may still be held: {error.diagnostics[0].message}"
                    hint = f"Run `{self._recover_command()}` to free the lock {self.info.id}."
                    self.left_behind.append(Diagnostic(problem, hint, backend.location))
            if not self.left_behind:
                with suppress(StatekitError):  # `recover` clears one that is left.
                    self.store.open_transactions.delete(self.transaction)

    def _recover_command(self) -> str:
        store = ["--store", self.store.given] if self.store.given else []
        return shlex.join(["statekit", "recover", self.run_id, *store])

    def _release(self, backend: Backend) -> None:
        if backend in self._claimed:
            release_claim(self.store, backend.identity, self.transaction)
        if backend.identity in self.held and backend not in self._borrowed:
            backend.unlock(self.held[backend.identity])
        elif backend in self._unsure and backend.is_local_file:
            backend.unlock(Lock(self.info.id))
        elif backend in self._unsure:
            backend.force_unlock(self.info.as_lock())
