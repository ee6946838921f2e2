"""Reading a group's states, and the conditions that they must meet to be written."""

from dataclasses import replace

from statekit.backends.base import Backend
from statekit.errors import StatekitError
from statekit.store.events import refuse_unfinished, unfinished
from statekit.store.history import StateHistory
from statekit.store.store import Store
from statekit.store.stored_state import CurrentState, StoredState, missing
from statekit.write.context import Run
from statekit.write.known_locks import learn_locks, missing_lock
from statekit.write.locks import require_lock
from statekit.write.plaintext import regain_key
from statekit.write.plan import Plan
from statekit.write.proposal import Group


def require_writable(run: Run, group: Group) -> None:
    """What can be checked before a lock is taken."""
    for backend in group.backends:
        with group.naming(backend):
            _require_to_exist(group, backend, backend.exists())  # Locking would create it.
            require_lock(backend, allow_unlocked=run.options.allow_unlocked)


def require_locks(run: Run, group: Group) -> None:
    for backend in group.backends:
        with group.naming(backend):
            require_lock(backend, allow_unlocked=run.options.allow_unlocked)


def read(run: Run, group: Group, *, is_locked: bool) -> list[CurrentState]:
    """Refuses a state that an interrupted run has begun to write, so that `recover` finds it as
    that run left it."""
    histories = [StateHistory.of(run.store, backend.identity) for backend in group.backends]
    if is_locked:
        refuse_unfinished(name for history in histories for name in history.names)
    else:
        for backend, history in zip(group.backends, histories, strict=True):
            _refuse_a_dead_run(run.store, backend, history)
    return [_read(run, group, *pair) for pair in zip(group.backends, histories, strict=True)]


def require_unchanged(plan: Plan, states: list[CurrentState]) -> None:
    """With the same old bytes and the same history, all that was checked in planning holds."""
    writes = {write.backend.identity: write for write in plan.writes}
    for live in states:
        write = writes[live.backend.identity]
        if not live.is_unwritten_since(write.before):
            raise StatekitError("the state changed since it was planned", "Run it again.")
        if live.history.revision != write.revision:
            raise StatekitError("the history changed since it was planned", "Run it again.")


def _read(run: Run, group: Group, backend: Backend, history: StateHistory) -> CurrentState:
    learn_locks(backend, history, during_freeze=run.options.during_freeze)
    goes_on = run.options.allow_unlocked or run.is_only_a_plan
    if goes_on and (problem := missing_lock(backend)):
        run.note_once(replace(problem, severity="warning", where=backend.location))
    with group.naming(backend):
        live = StoredState.read(backend) if group.overwrites else StoredState.read_checked(backend)
        _require_to_exist(group, backend, live.exists)
        current = CurrentState(live, history)
        if not run.options.allow_plaintext:
            regain_key(current)
        return current


def _refuse_a_dead_run(store: Store, backend: Backend, history: StateHistory) -> None:
    """With no lock held, an unfinished transaction may simply be running."""
    for name in unfinished(history.names):
        opened = store.open_transactions.get(name.transaction)
        if opened is None or opened.process.is_alive() is False:
            since = store.record_names(backend.identity)
            refuse_unfinished(n for n in since if n.transaction == name.transaction)


def _require_to_exist(group: Group, backend: Backend, exists: bool) -> None:
    if not exists and backend.identity not in group.may_be_missing:
        raise missing(backend, group.hint_if_missing)
