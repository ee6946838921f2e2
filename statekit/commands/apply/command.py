"""`plan`, `apply` and `apply --mark-applied`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from statekit.commands.apply.job import playbook_job
from statekit.commands.apply.request import BoundRequest, Request
from statekit.commands.apply.saved_plan import plan_and_save
from statekit.errors import Diagnostic, StatekitError, note, some
from statekit.locate.targets import Selection, Target
from statekit.outcomes import for_each
from statekit.playbook.edit.blocks import as_blocks
from statekit.results import Result, StateResult
from statekit.store.history import StateHistory
from statekit.store.records import Applied, InEffect
from statekit.store.stored_state import CurrentState, StoredState
from statekit.verify.verifier import Verifier
from statekit.write.context import Run
from statekit.write.proposal import HistoryEntry, Job, Proposal
from statekit.write.recording import file_mark
from statekit.write.run import dry_run, execute


def apply(run: Run, selection: Selection, request: Request) -> Result:
    return execute(run, playbook_job(run, _bind(run, selection, request)))


def plan(
    run: Run, selection: Selection, request: Request, out: Path | None, *, as_hcl: bool
) -> Result:
    if out and as_hcl:
        raise StatekitError("--out does not go with --format hcl", "Redirect the output instead.")
    bound = _bind(run, selection, request)
    if out:
        return plan_and_save(run, bound, out)
    job = playbook_job(run, bound)
    return _plan_as_blocks(run, job) if as_hcl else dry_run(run, job)[0]


def mark(run: Run, selection: Selection, request: Request) -> Result:
    """Records the playbooks as applied. Takes no lock, since that would create a missing state."""
    bound = _bind(run, selection, request)
    run.notes.extend([*bound.warnings(), *run.store.warnings()])
    work = partial(_mark, replace(run, batch=bound.batch), bound)
    return for_each(run.services.workers, bound.targets, work, "Marking", run.notes)


def _bind(run: Run, selection: Selection, request: Request) -> BoundRequest:
    targets = run.services.unsharded_targets(selection, run.notes)
    return BoundRequest(run.services.locator, request, targets, selection.shard)


def _plan_as_blocks(run: Run, job: Job) -> Result:
    """What the blocks cannot express is an error of that state."""
    blocks: dict[str, list[str]] = {}
    problems: list[Diagnostic] = []

    def with_blocks(proposal: Proposal) -> Proposal:
        if proposal.draft is None:
            return proposal
        blocks[proposal.draft.location], found = as_blocks(proposal.draft, [*proposal.changes])
        problems.extend(found)
        return replace(proposal, findings=[*proposal.findings, *found])

    def propose(states: list[CurrentState], verifier: Verifier) -> Sequence[Proposal]:
        return [with_blocks(proposal) for proposal in job.propose(states, verifier)]

    result, _ = dry_run(run, replace(job, propose=propose))
    result.exit_code, result.details = result.exit_code or int(bool(problems)), {"blocks": blocks}
    return result


def _mark(run: Run, bound: BoundRequest, target: Target) -> StateResult:
    history = StateHistory.of(run.store, target.backend.identity)
    live = CurrentState(StoredState.read(target.backend), history)
    # What a state had that is gone does not count, since this mark is for the next one.
    done = InEffect() if not live.exists and history.latest.version.lineage else live.in_effect
    books = bound.playbooks[live.backend.identity]
    asked = (Applied(book.name or "", book.fingerprint, book.series) for book in books)
    new = [playbook for playbook in asked if not done.has(playbook)]
    if new and not run.options.dry_run:
        file_mark(run, live, HistoryEntry(playbooks=new))
    names = some(playbook.name for playbook in new) or "nothing new"
    said = note(f"{'would mark' if run.options.dry_run else 'marked'} as applied: {names}")
    return StateResult(
        live.backend.location, "unchanged", serial=live.summary.serial, findings=[said]
    )
