"""Having the folder's own program load, show and plan the state, in a scratch copy."""

from collections.abc import Callable, Iterator
from functools import cached_property

from statekit.commands.doctor.content import finding
from statekit.errors import Diagnostic, StatekitError, warning
from statekit.playbook.edit.draft import Draft
from statekit.playbook.writer import DraftStep
from statekit.state.model import State
from statekit.state.schemas import Schemas
from statekit.store.stored_state import StoredState, to_stored
from statekit.terraform.binary import BinaryError, Program
from statekit.terraform.error_text import error_titles, remedy_for
from statekit.terraform.plan import TerraformPlan
from statekit.verify.candidates import Candidates
from statekit.verify.lost_providers import lost_providers, steps_to_successors
from statekit.verify.options import Level
from statekit.verify.scratch_workspace import ScratchWorkspace
from statekit.verify.scrubbing import scrubbing

_GO_BACK = "`statekit log` shows the last writes, and `statekit rollback` goes back before one."


class Trial:
    def __init__(self, scratch: ScratchWorkspace, live: StoredState, state: State) -> None:
        self.scratch, self.live, self.state = scratch, live, state
        self.program: Program | None = None
        self.obstacle: str | None = None  # What to do so that the program can run.
        self.doubts: list[Diagnostic] = []  # What fails without the state too.
        self.failures: dict[str, StatekitError] = {}  # By what the program cannot do.
        self.is_initialised = False

    def run(self) -> None:
        if self.scratch.folder is None:
            self.obstacle = "Name the state's initialised folder with --dir."
            return
        mirror = self.scratch.mirror
        try:
            self.program = mirror.known_program
        except StatekitError as error:
            if mirror.program:  # One that the user named must be there.
                raise
            self.obstacle = f"statekit {error.diagnostics[0].message}. Name it with --binary."
            return
        if self.program.release < (0, 12):
            self.obstacle = f"{self.program} cannot describe its providers or a plan."
            return
        self.scratch.services.workers.announce(f"Trying {self.live.backend.location}")
        if self._loads():
            self._try("show", mirror.show_state)
            self._plan()

    def _failure_of(self, work: Callable[[], object]) -> BinaryError | None:
        backend = self.live.backend
        try:
            with scrubbing(Draft("", self.state), Candidates(self.scratch.services, []), backend):
                work()
        except BinaryError as error:
            return error
        return None

    def _try(self, verb: str, work: Callable[[], object]) -> None:
        if failure := self._failure_of(work):
            self.failures[verb] = failure

    def _loads(self) -> bool:
        mirror = self.scratch.mirror
        mirror.lends_providers = False  # Then it is `init` that finds fault with them, not a plan.
        self._try("load", lambda: mirror.load(self.live.data))
        if self.failures and (failure := self._failure_of(lambda: mirror.load(None))):
            self.failures, self.obstacle = {}, "Run `terraform init` in the folder."
            if not mirror.lacks_only_an_init(failure):
                self._doubt("initialise", failure)
        self.is_initialised = self.obstacle is None
        return self.is_initialised and not self.failures

    def _plan(self) -> None:
        if not Level.unless_asked().wants_a_plan:
            self.obstacle = "STATEKIT_VERIFY rules out a plan."
            return
        mirror = self.scratch.mirror
        self._try("plan", mirror.plan)
        if failure := self.failures.get("plan"):
            mirror.load(None)
            bare = self._failure_of(mirror.plan)
            if bare and _titles(failure) <= _titles(bare):
                self._doubt("plan", self.failures.pop("plan"))

    def _doubt(self, verb: str, failure: StatekitError) -> None:
        said = failure.diagnostics[0].hint or ""
        message = f"{self.program} cannot {verb} this folder, with the state or without it"
        self.doubts.append(warning(message, f"{said}\n{remedy_for(said) or ''}".strip()))

    @cached_property
    def schemas(self) -> Schemas | None:
        given = self.scratch.terraform_options.schemas
        return given or (self.scratch.read_schemas() if self.is_initialised else None)

    def findings(self, *, is_explained: bool) -> Iterator[Diagnostic]:
        """The program's own words are left out where another error says more."""
        yield from self.doubts
        if "plan" in self.failures and (lost := lost_providers(self.failures["plan"])):
            yield finding(
                "provider-gone",
                "error",
                f"the code no longer has {', '.join(sorted(map(str, lost)))}, which these need",
                "Put it back, or give them its successor with `statekit replace-provider`. If they "
                "have new addresses, `statekit suggest` writes both steps.",
                (a.resource for a, _ in self.state.instances() if self.state.provider(a) in lost),
            )
        elif self.failures and not is_explained:
            verb = "plan" if "plan" in self.failures else next(iter(self.failures))
            said = self.failures[verb].diagnostics[0].hint or ""
            message = f"{self.program} cannot {verb} this state"
            yield finding("unreadable", "error", message, f"{said}\n{remedy_for(said) or _GO_BACK}")

    def steps_for_lost_providers(self) -> list[DraftStep]:
        def plan_of(state: State) -> TerraformPlan:
            self.scratch.mirror.load(to_stored(state, self.live.encryption))
            return self.scratch.mirror.plan()

        failure = self.failures.get("plan")
        return steps_to_successors(self.state, failure, plan_of) if failure else []


def _titles(failure: StatekitError) -> set[str]:
    return error_titles(failure.diagnostics[0].hint or "")
