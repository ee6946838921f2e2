"""The way into the write protocol. One transaction locks before it reads. Several are planned
without locks and shown together, as `fleet.py` describes."""

from collections.abc import Sequence
from contextlib import closing

from statekit.results import Result, weakest_verdict
from statekit.transaction.context import Run, Services, WriteOptions
from statekit.transaction.fleet import Fleet
from statekit.transaction.model import PlannedWrite, Transaction
from statekit.transaction.outcomes import Outcome, combine
from statekit.transaction.partners import PartnerSearch
from statekit.transaction.planning import check_partners_again, plan_writes, refuse_objections
from statekit.transaction.readers import Readers
from statekit.transaction.runner import TransactionRunner
from statekit.transaction.stored_state import CurrentState


def execute(
    services: Services, options: WriteOptions, run: Run, transactions: Sequence[Transaction]
) -> Result:
    if options.dry_run:
        return plan_only(services, options, run, transactions)[0]
    run.notes += services.store.warnings()
    runner = TransactionRunner(services.store, options, run)
    if len(transactions) == 1:
        outcomes = [_lock_and_plan(services, runner, transactions[0])]
    else:
        with closing(Fleet(services, runner, transactions)) as fleet:
            fleet.plan()
            outcomes = fleet.write()
    states = [state for outcome in outcomes for state in outcome.states]
    wrote = any(state.status == "changed" for state in states)
    result = combine(outcomes, run.notes, is_partial=wrote or _went_on(options, outcomes))
    result.verdict = weakest_verdict(result.states)
    result.run = run.id if wrote or any(state.snapshot for state in states) else None
    return result


def plan_only(
    services: Services, options: WriteOptions, run: Run, transactions: Sequence[Transaction]
) -> tuple[Result, list[PlannedWrite]]:
    """Takes no lock. The planned writes hold their changes, and no longer their bytes."""
    fleet = Fleet(services, TransactionRunner(services.store, options, run), transactions)
    outcomes = fleet.plan()
    result = combine(outcomes, run.notes, is_partial=_went_on(options, outcomes))
    result.verdict = weakest_verdict(result.states)
    return result, fleet.all_writes


def _went_on(options: WriteOptions, outcomes: Sequence[Outcome]) -> bool:
    return options.keep_going and any(not outcome.exit_code for outcome in outcomes)


def _lock_and_plan(
    services: Services, runner: TransactionRunner, transaction: Transaction
) -> Outcome:
    run = runner.run
    partners = PartnerSearch(services.locator, run.id, [transaction])

    def plan_and_ask(states: list[CurrentState]) -> list[PlannedWrite]:
        readers = Readers(services.locator, [transaction])
        writes = plan_writes(transaction, states, partners, readers)
        readers.report_broken_outputs()
        if not transaction.is_forced:
            refuse_objections(transaction, writes)
        run.states_due = sum(bool(planned.after) for planned in writes)
        if run.states_due:
            services.ask([planned.result for planned in writes], run.notes)
            check_partners_again(transaction, states, writes, partners)
        return writes

    return runner.carry_out(transaction, plan_and_ask)
