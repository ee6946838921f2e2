"""`apply --mark-applied`: recording playbooks as applied, without running them."""

from functools import partial

from statekit.errors import note, some
from statekit.locate.targets import Target
from statekit.migrate.request import BoundRequest
from statekit.results import Result, StateResult
from statekit.store.history import StateHistory
from statekit.store.records import Applied, InEffect
from statekit.store.store import Store
from statekit.transaction.context import Run, Services
from statekit.transaction.model import PlannedWrite
from statekit.transaction.outcomes import for_each
from statekit.transaction.recording import file_mark
from statekit.transaction.stored_state import CurrentState, StoredState


def mark_applied(services: Services, run: Run, bound: BoundRequest, *, dry_run: bool) -> Result:
    """Takes no lock, since locking would create a state that does not exist yet."""
    run.notes += [*bound.warnings(), *services.store.warnings()]
    run.batch = bound.batch
    work = partial(_mark, services.store, run, bound, dry_run)
    return for_each(services.workers, bound.targets, work, "Marking", run.notes)


def _mark(
    store: Store, run: Run, bound: BoundRequest, dry_run: bool, target: Target
) -> StateResult:
    history = StateHistory.of(store, target.backend.identity)
    live = CurrentState(StoredState.read(target.backend), history)
    done = live.in_effect
    if not live.exists and history.latest.version.lineage:
        done = (
            InEffect()
        )  # Those belong to a state that is gone, and this mark is for the next one.
    books = bound.playbooks[live.backend.identity]
    asked = (Applied(book.name or "", book.fingerprint, book.series) for book in books)
    planned = PlannedWrite.unchanged(live)
    planned.playbooks = [playbook for playbook in asked if not done.has(playbook)]
    if planned.playbooks and not dry_run:
        file_mark(store, run, planned, history)
    names = some(playbook.name for playbook in planned.playbooks) or "nothing new"
    planned.result.findings.append(
        note(f"{'would mark' if dry_run else 'marked'} as applied: {names}")
    )
    return planned.result
