"""`backup`: the exact bytes into the store, whatever they are."""

from functools import partial

from statekit.errors import StatekitError, warning
from statekit.locate.locator import reference_to
from statekit.locate.targets import Selection, Target
from statekit.results import Result, StateResult
from statekit.store.history import StateHistory
from statekit.store.records import RecordKind, Write
from statekit.store.store import Store, names_for, new_transaction_id
from statekit.transaction.commit import weaker_store_warning
from statekit.transaction.context import Run, Services
from statekit.transaction.outcomes import for_each
from statekit.transaction.stored_state import StoredState


def backup(services: Services, run: Run, selection: Selection) -> Result:
    run.notes += services.store.warnings()
    targets, work = services.targets(selection, run.notes), partial(_back_up, services.store, run)
    result = for_each(services.workers, targets, work, "Backing up", run.notes)
    result.run = run.id if any(state.snapshot for state in result.states) else None
    return result


def _back_up(store: Store, run: Run, target: Target) -> StateResult:
    """No lock is taken, so that it works during an apply or a freeze."""
    backend, history = target.backend, StateHistory.of(store, target.backend.identity)
    live = StoredState.read(backend)
    data = live.require()
    result = StateResult(backend.location)
    try:
        _ = live.state
    except StatekitError as error:
        if not live.is_undecrypted:
            problem = error.diagnostics[0].message
            result.findings.append(warning(f"stored as it is, but {problem}"))
    run.note_once(weaker_store_warning(store, backend))
    write = Write(reference_to(backend), live.summary)
    record, transaction = run.record([write]), new_transaction_id()
    # Listed again: the record must come after any run whose result it may have read.
    (name,) = names_for(
        record,
        RecordKind.BACKUP,
        transaction,
        StateHistory.of(store, target.backend.identity).last_stamp,
    )
    try:
        record.history = history.continued_by(name, record, write)
    except StatekitError as error:  # A backup is worth having whatever else is wrong.
        cause = error.diagnostics[0]
        problem = f"stored, but the state's history cannot be read: {cause.message}"
        result.findings.append(warning(problem, cause.hint, cause.where))
    with store.storing_blobs(transaction, {live.summary.sha256 or "": data}):
        store.file(record, name)
    result.snapshot, result.serial = name.snapshot_id, live.summary.serial
    return result
