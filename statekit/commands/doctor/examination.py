"""Runs every check on each state, then those that compare states, and repairs digests."""

from collections import defaultdict
from collections.abc import Iterator

from statekit.address.model import InstanceAddress
from statekit.backends.base import Backend
from statekit.commands.doctor import content, ownership, setting
from statekit.commands.doctor.content import finding
from statekit.errors import Diagnostic, StatekitError, note, plural, some, warning
from statekit.locate.targets import Selection, Target
from statekit.outcomes import for_each
from statekit.results import Listing, Result, StateResult
from statekit.services import Services
from statekit.state.codec import load_leniently
from statekit.state.model import State
from statekit.state.objects import Object
from statekit.store.events import refuse_unfinished
from statekit.store.store import Store
from statekit.store.stored_state import StoredState
from statekit.terraform.terragrunt import is_unit
from statekit.verify.scratch_workspace import ScratchWorkspace, TerraformOptions
from statekit.write.context import Run
from statekit.write.locks import Locks

_NEED_CONFIGURATION = "version-constraint and unpinned"
_FOR_SCHEMAS = "It needs the providers. In an initialised folder, add `--dir .`, or use --schemas."
_FOR_CONFIGURATION = "They need the configuration. Name its folder with --dir."


def examine(
    run: Run, selection: Selection, terraform_options: TerraformOptions, *, fix: bool
) -> Result:
    services = run.services
    targets = services.targets(selection, run.notes)
    examination = _Examination(services, terraform_options)
    result = for_each(services.workers, targets, examination.of, "Examining", run.notes)
    by_location = {state.location: state for state in result.states}
    for location, found in examination.across_states():
        by_location[location].findings.append(found)
    run.notes.extend(examination.skipped_checks())
    if fix:
        _repair_digests(
            run,
            [(t.backend, s) for t, s in zip(targets, result.states, strict=True)],
        )
    for state in result.states:
        if any(found.severity == "error" for found in state.findings):
            state.status, result.exit_code = "failed", result.exit_code or 1
    return result


class _Examination:
    def __init__(self, services: Services, terraform_options: TerraformOptions) -> None:
        self.services, self.terraform_options = services, terraform_options
        self.held: dict[str, list[ownership.Holding]] = {}
        self.lack_schemas: list[str] = []
        self.lack_configuration: list[str] = []
        self.lineages: defaultdict[str, list[str]] = defaultdict(list)

    def of(self, target: Target) -> StateResult:
        live = StoredState.read(target.backend)
        result = Listing(target.backend.location, findings=list(setting.check_backend(live)))
        result.findings += setting.check_for_errored_state(live)
        if live.is_undecrypted or live.encryption:
            message = "the state is encrypted, so only OpenTofu can read it"
            hint = "With STATEKIT_PASSPHRASE set, statekit examines its content too."
            result.findings.append(finding("tofu-only", "info", message, hint))
            if not live.encryption:
                return result
        try:
            state, faults = load_leniently(live.plain)
        except StatekitError as error:
            if not result.findings:
                raise
            raise StatekitError.of([*error.diagnostics, *result.findings]) from error
        result.serial = state.serial
        result.findings += faults
        is_legacy = state.writer < (0, 13)
        options = self.terraform_options.for_target(target)
        with ScratchWorkspace(
            self.services, target.backend, options, is_legacy=is_legacy
        ) as scratch:
            self._check_state(state, scratch, result, len(live.plain))
        return result

    def _check_state(
        self, state: State, scratch: ScratchWorkspace, result: Listing, size: int
    ) -> None:
        providers, marks = content.readable_providers(state), content.Marks()
        schemas = scratch.schemas() if scratch.is_requested else None
        self.lack_schemas += [result.location] * (schemas is None)
        too_new: list[InstanceAddress] = []

        def objects() -> Iterator[tuple[InstanceAddress, Object]]:
            for address, found in marks.objects(state):
                if schemas and address in providers and address.resource.mode == "managed":
                    schema = schemas.find(providers[address].source, address.resource)
                    too_new.extend(
                        [address] if schema and found.schema_version > schema.version else []
                    )
                yield address, found

        held = self.held[result.location] = ownership.holdings(objects(), providers)
        self.lineages[state.lineage].append(result.location)
        result.findings += [
            *content.check_providers(providers),
            *ownership.duplicates_within(held),
            *content.check_keys(state),
            *content.check_dependencies(state),
            *marks.findings(),
        ]
        if too_new:
            message = "a newer provider than yours wrote these"
            hint = (
                "Terraform will refuse them. Select the newer provider, or use a `reimport` step. "
                "If the attributes fit the older schema, a `set` step can lower `schema_version` "
                "under `fields`."
            )
            result.findings.append(finding("schema-too-new", "error", message, hint, too_new))
        used = set(providers.values())
        try:
            # A Terragrunt unit's configuration would have to be downloaded first.
            is_at_hand = scratch.is_requested or not (scratch.folder and is_unit(scratch.folder))
            if is_at_hand and scratch.configuration:
                result.findings += setting.check_configuration(state, used, scratch.configuration)
            else:
                self.lack_configuration.append(result.location)
        except StatekitError as error:  # What was found in the state still holds.
            cause = error.diagnostics[0]
            text = f"skipped the checks {_NEED_CONFIGURATION}, since {cause.message}"
            result.findings.append(warning(text, cause.hint, cause.where))
        result.details["inventory"] = {
            "format": state.format,
            "terraform_version": state.terraform_version or None,
            "lineage": state.lineage,
            "providers": sorted({str(provider.source) for provider in used}),
            "instances": state.count(),
            "size": size,
        }

    def skipped_checks(self) -> Iterator[Diagnostic]:
        for checks, locations, hint in (
            ("the check schema-too-new", self.lack_schemas, _FOR_SCHEMAS),
            (f"the checks {_NEED_CONFIGURATION}", self.lack_configuration, _FOR_CONFIGURATION),
        ):
            if locations:
                yield note(f"skipped {checks} for {plural(len(locations), 'state')}", hint)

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
