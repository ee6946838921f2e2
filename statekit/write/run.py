"""The write path, in order, for one state or a thousand.

`_plan` works everything out and changes nothing. `_write` takes the locks, checks that the plan
still holds, and commits it. Each stage returns a frozen value, and no check changes what it checks.
"""

from collections.abc import Collection, Sequence
from contextlib import closing

from msgspec.structs import replace

from statekit.errors import DeclinedError, PartlyDoneError, StatekitError
from statekit.outcomes import Outcome, combine, failure
from statekit.results import Result, weakest_verdict
from statekit.store.stored_state import CurrentState
from statekit.verify.case import Proof
from statekit.verify.verifier import Prover
from statekit.write.commit import commit
from statekit.write.conservation import conserve, destinations_first
from statekit.write.context import Allow, Run
from statekit.write.fleet import Fleet, Schedule
from statekit.write.locks import Locks
from statekit.write.objections import objections_to, refuse, with_readers_checked
from statekit.write.partners import PartnerSearch
from statekit.write.plaintext import key_to_match
from statekit.write.plan import Plan, PlannedWrite, Review
from statekit.write.proposal import Group, Job
from statekit.write.readers import Readings
from statekit.write.reading import read, require_locks, require_unchanged, require_writable
from statekit.write.resuming import continuing_a_partly_done_run
from statekit.write.spool import Spool
from statekit.write.way_back import require_a_way_back, undo_by_versions


def execute(run: Run, job: Job) -> Result:
    """Plans every group, asks once, and writes them in order."""
    if run.options.dry_run:
        return dry_run(run, job)[0]
    run.notes.extend(run.store.warnings())
    run, fleet = replace(run, batch=job.batch), _fleet(run, job)
    if len(job.groups) == 1:  # It is planned under its locks, so nothing can come between.
        return _report(run, [_write(run, job, fleet, job.groups[0])])
    with closing(Spool()) as spool:
        plans = _plan_without_locks(run, job, fleet, spool)
        schedule = Schedule(run, fleet, plans)
        writing = schedule.states_to_write()
        if writing:
            run.services.ask(schedule.results(), run.notes)
        run = continuing_a_partly_done_run(run, plans)
        outcomes = schedule.carry_out(
            lambda plan: _write(run, job, fleet, plan.group, plan, writing)
        )
    return _report(run, outcomes)


def dry_run(run: Run, job: Job) -> tuple[Result, list[Plan]]:
    """Stops before the question, and takes no lock."""
    fleet = _fleet(run, job)
    plans = _plan_without_locks(run, job, fleet, None)
    run.notes.extend(fleet.order_of_writing(plans)[1])
    return _report(run, [plan.outcome() for plan in plans]), plans


def _plan(run: Run, job: Job, fleet: Fleet, group: Group, before: list[CurrentState]) -> Plan:
    with fleet.prover.verifier(group.targets) as verifier:
        proposals = job.propose(before, verifier)
        transfers = conserve(proposals)
        writes = [
            PlannedWrite.of(
                proposal, transfers[proposal.identity], key_to_match(proposal, proposals)
            )
            for proposal in destinations_first(proposals, transfers)
        ]
        objections = objections_to(proposals, transfers)
        doubles = PartnerSearch(run, fleet.backends).objections(before, writes)
        warnings = refuse([*objections, *doubles], run.options, group)
        require_a_way_back(run, group, writes)
        staying = [each for each in proposals if each.identity not in group.moves]
        proofs = verifier.verify(staying)  # A place that is left empty fits no code.
        reviews = {
            each.identity: Review.of(
                each,
                [*transfers[each.identity].findings, *warnings[each.identity]],
                proofs.get(each.identity, Proof()),
                Readings.of(each, fleet.index),
            )
            for each in proposals
        }
    return Plan(group, writes, reviews)


def _write(
    run: Run,
    job: Job,
    fleet: Fleet,
    group: Group,
    plan: Plan | None = None,
    also_written: Collection[str] = (),
) -> Outcome:
    """One transaction. A group that comes without a plan is planned once it is locked."""
    locks = Locks(run, group.backends, group.moves, group.thaws)
    try:
        require_writable(run, group)
        with locks:
            before = read(run, group, is_locked=True)
            require_locks(run, group)  # The history may know of more locks than the location.
            if plan is None:
                plan = _plan_and_ask(run, job, fleet, group, before)
                run = replace(run, states_due=len(plan.states_written))
            require_unchanged(plan, before)
            _require_no_doubles(run, fleet, plan, before, also_written)
            outcome = commit(run, locks, plan, before)
            outcome.undo = [*undo_by_versions(run, plan)] if run.store.is_throwaway else ()
    except DeclinedError:
        raise
    except StatekitError as error:
        outcome = failure(group.targets, error)
    finally:
        locks.release()  # A signal may have landed just as the block was about to do this.
    if locks.left_behind:
        outcome.states[0].findings += locks.left_behind
        return replace(outcome, exit_code=PartlyDoneError.exit_code)
    return outcome


def _plan_and_ask(
    run: Run, job: Job, fleet: Fleet, group: Group, before: list[CurrentState]
) -> Plan:
    plan = _plan(run, job, fleet, group, before)
    plan = with_readers_checked(plan, [plan], run.options)
    require_locks(run, group)  # The folder that was given for the proof may show more.
    if plan.states_written:
        run.services.ask(plan.outcome().states, run.notes)
    return plan


def _plan_without_locks(run: Run, job: Job, fleet: Fleet, spool: Spool | None) -> list[Plan]:
    def attempt(group: Group) -> Plan:
        plan = _plan(run, job, fleet, group, read(run, group, is_locked=False))
        will_be_locked = plan.has_work or len(job.groups) == 1
        if will_be_locked and not run.is_only_a_plan:
            require_locks(run, group)
        return plan.kept_in(spool)

    plans = fleet.plan_each(attempt)
    return [_unless_it_breaks_readers(run, plan, plans) for plan in plans]


def _unless_it_breaks_readers(run: Run, plan: Plan, plans: Sequence[Plan]) -> Plan:
    try:
        return with_readers_checked(plan, plans, run.options)
    except StatekitError as error:
        return Plan.refused(plan.group, error)


def _require_no_doubles(
    run: Run, fleet: Fleet, plan: Plan, before: list[CurrentState], also_written: Collection[str]
) -> None:
    """Partners are not locked, and the user may have taken long to answer. Those that this run
    writes too were checked as a whole, and may now be found half written."""
    if Allow.FORCE not in run.options.allow:
        search = PartnerSearch(run, fleet.backends, skipped=also_written)
        refuse(search.objections(before, plan.writes), run.options, plan.group)


def _fleet(run: Run, job: Job) -> Fleet:
    targets = [target for group in job.groups for target in group.targets]
    prover = job.prover or Prover(run.services, run.options.verification, targets)
    return Fleet(run.services, job.groups, prover)


def _report(run: Run, outcomes: Sequence[Outcome]) -> Result:
    states = [state for outcome in outcomes for state in outcome.states]
    wrote = not run.options.dry_run and any(state.status == "changed" for state in states)
    went_on = run.options.keep_going and any(not outcome.exit_code for outcome in outcomes)
    result = combine(outcomes, run.notes, is_partial=wrote or went_on)
    result.verdict = weakest_verdict(result.states)
    result.run = run.id if wrote else None
    if wrote and run.store.is_throwaway:
        result.details["undo"] = [command for outcome in outcomes for command in outcome.undo]
    return result
