"""Several transactions. All are planned without locks and shown together. Then each is locked,
checked to be as it was planned, and written, in waves and after those that it depends on."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter

from statekit.backends.base import Backend
from statekit.errors import StatekitError, some, warning
from statekit.ordering import without_cycles
from statekit.store.events import refuse_unfinished, unfinished
from statekit.store.history import StateHistory
from statekit.store.store import Store
from statekit.transaction.context import Services
from statekit.transaction.locks import require_lock
from statekit.transaction.model import PlannedWrite, Transaction
from statekit.transaction.outcomes import Outcome, failure, skipped
from statekit.transaction.partners import PartnerSearch
from statekit.transaction.planning import check_partners_again, plan_writes, refuse_objections
from statekit.transaction.readers import Readers
from statekit.transaction.resuming import partly_done_run
from statekit.transaction.runner import TransactionRunner
from statekit.transaction.spool import Spool
from statekit.transaction.stored_state import CurrentState


class Fleet:
    """Its transactions go by their numbers."""

    def __init__(
        self, services: Services, runner: TransactionRunner, transactions: Sequence[Transaction]
    ) -> None:
        self.services, self.runner, self.transactions = services, runner, transactions
        self.options, self.run = runner.options, runner.run
        self.numbers, self.needs = range(len(transactions)), _dependencies(transactions)
        self.waves = [min(target.wave for target in each.targets) for each in transactions]
        self.readers = Readers(services.locator, transactions)
        self.spool = Spool()
        self.partners = PartnerSearch(services.locator, self.run.id, transactions)
        self.revisions: dict[str, int] = {}  # Of each state's history, when it was planned.
        self.writes: dict[int, list[PlannedWrite]] = {}
        self.outcomes: dict[int, Outcome] = {}
        self.blocked: set[int] = set()  # Failed, or skipped because of a failure.
        self.failed_readers: dict[int, int] = {}  # For each that is held back, by which.

    @property
    def all_writes(self) -> list[PlannedWrite]:
        return [planned for number in self.numbers for planned in self.writes.get(number, ())]

    def close(self) -> None:
        self.spool.close()

    def plan(self) -> list[Outcome]:
        sources = _by_number(self.transactions, lambda each: each.planned_after)
        self.services.workers.map(self._plan, self.numbers, "Planning", sources)
        self.readers.report_broken_outputs()
        for number in (n for n in self.writes if not self.transactions[n].is_forced):
            try:
                refuse_objections(self.transactions[number], self.writes[number])
            except StatekitError as error:
                self._set_outcome(number, failure(self.transactions[number].targets, error))
        for number in (n for n in sorted(self.blocked) if self.transactions[n].is_a_reader):
            self._hold_back(number, sources[number], sources)
        self._order_by_reading()
        return [self.outcomes[number] for number in self.numbers]

    def write(self) -> list[Outcome]:
        for number in TopologicalSorter(self.needs).static_order():
            self._skip_if_blocked(number)
        going = (self.writes[number] for number in self.numbers if self._has_work(number))
        if writing := {p.backend.identity for writes in going for p in writes if p.after}:
            shown = [state for number in self.numbers for state in self.outcomes[number].states]
            self.services.ask(shown, self.run.notes)
        self._count_states_due()
        # The states that are written were checked as a whole, and may be found half written.
        self.partners = PartnerSearch(
            self.services.locator, self.run.id, self.transactions, writing
        )
        for wave in sorted(set(self.waves)):
            members = [number for number in self.numbers if self.waves[number] == wave]
            index = {number: position for position, number in enumerate(members)}
            order = {index[n]: [index[m] for m in self.needs[n] if m in index] for n in members}
            self.services.workers.map(self._write, members, "Writing", order)
        return [self.outcomes[number] for number in self.numbers]

    def _hold_back(self, reader: int, read: set[int], sources: dict[int, set[int]]) -> None:
        for source in read - self.failed_readers.keys():
            self.failed_readers[source] = reader
            self._hold_back(reader, sources[source], sources)

    def _order_by_reading(self) -> None:
        """A state goes after those that it reads, unless the waves or the units say otherwise."""

        def sources(transaction: Transaction) -> set[str]:
            recorded = (self.readers.sources[backend.identity] for backend in transaction.backends)
            return transaction.planned_after.union(*recorded)

        wishes = _by_number(self.transactions, sources)
        for number, read in wishes.items():
            if self.transactions[number].is_a_check:
                read.clear()
            read -= {source for source in read if self.waves[source] > self.waves[number]}
        self.needs, cycles = without_cycles(wishes, self.needs)
        for cycle in cycles:
            text = f"these states read each other in a cycle: {_chain(self.transactions, cycle)}"
            self.run.note_once(
                warning(text, "One of them is written before a state that it reads.")
            )

    def _plan(self, number: int) -> None:
        transaction, store = self.transactions[number], self.services.store
        try:
            states = [
                self.runner.read(transaction, backend, _history_without_lock(store, backend))
                for backend in transaction.backends
            ]
            self.revisions |= {live.backend.identity: live.history.revision for live in states}
            writes = plan_writes(transaction, states, self.partners, self.readers)
            self._require_locks(transaction, writes)
            for planned in writes:
                is_needed = planned.after and not self.options.dry_run
                planned.fetch = self.spool.hold(planned.fetch()) if is_needed else bytes
            self.writes[number] = writes
            self._set_outcome(number, Outcome([planned.result for planned in writes]))
        except StatekitError as error:
            self._set_outcome(number, failure(transaction.targets, error))

    def _require_locks(self, transaction: Transaction, writes: list[PlannedWrite]) -> None:
        will_lock = len(self.transactions) == 1 or any(p.after or p.is_mark for p in writes)
        if will_lock and not self.options.accepts_read_only:
            for backend in transaction.backends:
                with transaction.naming(backend):
                    require_lock(backend, allow_unlocked=self.options.allow_unlocked)

    def _count_states_due(self) -> None:
        writes = self.all_writes
        if earlier := partly_done_run(self.services.store, self.run.batch, writes):
            self.run.id, self.run.states_due = earlier.run, earlier.states_due
        else:
            states = (state for outcome in self.outcomes.values() for state in outcome.states)
            unplanned = sum(state.status == "failed" for state in states)
            self.run.states_due = unplanned + sum(bool(planned.after) for planned in writes)

    def _set_outcome(self, number: int, outcome: Outcome) -> None:
        self.outcomes[number] = outcome
        if outcome.exit_code:
            self.blocked.add(number)

    def _has_work(self, number: int) -> bool:
        writes = self.writes.get(number, ())
        return number not in self.blocked and any(p.after or p.is_mark for p in writes)

    def _skip_if_blocked(self, number: int) -> None:
        reader = self.failed_readers.get(number)
        causes = self.needs[number] & self.blocked if reader is None else {reader}
        needed = [self.transactions[n] for n in sorted(causes)]
        failed = [transaction.backends[0].location for transaction in needed]
        if not failed and (self.options.keep_going or not self.blocked):
            return
        if self._has_work(number):
            reason = f"it depends on {some(failed)}" if failed else "another state failed"
            if reader is not None:
                reason = f"its reader {some(failed)} was not verified"
            hint = None if failed else "--keep-going writes the states that can be written."
            targets = self.transactions[number].targets
            self.outcomes[number] = skipped(targets, f"not written: {reason}", hint)
        self.blocked.add(number)

    def _write(self, number: int) -> None:
        self._skip_if_blocked(number)
        if self._has_work(number):
            get_writes = partial(self._unless_changed, number)
            self._set_outcome(number, self.runner.carry_out(self.transactions[number], get_writes))

    def _unless_changed(self, number: int, states: list[CurrentState]) -> list[PlannedWrite]:
        """With the same old bytes, all that was checked in planning still holds."""
        writes = self.writes[number]
        as_planned = {planned.backend.identity: planned.before for planned in writes}
        for live in states:
            before = as_planned[live.backend.identity]
            # Equal bytes have equal serials, so only a pulled state is parsed again.
            has_serial = live.backend.keeps_exact_bytes or live.summary.serial == before.serial
            if not (live.is_same_as(before) and has_serial):
                raise StatekitError("the state changed since it was planned", "Run it again.")
            if live.history.revision != self.revisions[live.backend.identity]:
                raise StatekitError("the history changed since it was planned", "Run it again.")
        check_partners_again(self.transactions[number], states, writes, self.partners)
        return writes


def _history_without_lock(store: Store, backend: Backend) -> StateHistory:
    """With no lock held, an unfinished transaction may simply be running."""
    history = StateHistory.of(store, backend.identity)
    for name in unfinished(history.names):
        opened = store.open_transactions.get(name.transaction)
        if opened is None or opened.process.is_alive() is False:
            since = store.record_names(backend.identity)
            refuse_unfinished(n for n in since if n.transaction == name.transaction)
    return history


def _by_number(
    transactions: Sequence[Transaction], identities: Callable[[Transaction], Iterable[str]]
) -> dict[int, set[int]]:
    """For each transaction, the others that have one of those states."""
    owners = {t.backend.identity: n for n, each in enumerate(transactions) for t in each.targets}
    return {
        number: {owners[name] for name in identities(each) if name in owners} - {number}
        for number, each in enumerate(transactions)
    }


def _chain(transactions: Sequence[Transaction], numbers: Iterable[int]) -> str:
    return " -> ".join(transactions[number].backends[0].location for number in numbers)


def _dependencies(transactions: Sequence[Transaction]) -> dict[int, set[int]]:
    needs = _by_number(transactions, lambda each: (n for t in each.targets for n in t.needs))
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        names = _chain(transactions, error.args[1])
        raise StatekitError(
            "states that exchange objects are written together, and that makes these depend on "
            f"each other in a cycle: {names}",
            "Run the move between states on its own first.",
        ) from None
    return needs
