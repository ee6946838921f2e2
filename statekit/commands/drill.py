"""`snapshots verify`: whether each state would come back from the store."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from statekit.backends.base import Backend
from statekit.backends.lock import age
from statekit.backends.readonly import ReadOnly
from statekit.errors import Diagnostic, StatekitError, note, plural
from statekit.locate.targets import Among, Selection, Target
from statekit.outcomes import Outcome, failure
from statekit.results import Result, StateResult
from statekit.services import Notes, Services
from statekit.store.blobs import DamagedSnapshotError, MissingKeyError
from statekit.store.store import age_in_seconds
from statekit.store.stored_state import StoredState, require_known
from statekit.store.timeline import Restorable, StoredTimeline


def verify_snapshots(services: Services, selection: Selection, max_age: float | None) -> Result:
    """With `max_age`, it reads only each state's newest content."""
    store, notes = services.store, Notes()
    catalogue = services.locator.catalogue
    if not catalogue.histories:
        raise StatekitError(
            f"the store {store.location} has no snapshots",
            "Check --store. `statekit backup` makes the first ones.",
        )
    drill = _Drill(services, max_age)
    if selection.is_given:
        targets = services.targets(selection, notes, Among.BOTH_IF_POSSIBLE)
    else:
        events = services.workers.map(
            lambda h: h.newest_event(), [*catalogue.histories.values()], "Reading"
        )
        states = sorted((e.write.state for e in events if e), key=lambda state: state.location)
        targets = [Target(ReadOnly(state.location, bytes), recorded_as=state) for state in states]
    outcomes = services.workers.map(drill.attempt, targets, "Verifying")
    results = [state for outcome in outcomes for state in outcome.states]
    if all(state.status == "skipped" for state in results):
        notes.append(Diagnostic("no state here has a current backup", "Run `statekit backup`."))
    is_sound = {state.status for state in results} - {"skipped"} == {"ok"}
    return Result(results, diagnostics=notes, exit_code=int(not is_sound))


class _Drill:
    def __init__(self, services: Services, max_age: float | None) -> None:
        self.catalogue, self.max_age = services.locator.catalogue, max_age
        self.blobs, self.fault_of = services.store.blobs, cache(self._fault_of)

    def attempt(self, target: Target) -> Outcome:
        try:
            return Outcome([self._check(target)])
        except StatekitError as error:
            return failure([target], error)

    def _check(self, target: Target) -> StateResult:
        backend, timeline = (
            target.backend,
            StoredTimeline(self.catalogue.history_of(target.identity)),
        )
        if not target.recorded_as:
            require_known(backend, timeline.history.names)
        findings = list(self._of_every_snapshot(timeline)) if self.max_age is None else []
        result = StateResult(backend.location, findings=findings)
        gone = timeline.found_gone()
        if gone and not target.recorded_as and _exists(backend):
            gone = None
        try:
            newest = next(timeline.restorable(backend), None)
        except StatekitError as error:
            if not any(each.severity == "error" for each in findings):  # Else it is said already.
                findings.append(_unread(error))
        else:
            findings += self._of_the_newest(newest, is_gone=bool(gone))
            result.serial = newest.recorded.summary.serial if newest else None
        if any(each.severity == "error" for each in findings):
            result.status = "failed"
        elif gone:
            result.status = "skipped"
            findings.append(note(f"the backup of {gone.record.time} found this state gone"))
        return result

    def _of_the_newest(self, newest: Restorable | None, *, is_gone: bool) -> Iterator[Diagnostic]:
        if newest is None:
            if not is_gone:
                text = "the store has no snapshot of this state"
                yield Diagnostic(text, "Run `statekit backup`.", code="no-snapshot")
            return
        time = newest.recorded.event.record.time
        if newest.damage:
            yield Diagnostic(
                f"the newest snapshot, of {time}, would not restore: {newest.damage.message}",
                "A restore would use the last good one. Repair the state if it is damaged, and run "
                "`statekit backup`.",
                code="damaged",
            )
        elif self.max_age is not None and age_in_seconds(time) > self.max_age and not is_gone:
            text = f"the newest snapshot is too old: it was taken {age(time)} ago, at {time}"
            yield Diagnostic(text, "Check that the backups still run.", code="too-old")
        elif state := newest.content.sound_state:
            size = plural(state.count(), "instance")
            yield note(f"the newest snapshot loads, with {size}, and is {age(time)} old")
        else:
            why = "OpenTofu encrypted it" if newest.content.is_undecrypted else "of its format"
            yield note(
                f"the newest snapshot matches its hash, and is {age(time)} old",
                f"It was not loaded, because {why}.",
            )

    def _of_every_snapshot(self, timeline: StoredTimeline) -> Iterator[Diagnostic]:
        snapshots, whole = timeline.snapshots(), 0
        for event in reversed(snapshots):
            if fault := self.fault_of(event.write.before.sha256 or ""):
                yield Diagnostic(fault.message, fault.hint, event.name.snapshot_id, code=fault.code)
            whole += not fault
        if snapshots:
            yield note(f"{whole} of {plural(len(snapshots), 'snapshot')} intact")

    def _fault_of(self, digest: str) -> Diagnostic | None:
        try:
            self.blobs.check(digest)
        except DamagedSnapshotError as error:
            hint = "Remove it with `statekit snapshots delete`."
            return Diagnostic(error.diagnostics[0].message, hint)
        except StatekitError as error:
            return _unread(error)
        return None


def _unread(error: StatekitError) -> Diagnostic:
    cause = error.diagnostics[0]
    if isinstance(error, MissingKeyError):
        return cause
    problem = f"statekit could not read the snapshot, which may be sound: {cause.message}"
    return Diagnostic(problem, cause.hint)


def _exists(backend: Backend) -> bool:
    with suppress(StatekitError):
        live = StoredState.read(backend)
        return bool(live.data) and not live.summary.blank
    return False
