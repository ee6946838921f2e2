"""`backup`: the exact bytes into the store, whatever they are."""

from functools import partial

from statekit.errors import StatekitError, warning
from statekit.locate.locator import reference_to
from statekit.locate.targets import Selection, Target
from statekit.results import Result, StateResult
from statekit.store.history import StateHistory
from statekit.store.records import Write
from statekit.store.store import names_for, new_transaction_id
from statekit.transaction.commit import warn_of_weaker_store
from statekit.transaction.context import Session
from statekit.transaction.outcomes import for_each
from statekit.transaction.stored_state import StoredState


def backup(session: Session, selection: Selection) -> Result:
    session.notes += session.store.warnings()
    return for_each(session, session.targets(selection), partial(_store, session), "Backing up")


def _store(session: Session, target: Target) -> StateResult:
    """No lock is taken, so that it works during an apply or a freeze."""
    backend, history = target.backend, _history(session, target)
    live = StoredState.read(backend)
    data = live.require()
    result = StateResult(backend.location)
    try:
        _ = live.state
    except StatekitError as error:
        if not live.is_undecrypted:
            problem = error.diagnostics[0].message
            result.findings.append(warning(f"stored as it is, but {problem}"))
    warn_of_weaker_store(session, backend)
    write = Write(reference_to(backend), live.summary)
    entry, transaction = session.entry([write]), new_transaction_id()
    # Listed again: the record must come after any run whose result it may have read.
    (name,) = names_for(entry, "backup", transaction, _history(session, target).last_stamp)
    try:
        entry.history = history.continued_by(name, entry, write)
    except StatekitError as error:  # A backup is worth having whatever else is wrong.
        cause = error.diagnostics[0]
        problem = f"stored, but the state's history cannot be read: {cause.message}"
        result.findings.append(warning(problem, cause.hint, cause.where))
    with session.store.keeping(transaction, {live.summary.sha256 or "": data}):
        session.store.file(entry, name)
    result.snapshot, result.serial = name.snapshot_id, live.summary.serial
    return result


def _history(session: Session, target: Target) -> StateHistory:
    return StateHistory.of(session.store, target.backend.identity)
