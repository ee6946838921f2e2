"""The run protocol. One transaction locks before it reads. Several are planned unlocked and shown
together; then each is locked, checked by hash and written."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from graphlib import CycleError, TopologicalSorter

from statekit.backends.base import Backend
from statekit.errors import StatekitError, UnfinishedError, located, some
from statekit.results import Result
from statekit.store.events import refuse_unfinished, unfinished
from statekit.store.history import StateHistory
from statekit.store.records import OpenTransaction
from statekit.transaction.commit import commit, warn_of_weaker_store
from statekit.transaction.conservation import check_conservation
from statekit.transaction.context import DeclinedError, Session
from statekit.transaction.locks import Locks, opening_name, require_lock, warn_of_missing_locks
from statekit.transaction.model import PlannedWrite, Spool, Transaction
from statekit.transaction.outcomes import Outcome, combine, failure, skipped
from statekit.transaction.partners import PartnerSearch
from statekit.transaction.resuming import partly_done_run
from statekit.transaction.stored_state import CurrentState, StoredState, missing


def execute(session: Session, jobs: Sequence[Transaction]) -> Result:
    if not session.dry_run:
        session.notes += session.store.warnings()
    named = {backend.identity: backend for job in jobs for backend in job.backends}
    if len(jobs) == 1 and not session.dry_run:
        prepare = partial(_plan_and_ask, session, jobs[0], PartnerSearch(session, named))
        return _result(session, [_transact(session, jobs[0], prepare)])
    with closing(Spool()) as spool:
        return _Fleet(session, jobs, named, spool).run()


def _result(session: Session, outcomes: Sequence[Outcome]) -> Result:
    wrote = any(state.status == "changed" for outcome in outcomes for state in outcome.states)
    result = combine(session, outcomes, is_partial=wrote or _went_on(session, outcomes))
    result.run = session.run if wrote or result.run else None
    return result


def _went_on(session: Session, outcomes: Sequence[Outcome]) -> bool:
    return session.keep_going and any(not outcome.exit_code for outcome in outcomes)


def _plan(
    job: Transaction, lives: list[CurrentState], partners: PartnerSearch
) -> list[PlannedWrite]:
    """Every command's writes come through here, in a dry run too."""
    proposals = job.compute(lives)
    check_conservation(lives, proposals)
    for proposal in proposals:
        for found in partners.doubles(proposal, lives, proposals):
            is_error = found.severity == "error"
            (proposal.objections if is_error else proposal.result.findings).append(found)
        if job.is_forced:
            proposal.result.findings += [
                replace(o, severity="warning") for o in proposal.objections
            ]
    if not job.is_forced:
        _refuse_objections(proposals)
    return proposals


def _refuse_objections(proposals: Sequence[PlannedWrite]) -> None:
    found = [
        replace(objection, where=proposal.backend.location if len(proposals) > 1 else None)
        for proposal in proposals
        for objection in proposal.objections
    ]
    if found:
        hint = f"{found[-1].hint or ''}\nNothing was written. --force writes it anyway.".strip()
        raise StatekitError.of([*found[:-1], replace(found[-1], hint=hint)])


def _check_partners_again(
    job: Transaction,
    lives: list[CurrentState],
    proposals: list[PlannedWrite],
    partners: PartnerSearch,
) -> None:
    """They are not locked, and the question may have been open for long."""
    if not job.is_forced:
        for proposal in proposals:
            doubles = partners.doubles(proposal, lives, proposals)
            proposal.objections += [found for found in doubles if found.severity == "error"]
        _refuse_objections(proposals)


def _plan_and_ask(
    session: Session, job: Transaction, partners: PartnerSearch, lives: list[CurrentState]
) -> list[PlannedWrite]:
    proposals = _plan(job, lives, partners)
    session.states_due = sum(bool(proposal.after) for proposal in proposals)
    if session.states_due:
        session.ask([proposal.result for proposal in proposals])
        _check_partners_again(job, lives, proposals, partners)
    return proposals


