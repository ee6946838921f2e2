"""The locks that Terraform is known to take on a state, which its URL may leave out.

Holding one kind of lock does not stop someone who takes another, and a write that lacks the lock
table leaves a digest there that makes Terraform refuse the state.
"""

from collections.abc import Iterator
from typing import Any

from statekit.backends.base import Backend, LockWitness
from statekit.errors import Diagnostic
from statekit.store.history import StateHistory
from statekit.store.records import RUN_RECORD_KINDS, RecordKind, StateRef


def learn_locks(backend: Backend, history: StateHistory, *, during_freeze: bool = False) -> None:
    """From the store. The locator has already added the folders."""
    if not backend.lock_options.may_be_incomplete:
        return
    found = list(_recorded(history))
    if during_freeze and (freeze := history.store.freezes.get(backend.identity)):
        found.append(_witness("the freeze", freeze.state))
    names = {witness.name for witness in backend.lock_options.witnesses}
    backend.lock_options.witnesses += tuple(
        witness for witness in found if witness.name not in names
    )


def _recorded(history: StateHistory) -> Iterator[LockWitness]:
    """The newest record of each kind, back to one that settles the matter: a write, which passed
    this check or was allowed not to, a run that had Terraform's own options from a folder, or a
    backup that is recent enough to carry all the locks that were known."""
    kinds = set(RUN_RECORD_KINDS)
    for name in reversed(history.names):
        if name.kind in kinds and (event := history.event(name)):
            kinds.remove(name.kind)
            yield _witness(f"run {name.run}", event.write.state)
            has_all = name.kind == RecordKind.BACKUP and event.record.format_version >= 3
            if name.kind == RecordKind.COMMIT or event.write.state.folder or has_all:
                return


def _witness(name: str, state: StateRef) -> LockWitness:
    return LockWitness(name, lambda: state.reference)


def _lacking(backend: Backend) -> Iterator[tuple[str, dict[str, Any]]]:
    for witness in backend.lock_options.witnesses:
        if (reference := witness.reference()) and backend.lock_options.missing(reference):
            yield witness.name, reference


def missing_lock(backend: Backend) -> Diagnostic | None:
    for name, reference in _lacking(backend):
        options = "&".join(
            f"{option}={'true' if value is True else value}"
            for option, value in backend.lock_options.missing(reference).items()
        )
        return Diagnostic(
            f"{name} reached this state with {options}, which is missing here",
            f"Terraform would not be kept out, or would find a stale digest. Add {options} to the "
            "URL, or name the state's folder. If Terraform no longer uses that lock, "
            "--allow-unlocked writes without it.",
            code="missing-lock",
        )
    return None


def with_known_locks(backend: Backend, history: StateHistory) -> Backend:
    """For a command that has no flag to go without them."""
    learn_locks(backend, history)
    for _, reference in list(_lacking(backend)):
        backend = backend.lock_options.completed_by(reference)
    return backend
