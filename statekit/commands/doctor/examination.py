"""Runs every check on each state, then those that compare states, and repairs digests."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from statekit.backends.base import Backend
from statekit.commands.doctor import ownership, setting
from statekit.commands.doctor.content import finding
from statekit.commands.doctor.diagnosis import HEADER, NEED_CONFIGURATION, Diagnosis
from statekit.commands.doctor.trial import Trial
from statekit.errors import Diagnostic, StatekitError, note, plural, some, with_advice
from statekit.files import OutputFile
from statekit.locate.targets import Selection, Target
from statekit.outcomes import for_each
from statekit.results import Listing, Result, StateResult
from statekit.services import Services
from statekit.state.codec import load, load_leniently
from statekit.store.events import refuse_unfinished
from statekit.store.store import Store
from statekit.store.stored_state import StoredState
from statekit.terraform.binary import BinaryError
from statekit.terraform.error_text import remedy_for
from statekit.verify.scratch_workspace import ScratchWorkspace, TerraformOptions
from statekit.write.context import Run
from statekit.write.locks import Locks

_UNKNOWN = b'{"version": 4}'  # Stands for a content that only OpenTofu can read.


def examine(
    run: Run,
    selection: Selection,
    terraform_options: TerraformOptions,
    playbook: Path | None,
    *,
    fix: bool,
) -> Result:
    services = run.services
    targets = services.targets(selection, run.notes)
    if playbook and len(targets) > 1:
        raise StatekitError("a cure is for one state", "Name one, or leave out --playbook.")
    file = (
        OutputFile(playbook, "a cure", lambda data: HEADER.encode() in data) if playbook else None
    )
    examination = _Examination(services, terraform_options, file)
    result = for_each(services.workers, targets, examination.of, "Examining", run.notes)
    by_location = {state.location: state for state in result.states}
    for location, found in examination.across_states():
        by_location[location].findings.append(found)
    run.notes.extend(examination.skipped_checks())
    if examination.has_written_a_cure:
        result.details["playbook_file"] = str(playbook)
    elif playbook:
        run.notes.append(note(f"no step cures what was found, so {playbook} was not written"))
    if fix:
        _repair_digests(
            run,
            [(t.backend, s) for t, s in zip(targets, result.states, strict=True)],
        )
    for state in result.states:
        if any(found.severity == "error" for found in state.findings):
            state.status, result.exit_code = "failed", result.exit_code or 1
    return result


def _read(backend: Backend) -> StoredState:
    try:
        return StoredState.read(backend)
    except BinaryError as error:
        if remedy := remedy_for(str(error)):
            raise StatekitError.of(with_advice(error.diagnostics, remedy)) from error
        raise


class _Examination:
    def __init__(
        self, services: Services, terraform_options: TerraformOptions, file: OutputFile | None
    ) -> None:
        self.services, self.terraform_options, self.file = services, terraform_options, file
        self.held: dict[str, list[ownership.Holding]] = {}
        self.skipped: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self.lineages: defaultdict[str, list[str]] = defaultdict(list)
        self.has_written_a_cure = False

    def of(self, target: Target) -> StateResult:
        live, options = _read(target.backend), self.terraform_options.for_target(target)
        result = Listing(target.backend.location, findings=list(setting.check_backend(live)))
        result.findings += setting.check_for_errored_state(live)
        if live.is_undecrypted or live.encryption:
            message = "the state is encrypted, so only OpenTofu can read it"
            hint = "With STATEKIT_PASSPHRASE set, statekit examines its content too."
            result.findings.append(finding("tofu-only", "info", message, hint))
            if not live.encryption:
                self.skipped["its content", "Set STATEKIT_PASSPHRASE."].append(result.location)
                with ScratchWorkspace(self.services, target.backend, options) as scratch:
                    (trial := Trial(scratch, live, load(_UNKNOWN))).run()
                result.findings += trial.findings(is_explained=False)
                return result
        try:
            state, faults = load_leniently(live.plain)
        except StatekitError as error:
            if not result.findings:
                raise
            raise StatekitError.of([*error.diagnostics, *result.findings]) from error
        result.serial = state.serial
        with ScratchWorkspace(self.services, target.backend, options) as scratch:
            diagnosis = Diagnosis(scratch, live, state)
            diagnosis.findings += faults
            diagnosis.make()
            if self.file and (text := diagnosis.cure()):
                self.file.write(text.encode())
                self.has_written_a_cure = True
            self._note(diagnosis, result)
        return result

    def _note(self, diagnosis: Diagnosis, result: Listing) -> None:
        state, trial = diagnosis.state, diagnosis.trial
        result.findings += diagnosis.findings
        self.held[result.location] = diagnosis.held
        self.lineages[state.lineage].append(result.location)
        if trial.obstacle:
            checks = ["the provider schemas"] * (trial.schemas is None) + ["a real plan"]
            checks += [f"the checks {NEED_CONFIGURATION}"] * (trial.scratch.folder is None)
            self.skipped[", ".join(checks), trial.obstacle].append(result.location)
        result.details["inventory"] = {
            "format": state.format,
            "terraform_version": state.terraform_version or None,
            "lineage": state.lineage,
            "providers": sorted({str(each.source) for each in diagnosis.providers.values()}),
            "instances": state.count(),
            "size": len(diagnosis.live.plain),
        }

    def skipped_checks(self) -> Iterator[Diagnostic]:
        for (checks, hint), locations in sorted(self.skipped.items()):
            yield finding(
                "skipped",
                "info",
                f"not checked in {plural(len(locations), 'state')}: {checks}",
                hint,
            )

    def across_states(self) -> Iterator[tuple[str, Diagnostic]]:
        yield from ownership.duplicates_across(dict(sorted(self.held.items())))
        for lineage, locations in self.lineages.items():
            for location in locations if lineage and len(locations) > 1 else ():
                others = some(sorted(set(locations) - {location}), 3)
                message = f"it has the lineage of {others}, so one began as a copy of the other"
                hint = "Check which is in use: Terraform will let either be pushed over the other."
                yield location, Diagnostic(message, hint, None, "warning", "duplicate-lineage")


def _repair_digest(store: Store, backend: Backend) -> None:
    refuse_unfinished(store.record_names(backend.identity))
    if backend.digest:
        backend.digest.update(StoredState.read(backend).require())


def _repair_digests(run: Run, examined: list[tuple[Backend, StateResult]]) -> None:
    """Only where the state itself is sound: a digest must not make a damaged one look right."""
    stale = [
        (backend, result)
        for backend, result in examined
        if result.status != "failed"
        and any(f.code == setting.STALE_DIGEST for f in result.findings)
    ]
    if stale:
        plan = note("set the digest in DynamoDB to that of the state as it is now")
        run.services.ask(
            [StateResult(backend.location, findings=[plan]) for backend, _ in stale], run.notes
        )
    for backend, result in stale:
        locks = Locks(run, [backend])
        try:
            with locks:
                _repair_digest(run.store, backend)
        except StatekitError as error:
            result.findings += error.diagnostics
            continue
        finally:
            locks.release()  # A signal may have landed just as the block was about to do this.
        rest = [found for found in result.findings if found.code != setting.STALE_DIGEST]
        result.findings = [*rest, *locks.left_behind, note("the digest is repaired")]