def _read(
    session: Session, job: Transaction, backend: Backend, history: StateHistory
) -> CurrentState:
    warn_of_missing_locks(session, backend, history)
    with located(backend.location if len(job.targets) > 1 else None):
        live = StoredState.read(backend) if job.overwrites else StoredState.read_checked(backend)
        _require(job, backend, live.exists)
        return CurrentState(live, history)


def _require(job: Transaction, backend: Backend, exists: bool) -> None:
    if not exists and backend.identity not in job.may_be_missing:
        raise missing(backend, job.hint_if_missing)


def _transact(
    session: Session, job: Transaction, prepare: Callable[[list[CurrentState]], list[PlannedWrite]]
) -> Outcome:
    locks = Locks(session, job.backends)

    def read_and_write() -> Outcome:
        histories = {b: StateHistory.of(session.store, b.identity) for b in job.backends}
        refuse_unfinished(name for history in histories.values() for name in history.names)
        lives = [_read(session, job, *pair) for pair in histories.items()]
        proposals = prepare(lives)
        commit(locks, proposals, lives)
        return Outcome([proposal.result for proposal in proposals])

    try:
        for backend in job.backends:
            with located(backend.location if len(job.targets) > 1 else None):
                _require(job, backend, backend.exists())  # Locking would create it.
                require_lock(session, backend)
                warn_of_weaker_store(session, backend)
        outcome = locks.hold_during(read_and_write)
    except DeclinedError:
        raise
    except StatekitError as error:
        outcome = failure(job.targets, error)
    if locks.left_behind:
        outcome.states[0].findings += locks.left_behind
        outcome.exit_code = UnfinishedError.exit_code
    return outcome


