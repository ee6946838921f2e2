"""All that is found in one state that can be read, and the playbook that cures it."""

from collections.abc import Iterator
from functools import cached_property

from statekit.address.model import InstanceAddress
from statekit.address.provider import PUBLIC_REGISTRIES, Source, parse_source
from statekit.commands.doctor import content, ownership, setting
from statekit.commands.doctor.accident import Accident
from statekit.commands.doctor.cure import Earlier, ObjectCures
from statekit.commands.doctor.schema_check import CURE, SchemaCheck
from statekit.commands.doctor.trial import Trial
from statekit.errors import Diagnostic, Severity, StatekitError, some, warning
from statekit.playbook.writer import DraftStep, write_playbook
from statekit.state.model import State
from statekit.state.objects import Object
from statekit.store.stored_state import StoredState
from statekit.store.timeline import Timeline
from statekit.terraform.binary import Program
from statekit.verify.scratch_workspace import ScratchWorkspace

NEED_CONFIGURATION = "version-constraint and unpinned"
HEADER = "Written by `statekit doctor`. Review it, then run `statekit apply FILE`."

_BY_HAND = (
    "A plan, and so the cure's proof, may fail until those are mended. Correct them first with "
    "`statekit edit`, or bring them back from a good copy with `statekit restore`."
)


class Diagnosis:
    def __init__(self, scratch: ScratchWorkspace, live: StoredState, state: State) -> None:
        self.scratch, self.live, self.state = scratch, live, state
        self.providers, self.trial = content.readable_providers(state), Trial(scratch, live, state)
        self.findings: list[Diagnostic] = []
        self.held: list[ownership.Holding] = []
        self.check: SchemaCheck | None = None
        self._accident: Accident | None = None

    def make(self) -> None:
        state, trial, marks = self.state, self.trial, content.Marks()
        trial.run()
        self.check = SchemaCheck(trial.schemas, self.providers) if trial.schemas else None
        if self.check and (program := trial.program) and trial.failures:
            self.check.reads_identities = not program.is_tofu and program.release >= (1, 12)
        self.held = ownership.holdings(self._checked(marks.objects(state)), self.providers)
        self.findings += [
            *content.check_providers(self.providers, self._severity_of_old_addresses),
            *ownership.duplicates_within(self.held),
            *content.check_keys(state),
            *content.check_dependencies(state),
            *marks.findings(),
            *(self.check.findings() if self.check else ()),
            *self._of_other_sources(),
            *self._of_the_configuration(),
        ]
        self.findings += self._of_an_accident()
        is_outdated = self.check and self.check.outdated and trial.failures.keys() == {"show"}
        self.findings += trial.findings(is_explained=self._has_an_error or bool(is_outdated))

    @property
    def _has_an_error(self) -> bool:
        return any(found.severity == "error" for found in self.findings)

    def _checked(
        self, objects: Iterator[tuple[InstanceAddress, Object]]
    ) -> Iterator[tuple[InstanceAddress, Object]]:
        is_from_a_file = bool(self.scratch.terraform_options.schemas_file)  # It may be trimmed.
        for address, found in objects:
            if self.check:
                self.check.see(address, found, has_all_types=not is_from_a_file)
            yield address, found

    @property
    def _severity_of_old_addresses(self) -> Severity | None:
        """They are right for the release that wrote them."""
        if program := self.trial.program:
            return "error" if program.release >= (0, 14) else None
        return "error" if self.state.writer >= (0, 14) else "warning"

    @cached_property
    def _successors(self) -> dict[Source, Source]:
        """For each provider that the folder lacks, the one of the same name that it has."""
        schemas, found = self.trial.schemas, {}
        for source in {p.source for p in self.providers.values() if not p.is_legacy}:
            names = schemas.names_like(source) if schemas and self.trial.failures else []
            others = [parse_source(name) for name in names if "/" in name]
            if len(others) == 1 and _in_any_registry(others[0]) != _in_any_registry(source):
                found[source] = others[0]
        return found

    def _of_other_sources(self) -> Iterator[Diagnostic]:
        for old, new in sorted(self._successors.items(), key=str):
            users = (address.resource for address, p in self.providers.items() if p.source == old)
            message = f"these use the provider {old}, and the folder has {new}"
            hint = f"Give them that one with `statekit replace-provider`. {CURE}"
            yield content.finding("provider-gone", "error", message, hint, users)

    def _of_the_configuration(self) -> Iterator[Diagnostic]:
        try:
            if configuration := self.scratch.configuration:
                used = set(self.providers.values())
                yield from setting.check_configuration(self.state, used, configuration)
        except StatekitError as error:  # What was found in the state still holds.
            cause = error.diagnostics[0]
            text = f"skipped the checks {NEED_CONFIGURATION}, since {cause.message}"
            yield warning(text, cause.hint, cause.where)

    @cached_property
    def _earlier(self) -> Earlier:
        if self.live.sound_state is None:
            return []
        timeline = Timeline.of(self.scratch.services.locator.store, self.live.backend)
        return sorted(timeline.earlier_states(self.live), key=lambda each: -each[1].serial)

    def _of_an_accident(self) -> Iterator[Diagnostic]:
        """A newer release does no harm by itself, so something else must be wrong too."""
        program = self.trial.program
        if program and (self._has_an_error or self.trial.failures or self.state.is_for_tofu):
            accident = Accident(self.state, program)
            if program.release >= (0, 12) and accident.is_wrong(self.state):
                self._accident = accident
                yield accident.finding([state for _, state in self._earlier])

    def cure(self) -> str | None:
        """The playbook's text. None if no step would help."""
        steps = list(self._of_providers())
        is_sick = self.check and any(f.severity == "error" for f in self.check.findings())
        objects = self.check and ObjectCures(
            self.state, self.check, self._earlier if is_sick else []
        )
        steps += objects.steps() if objects else ()
        if self._accident:
            steps.append(DraftStep("downgrade", {"to": self._accident.downgrade_to}))
        if not steps:
            return None
        left = []
        if objects and objects.incurable:
            names = some(objects.incurable, 30)
            left.append(f"No step cures {names}.")
            self.findings.append(warning(f"the cure leaves out {names}", _BY_HAND))
        return write_playbook("Cure the state", steps, [HEADER], left)

    def _of_providers(self) -> Iterator[DraftStep]:
        if any((f.code, f.severity) == ("legacy-provider", "error") for f in self.findings):
            program = self.trial.program or Program(self.state.is_for_tofu, ())
            yield DraftStep("upgrade", {"to": "tofu" if program.is_tofu else "1.x"})
        for old, new in sorted(self._successors.items(), key=str):
            yield DraftStep("replace_provider", {"from": str(old), "to": str(new)})
        yield from self.trial.steps_for_lost_providers()


def _in_any_registry(source: Source) -> Source:
    return source._replace(host=None) if source.host in PUBLIC_REGISTRIES else source
