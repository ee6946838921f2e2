"""Terraform's part in a run: imports into the candidate states, and the best proof to be had."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from graphlib import TopologicalSorter

from statekit.edit.draft import Draft
from statekit.errors import Diagnostic, StatekitError, some, warning, with_advice
from statekit.locate.targets import Target
from statekit.ordering import without_cycles
from statekit.transaction.stored_state import StoredState
from statekit.verify.candidates import Candidates
from statekit.verify.case import Case
from statekit.verify.code_check import CodeCheck
from statekit.verify.importing import Importer, requests_of
from statekit.verify.joint_plans import Root
from statekit.verify.obstacles import obstacle_to_a_plan
from statekit.verify.options import Level, VerifyOptions
from statekit.verify.plan_file import PlanFile
from statekit.verify.real_plans import RealPlans, as_refusal
from statekit.verify.scratch_workspace import ScratchWorkspace
from statekit.verify.scrubbing import scrubbing
from statekit.verify.syncing import sync_outputs

_WAY_OUT = "Nothing was written. --no-verify skips this check, at your own risk."
_NOT_ASKED = {
    Level.NONE: "The proof was switched off.",
    Level.REPAIR: "A repair runs no plan, unless you add --verify.",
}
_WITHOUT_EVIDENCE = (
    "The step's result is there, but nothing shows that the step ever ran, and a typo would look "
    "the same. If it did, add `optional: true`, or record the playbook with `apply --mark-applied`."
)


class Verifier(ExitStack):
    """Runs the imports and the plans of one transaction, each state in its own scratch copy."""

    def __init__(self, candidates: Candidates, options: VerifyOptions, file: PlanFile) -> None:
        super().__init__()
        self.services, self.candidates, self.options = candidates.services, candidates, options
        self.level = options.level
        self.real_plans = RealPlans(candidates, self.level, file)

    def open_case(self, draft: Draft, live: StoredState, target: Target, *, is_named: bool) -> Case:
        scratch = ScratchWorkspace(
            self.services,
            target.backend,
            self.options.terraform_options.for_target(target, is_named=is_named),
            is_legacy=draft.before.writer < (0, 13),
            wants_a_plan=self.level.wants_a_plan,
            requires_a_plan=self.level.requires_a_plan,
        )
        draft.configuration_source = self.enter_context(scratch)
        case = Case(draft, live, scratch, is_named=is_named)
        case.allowances = self.options.allowances
        return case

    def run_imports(self, case: Case, *, may_wait: bool) -> bool:
        """Gives whether they ran. With `may_wait`, they stay pending if Terraform cannot run."""
        draft = case.draft
        if not requests_of(draft):
            return True
        with scrubbing(draft, self.candidates, case.live.backend):
            case.scratch.prepare_for(draft)
            if may_wait and (obstacle := obstacle_to_a_plan(case, is_for_imports=True)):
                hint = "`apply` needs the initialised folder and its program to run them."
                draft.warn(f"the imports were not tried, since {obstacle}", hint)
                return False
            Importer(draft, case.scratch.mirror, case.live.encryption).run(
                self.services.workers.announce
            )
        return True

    def settle_outputs(self, cases: Sequence[Case]) -> None:
        """Runs `sync_outputs`, and offers every draft's outputs to the plans that read them."""
        asked = [case for case in cases if case.draft.syncs_outputs]
        for case in cases:
            self.candidates.publish(case.live, case.draft.state, case.draft.state.stored_outputs())
        if asked and not any(case.scratch.folder for case in asked):
            raise StatekitError(
                "`sync_outputs` takes a real plan, and no Terraform folder named the state",
                "Name the initialised Terraform folder with --dir.",
            )
        roots = []
        for case in asked:
            if case.scratch.folder is None:
                case.draft.syncs_outputs = False
                case.draft.warn("its outputs stay as they are, since its configuration is unknown")
            elif case.draft.state.format == 3:
                raise StatekitError("`sync_outputs` needs format 4", "Add an `upgrade` step.")
            else:
                case.keep_outputs()
                case.scratch.prepare_for(case.draft)
                roots.append(Root(case.scratch, case.live, case.draft))
        sync_outputs(self.candidates, roots)
        for case in cases:
            self.candidates.require_no_stale_reader(case.live.backend)

    def verify(self, cases: Sequence[Case], is_due: Callable[[Case], bool] = bool) -> None:
        """Gives each case that is due its verdict, or refuses them all."""
        for case in self._sources_first(cases):
            if is_due(case):
                with self.real_plans.running_for(case):
                    self._begin(case)
        refusals = []
        for case in cases:
            with self.real_plans.running_for(case):
                found = self._judge(case) if case in self.real_plans.plans else self._risks(case)
            where = None if case.is_named and len(cases) == 1 else case.draft.location
            refusals += [replace(each, where=each.where or where) for each in found]
        if refusals:
            raise _refused(refusals)

    def _sources_first(self, cases: Sequence[Case]) -> list[Case]:
        named = {case.live.backend.identity: case for case in cases}
        reads = {
            name: sorted(self.candidates.sources_of(case.live.backend) & named.keys())
            for name, case in named.items()
        }
        return [named[name] for name in TopologicalSorter(without_cycles(reads)[0]).static_order()]

    def _begin(self, case: Case) -> None:
        """Runs the case's plan or, where none can be run, gives it a weaker verdict."""
        result = case.planned.result
        result.verdict = "not-verified"
        if self.level in (Level.NONE, Level.REPAIR):
            result.unchecked = _NOT_ASKED[self.level]
        elif case.scratch.folder is None:
            way = "with --dir" if case.is_named else "in `into`"
            advice = f"To prove it with a real plan, name its Terraform folder {way}."
            if self.level.requires_a_plan:
                problem = "a real plan is required, and no Terraform folder named the state"
                raise _refused([Diagnostic(problem, advice, code="plan-failed")])
            result.unchecked = advice
        elif self.level is Level.CODE:
            self._check_code(case, "STATEKIT_VERIFY is `code`")
        elif obstacle := self._plan(case):
            self._check_code(case, obstacle)

    def _plan(self, case: Case) -> str | None:
        """Gives the reason if no plan can be run, and none is required."""
        caveat = case.live.backend.caveat_of_a_local_plan()
        if caveat and not self.level.requires_a_plan:
            return "the workspace runs remotely, with variables that statekit does not have"
        try:
            with self.real_plans.running_for(case):
                case.scratch.prepare_for(case.draft)
                obstacle = obstacle_to_a_plan(case)
                if obstacle is None:
                    self.real_plans.plan(case)
        except StatekitError as error:
            found = [*as_refusal(error), *case.draft.risks, *filter(None, [caveat])]
            raise _refused(found) from None
        case.planned.result.findings += filter(None, [caveat])
        return obstacle

    def _check_code(self, case: Case, obstacle: str) -> None:
        result, why = case.planned.result, f"No plan was run, since {obstacle}."
        try:
            configuration = case.scratch.configuration
        except StatekitError as error:
            if case.draft.before.format != 3:  # Terraform 0.11 has a syntax of its own.
                raise _refused(as_refusal(error)) from None
            result.unchecked = f"{why} statekit cannot read its code: {error.diagnostics[0].where}."
            return
        assert configuration is not None
        check = CodeCheck(case, configuration)
        if errors := check.findings():
            raise _refused(errors)
        if unseen := sorted(check.unseen_modules):
            result.unchecked = f"{why} The code of {some(unseen, 3)} is not installed."
            return
        result.verdict, result.unchecked = "code-only", why
        case.draft.risks = [risk for risk in case.draft.risks if risk.code != "digits-as-keys"]

    def _judge(self, case: Case) -> list[Diagnostic]:
        """Gives what refuses the run."""
        findings, missed = self.real_plans.judge(case)
        errors = [each for each in findings if each.severity == "error"]
        if case.draft.unproved and missed.possible:
            cause = f"Terraform would still destroy {some(missed.possible)}."
            errors[:0] = _unproved(case, cause)
        if errors:
            return [*errors, *filter(None, [case.live.backend.caveat_of_a_local_plan()])]
        for problem, _ in case.draft.unproved:
            text = f"already applied: {problem.message}, and a real plan finds no missed move"
            findings.append(Diagnostic(text, None, problem.where, "info"))
        self.real_plans.conclude(case, findings)
        return []

    def _risks(self, case: Case) -> list[Diagnostic]:
        """Gives what refuses the run, since no real plan has ruled it out."""
        draft, findings = case.draft, case.planned.result.findings
        if draft.unproved:
            raise StatekitError.of(_unproved(case))
        findings += draft.caveats
        if self.level is not Level.NONE:
            return draft.risks
        findings += [warning(risk.message, risk.hint, risk.where) for risk in draft.risks]
        return []


def _unproved(case: Case, cause: str = "") -> list[Diagnostic]:
    problems = (problem for problem, _ in case.draft.unproved)
    return with_advice(problems, f"{cause} {_WITHOUT_EVIDENCE}".strip())


def _refused(found: Sequence[Diagnostic]) -> StatekitError:
    """The way out is a line of its own, so that it is shown however many findings there are."""
    ending = Diagnostic("the run is not proved safe", _WAY_OUT, code="not-proved")
    return StatekitError.of([*found, ending])
