"""`backup`: the exact bytes into the store, whatever they are. It succeeds only if each state that
it stored could be restored, and none has vanished."""

import os
from contextlib import suppress
from functools import partial
from typing import Any

from msgspec.structs import replace

from statekit.backends.base import Backend
from statekit.errors import Diagnostic, PartlyDoneError, StatekitError, warning
from statekit.locate.locator import reference_to
from statekit.locate.targets import Among, Selection, Target
from statekit.outcomes import for_each
from statekit.results import Result, StateResult
from statekit.store.blobs import Protection
from statekit.store.history import StateHistory
from statekit.store.records import RecordKind, RecordName, RunRecord, StateSummary, Write
from statekit.store.store import NAME_A_LASTING_STORE, Store, names_for, new_transaction_id
from statekit.store.stored_state import StoredState
from statekit.store.timeline import StoredTimeline
from statekit.write.context import Run
from statekit.write.known_locks import with_known_locks
from statekit.write.plaintext import key_of, protection_for

_ALARMS = ("damaged", "vanished")


def backup(run: Run, selection: Selection) -> Result:
    services = run.services
    require_a_lasting_store(run.store)
    found = services.targets(selection, run.notes, Among.BOTH)
    targets = [each for each in found if not each.recorded_as or _was_there(run, each)]
    if not targets:
        raise StatekitError("there is no state to back up", "Check the locations.")
    result = for_each(services.workers, targets, partial(back_up, run), "Backing up", run.notes)
    result.run = run.id if any(state.snapshot for state in result.states) else None
    if any(each.code in _ALARMS for state in result.states for each in state.findings):
        result.exit_code = PartlyDoneError.exit_code
    return result


def require_a_lasting_store(store: Store) -> None:
    if store.is_throwaway:
        raise StatekitError(
            "the default store is lost when this CI job ends, and the backup would be too",
            NAME_A_LASTING_STORE,
            code="no-way-back",
        )


def _history_of(run: Run, target: Target) -> StateHistory:
    """A search has listed the whole store already."""
    if target.is_discovered:
        return run.services.locator.catalogue.history_of(target.identity)
    return StateHistory.of(run.store, target.identity)


def _was_there(run: Run, target: Target) -> bool:
    """Whether statekit has seen it, and no backup has reported it gone since."""
    with suppress(StatekitError):
        timeline = StoredTimeline(_history_of(run, target))
        return bool(timeline.newest()) and not timeline.found_gone()
    return True


def back_up(run: Run, target: Target) -> StateResult:
    """No lock is taken, so that it works during an apply or a freeze."""
    backend, history, live = target.backend, _history_of(run, target), _read(target)
    if not live.exists and target.is_discovered and _was_there(run, target):
        return _report_gone(run, target, history)
    timeline = StoredTimeline(history)
    if not live.exists and target.is_discovered and (gone := timeline.found_gone()):
        text = f"this state is still gone, as it was in the backup of {gone.record.time}"
        return StateResult(backend.location, "skipped", findings=[warning(text)])
    data, key = live.require(), key_of(backend)
    protection = protection_for(run, key, live.summary)
    result = StateResult(backend.location, serial=live.summary.serial)
    if damage := live.damage:
        text = f"the state is damaged, and was stored as it is: {damage.message}"
        hint = "`statekit log` shows its earlier contents, and `statekit rollback` puts one back."
        result.status, result.findings = "failed", [Diagnostic(text, hint, code="damaged")]
    elif live.is_opaque and not live.is_undecrypted:
        result.findings.append(warning("stored as it is, but statekit cannot read its format"))
    is_stand_in = timeline.is_stand_in(live.summary)
    if is_stand_in and not timeline.found_gone():
        result.status = "failed"
        result.findings.append(
            _vanished(timeline, "an empty one of another lineage is in its place")
        )
    # With the locks, so that a nightly backup by a bare URL does not make the store forget them.
    state = replace(reference_to(backend), reference=_reference_with_locks(backend, history))
    write = Write(state, live.summary, key=key, protection=protection.name, is_stand_in=is_stand_in)
    if _is_stored_already(history, live, protection):
        name, record = _record(run, history, write, history.last_stamp, result)
        run.store.file(record, name)
    else:
        # Listed again: the record must come after any run whose result it may have read.
        last_stamp = StateHistory.of(run.store, backend.identity).last_stamp
        name, record = _record(run, history, write, last_stamp, result)
        blobs = {live.summary.sha256 or "": (data, protection)}
        with run.store.storing_blobs(name.transaction, blobs):
            run.store.file(record, name)
    run.services.locator.aliases.record(backend)
    result.snapshot = name.snapshot_id
    return result


def _read(target: Target) -> StoredState:
    try:
        return StoredState.read(target.backend)
    except StatekitError:
        folder = target.recorded_as and target.recorded_as.folder
        if folder and not os.path.isdir(folder):  # With its folder, the way to it is gone.
            return StoredState(target.backend, None)
        raise


def _is_stored_already(history: StateHistory, live: StoredState, protection: Protection) -> bool:
    """As the state's newest content, which `prune` never takes, and so it needs no shielding."""
    with suppress(StatekitError):
        newest = StoredTimeline(history).newest()
        digest = live.summary.sha256 or ""
        if newest and newest.summary.sha256 == digest and not newest.is_pruned:
            is_protected = newest.event.write.protection == protection.name
            return is_protected and history.store.blobs.holds(digest, live.require(), protection)
    return False


def _record(
    run: Run, history: StateHistory, write: Write, last_stamp: int, result: StateResult
) -> tuple[RecordName, RunRecord]:
    record = run.record([write])
    (name,) = names_for(record, RecordKind.BACKUP, new_transaction_id(), last_stamp)
    try:
        record.history = history.continued_by(name, record, write)
    except StatekitError as error:  # A backup is worth having whatever else is wrong.
        cause = error.diagnostics[0]
        problem = f"stored, but the state's history cannot be read: {cause.message}"
        result.findings.append(warning(problem, cause.hint, cause.where))
    return name, record


def _report_gone(run: Run, target: Target, history: StateHistory) -> StateResult:
    """A record with no content says so to the next backup, which then stays quiet."""
    problem = _vanished(StoredTimeline(history), "it is now gone or has no bytes")
    result = StateResult(target.backend.location, "failed", findings=[problem])
    last = history.newest_event()
    assert last is not None
    write = Write(last.write.state, StateSummary())
    name, record = _record(run, history, write, history.last_stamp, result)
    run.store.file(record, name)
    return result


def _vanished(timeline: StoredTimeline, what: str) -> Diagnostic:
    last = timeline.newest()
    assert last is not None
    return Diagnostic(
        f"statekit last saw this state at {last.event.record.time}, and {what}",
        "If that is not intended, `statekit copy --from-backup` brings it back. Later backups will "
        "not report it again.",
        code="vanished",
    )


def _reference_with_locks(backend: Backend, history: StateHistory) -> dict[str, Any]:
    with suppress(StatekitError):  # A history that cannot be read is reported afterwards.
        return with_known_locks(backend, history).reference()
    return backend.reference()