class _Fleet:
    def __init__(
        self,
        session: Session,
        jobs: Sequence[Transaction],
        named: Mapping[str, Backend],
        spool: Spool,
    ) -> None:
        self.session, self.jobs, self.named, self.spool = session, jobs, named, spool
        self.revisions: dict[str, int] = {}  # Of each state's history, when it was planned.
        self.writing: set[str] = set()
        self.needs = _dependencies(jobs)
        self.proposals: dict[int, list[PlannedWrite]] = {}
        self.outcomes: dict[int, Outcome] = {}
        self.blocked: set[int] = set()  # Failed, or skipped because of a failure.

    def run(self) -> Result:
        session, numbers = self.session, range(len(self.jobs))
        session.workers.map(self._plan, numbers, "Planning")
        if session.dry_run:
            outcomes = [self.outcomes[number] for number in numbers]
            return combine(session, outcomes, is_partial=_went_on(session, outcomes))
        for number in TopologicalSorter(self.needs).static_order():
            self._skip_if_blocked(number)
        going = [p for n, found in self.proposals.items() if n not in self.blocked for p in found]
        if any(proposal.after for proposal in going):
            session.ask([state for n in numbers for state in self.outcomes[n].states])
        self.writing = {proposal.backend.identity for proposal in going if proposal.after}
        self._count_states_due()
        waves = [min(target.wave for target in job.targets) for job in self.jobs]
        for wave in sorted(set(waves)):
            members = [number for number in numbers if waves[number] == wave]
            index = {number: position for position, number in enumerate(members)}
            order = {index[n]: [index[m] for m in self.needs[n] if m in index] for n in members}
            session.workers.map(self._write, members, "Writing", order)
        return _result(session, [self.outcomes[number] for number in numbers])

    def _count_states_due(self) -> None:
        planned = [proposal for found in self.proposals.values() for proposal in found]
        if earlier := partly_done_run(self.session, planned):
            self.session.run, self.session.states_due = earlier.run, earlier.states_due
        else:
            states = (state for outcome in self.outcomes.values() for state in outcome.states)
            unplanned = sum(state.status == "failed" for state in states)
            self.session.states_due = unplanned + sum(bool(p.after) for p in planned)

    def _plan(self, number: int) -> None:
        job, session = self.jobs[number], self.session
        try:
            lives = [_read(session, job, b, _unlocked_history(session, b)) for b in job.backends]
            self.revisions |= {live.backend.identity: live.history.revision for live in lives}
            proposals = _plan(job, lives, PartnerSearch(session, self.named))
            # A dry run refuses what its real run would. `plan` has no real run, nor its flags.
            is_locked = len(self.jobs) == 1 or any(p.after or p.is_mark for p in proposals)
            for proposal in proposals:
                if is_locked and session.command != "plan":
                    with located(proposal.backend.location if len(proposals) > 1 else None):
                        require_lock(session, proposal.backend)
                keep = proposal.after and not session.dry_run
                proposal.fetch = self.spool.hold(proposal.fetch()) if keep else bytes
            self.proposals[number] = proposals
            self._settle(number, Outcome([proposal.result for proposal in proposals]))
        except StatekitError as error:
            self._settle(number, failure(job.targets, error))

    def _settle(self, number: int, outcome: Outcome) -> None:
        self.outcomes[number] = outcome
        if outcome.exit_code:
            self.blocked.add(number)

    def _has_work(self, number: int) -> bool:
        proposals = self.proposals.get(number, ())
        return number not in self.blocked and any(p.after or p.is_mark for p in proposals)

    def _skip_if_blocked(self, number: int) -> None:
        failed = [
            self.jobs[n].backends[0].location for n in self.needs[number] if n in self.blocked
        ]
        if not failed and (self.session.keep_going or not self.blocked):
            return
        if self._has_work(number):
            reason = f"it depends on {some(failed)}" if failed else "another state failed"
            hint = None if failed else "--keep-going writes the states that can be written."
            self.outcomes[number] = skipped(
                self.jobs[number].targets, f"not written: {reason}", hint
            )
        self.blocked.add(number)

    def _write(self, number: int) -> None:
        self._skip_if_blocked(number)
        if not self._has_work(number):
            return
        prepare = partial(self._unless_changed, number)
        self._settle(number, _transact(self.session, self.jobs[number], prepare))

    def _unless_changed(self, number: int, lives: list[CurrentState]) -> list[PlannedWrite]:
        """With the same old bytes, all that was checked in planning still holds."""
        proposals = self.proposals[number]
        planned = {proposal.backend.identity: proposal.before for proposal in proposals}
        for live in lives:
            before = planned[live.backend.identity]
            # Equal bytes have equal serials, so only a pulled state is parsed again.
            is_same = live.is_same_as(before)
            if not (
                is_same and (live.backend.keeps_exact_bytes or live.summary.serial == before.serial)
            ):
                raise StatekitError("the state changed since it was planned", "Run it again.")
            if live.history.revision != self.revisions[live.backend.identity]:
                raise StatekitError("the history changed since it was planned", "Run it again.")
        # The states that this command writes were checked as a whole, and may be half written.
        partners = PartnerSearch(self.session, self.named, skipped=self.writing)
        _check_partners_again(self.jobs[number], lives, proposals, partners)
        return proposals


def _unlocked_history(session: Session, backend: Backend) -> StateHistory:
    """With no lock held, an unfinished transaction may simply be running."""
    store = session.store
    history = StateHistory.of(store, backend.identity)
    for name in unfinished(history.names):
        opening = store.get(opening_name(name.transaction), OpenTransaction)
        if opening is None or opening.process.is_alive() is False:
            since = store.record_names(backend.identity)
            refuse_unfinished(n for n in since if n.transaction == name.transaction)
    return history


def _dependencies(jobs: Sequence[Transaction]) -> dict[int, set[int]]:
    owners = {t.backend.identity: n for n, job in enumerate(jobs) for t in job.targets}
    needs = {
        number: {owners[name] for t in job.targets for name in t.needs if name in owners} - {number}
        for number, job in enumerate(jobs)
    }
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        names = " -> ".join(jobs[number].backends[0].location for number in error.args[1])
        raise StatekitError(
            f"with the states that exchange objects taken as one, these form a cycle: {names}",
            "Run the move between states on its own first.",
        ) from None
    return needs
