"""`backup`: the exact bytes into the store, whatever they are."""

from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from statekit.backends.base import Backend
from statekit.errors import StatekitError, warning
from statekit.locate.locator import reference_to
from statekit.locate.targets import Selection, Target
from statekit.outcomes import for_each
from statekit.results import Result, StateResult
from statekit.store.history import StateHistory
from statekit.store.records import RecordKind, Write
from statekit.store.store import Store, names_for, new_transaction_id
from statekit.store.stored_state import StoredState
from statekit.write.context import Run
from statekit.write.known_locks import with_known_locks
from statekit.write.plaintext import weaker_store_warning


def backup(run: Run, selection: Selection) -> Result:
    services = run.services
    run.notes.extend(run.store.warnings())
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
    # With the locks, so that a nightly backup by a bare URL does not make the store forget them.
    state = replace(reference_to(backend), reference=_reference_with_locks(backend, history))
    write = Write(state, live.summary)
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
    run.services.locator.aliases.record(backend)
    result.snapshot, result.serial = name.snapshot_id, live.summary.serial
    return result


def _reference_with_locks(backend: Backend, history: StateHistory) -> dict[str, Any]:
    with suppress(StatekitError):  # A history that cannot be read is reported afterwards.
        return with_known_locks(backend, history).reference()
    return backend.reference()
