"""One transaction: check that it can be written, lock, read, get its writes, commit and unlock."""

from collections.abc import Callable
from dataclasses import replace

from msgspec import Struct

from statekit.backends.base import Backend
from statekit.errors import StatekitError, UnfinishedError
from statekit.store.events import refuse_unfinished
from statekit.store.history import StateHistory
from statekit.store.store import Store
from statekit.transaction.commit import commit, weaker_store_warning
from statekit.transaction.context import DeclinedError, Run, WriteOptions
from statekit.transaction.known_locks import learn_locks, missing_lock
from statekit.transaction.locks import Locks, require_lock
from statekit.transaction.model import PlannedWrite, Transaction
from statekit.transaction.outcomes import Outcome, failure
from statekit.transaction.stored_state import CurrentState, StoredState, missing

GetWrites = Callable[[list[CurrentState]], list[PlannedWrite]]


class TransactionRunner(Struct, frozen=True):
    store: Store
    options: WriteOptions
    run: Run

    def carry_out(self, transaction: Transaction, get_writes: GetWrites) -> Outcome:
        """`get_writes` is called under the locks, with the states as they are then."""
        locks = Locks(self.store, self.options, self.run, transaction.backends)

        def read_and_write() -> Outcome:
            histories = {b: StateHistory.of(self.store, b.identity) for b in transaction.backends}
            refuse_unfinished(name for history in histories.values() for name in history.names)
            states = [self.read(transaction, *pair) for pair in histories.items()]
            self._require_locks(transaction)  # The history may know of more.
            writes = get_writes(states)
            self._require_locks(transaction)  # So may the folder that was given for the proof.
            commit(self.store, self.run, locks, writes, states)
            return Outcome([planned.result for planned in writes])

        try:
            for backend in transaction.backends:
                with transaction.naming(backend):
                    _require(transaction, backend, backend.exists())  # Locking would create it.
                    require_lock(backend, allow_unlocked=self.options.allow_unlocked)
                    self.run.note_once(weaker_store_warning(self.store, backend))
            outcome = locks.hold_during(read_and_write)
        except DeclinedError:
            raise
        except StatekitError as error:
            outcome = failure(transaction.targets, error)
        if locks.left_behind:
            outcome.states[0].findings += locks.left_behind
            outcome.exit_code = UnfinishedError.exit_code
        return outcome

    def read(
        self, transaction: Transaction, backend: Backend, history: StateHistory
    ) -> CurrentState:
        learn_locks(backend, history, during_freeze=self.options.during_freeze)
        goes_on = self.options.allow_unlocked or self.options.accepts_read_only
        if goes_on and (problem := missing_lock(backend)):
            self.run.note_once(replace(problem, severity="warning", where=backend.location))
        with transaction.naming(backend):
            read = StoredState.read if transaction.overwrites else StoredState.read_checked
            live = read(backend)
            _require(transaction, backend, live.exists)
            return CurrentState(live, history)

    def _require_locks(self, transaction: Transaction) -> None:
        for backend in transaction.backends:
            with transaction.naming(backend):
                require_lock(backend, allow_unlocked=self.options.allow_unlocked)


def _require(transaction: Transaction, backend: Backend, exists: bool) -> None:
    if not exists and backend.identity not in transaction.may_be_missing:
        raise missing(backend, transaction.hint_if_missing)
