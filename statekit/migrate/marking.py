"""`apply --mark-applied`: recording playbooks as applied, without running them."""

from functools import partial

from statekit.errors import note, some
from statekit.locate.targets import Target
from statekit.migrate.request import BoundRequest
from statekit.results import Result, StateResult
from statekit.store.history import StateHistory
from statekit.store.records import Applied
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
    done = set(live.in_effect.applied)
    if not live.exists and history.latest.version.lineage:
        done = set()  # Those belong to a state that is gone, and this mark is for the next one.
    asked = (Applied(b.name or "", b.fingerprint) for b in bound.playbooks[live.backend.identity])
    planned = PlannedWrite.unchanged(live)
    planned.playbooks = [playbook for playbook in asked if playbook not in done]
    if planned.playbooks and not dry_run:
        file_mark(store, run, planned, history)
    names = some(playbook.name for playbook in planned.playbooks) or "nothing new"
    planned.result.findings.append(
        note(f"{'would mark' if dry_run else 'marked'} as applied: {names}")
    )
    return planned.result
