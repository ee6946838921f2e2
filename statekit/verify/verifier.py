"""Terraform's part in a run: imports into the candidate states, and the best proof to be had."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Any, Protocol

from msgspec import structs

from statekit.backends.base import Backend
from statekit.errors import Diagnostic, StatekitError, some, warning, with_advice
from statekit.locate.roots import open_roots
from statekit.locate.targets import Target
from statekit.ordering import without_cycles
from statekit.playbook.edit.draft import Draft
from statekit.results import Change
from statekit.services import Services
from statekit.state.codec import new_state
from statekit.store.stored_state import StoredState
from statekit.terraform.plan_cache import PlanCache
from statekit.verify.candidates import Candidates
from statekit.verify.case import Case, Proof
from statekit.verify.code_check import CodeCheck
from statekit.verify.importing import Importer, requests_of
from statekit.verify.joint_plans import Root, sync_outputs
from statekit.verify.obstacles import obstacle_to_a_plan
from statekit.verify.options import Level, VerifyOptions
from statekit.verify.plan_file import PlanFile
from statekit.verify.real_plans import RealPlans, as_refusal
from statekit.verify.scratch_workspace import ScratchWorkspace, TerraformOptions
from statekit.verify.scrubbing import scrubbing

_NOT_ASKED = {
    Level.NONE: "The proof was switched off.",
    Level.REPAIR: "A repair runs no plan, unless you add --verify.",
}
_WITHOUT_EVIDENCE = (
    "The step's result is there, but nothing shows that the step ever ran, and a typo would look "
    "the same. If it did, add `optional: true`, or record the playbook with `apply --mark-applied`."
)


class Proposed(Protocol):
    """What the proof needs to know of a proposal for one state."""

    @property
    def old(self) -> StoredState: ...
    @property
    def new(self) -> StoredState | None: ...
    @property
    def changes(self) -> Sequence[Change]: ...


class Prover:
    """What the proofs of one run share: which of its states read which, and their new outputs."""

    def __init__(
        self,
        services: Services,
        options: VerifyOptions,
        targets: Sequence[Target],
        *,
        receivers: Collection[str] = (),
        syncs_outputs: bool = False,
    ) -> None:
        """`receivers` are the identities of the targets that the user did not name."""
        self.services, self.options, self.file = services, options, PlanFile(options.plan_file)
        self._terraform_options = options.terraform_options
        if (resume := options.terraform_options.resume) or len(targets) > 1:
            cache = PlanCache(may_reuse=resume) if options.level.wants_a_plan else None
            self._terraform_options = replace(options.terraform_options, plan_cache=cache)
        self.runs_plans = options.level.wants_a_plan or syncs_outputs
        self.candidates = Candidates(services, (target.backend for target in targets))
        given = open_roots(services.locator, options.readers, "--reader").values()
        self.named_readers = {target.backend.identity for target in given}
        self.other_readers = [target for target in given if self.is_only_a_reader(target.backend)]
        self._unnamed = {*receivers, *(target.backend.identity for target in self.other_readers)}
        if self.runs_plans:
            roots = [*targets, *self.other_readers]
            self.candidates.find_sources([(each, self.options_for(each)) for each in roots])

    def is_only_a_reader(self, backend: Backend) -> bool:
        return backend.identity not in self.candidates.index.by_identity

    def is_named(self, backend: Backend) -> bool:
        return backend.identity not in self._unnamed

    def options_for(self, target: Target) -> TerraformOptions:
        is_named = self.is_named(target.backend)
        return self._terraform_options.for_target(target, is_named=is_named)

    def sources_of(self, backend: Backend) -> set[str]:
        return self.candidates.sources_of(backend)

    def verifier(self, targets: Sequence[Target]) -> "Verifier":
        return Verifier(self, targets)


class Verifier(ExitStack):
    """Runs the imports and the plans of one group, each state in its own scratch copy. Leaving the
    block removes those copies."""

    def __init__(self, prover: Prover, targets: Sequence[Target]) -> None:
        super().__init__()
        self.prover, self.targets = prover, {target.backend.identity: target for target in targets}
        self.services, self.candidates = prover.services, prover.candidates
        self.level = prover.options.level
        self.real_plans = RealPlans(self.candidates, self.level, prover.file)
        self.cases: dict[str, Case] = {}  # By the state's identity.
        self._has_offered_outputs = False

    def __exit__(self, kind: type[BaseException] | None, *details: Any) -> bool | None:
        if kind:  # No reader may be verified against outputs that will not be written.
            for target in self.targets.values():
                self.candidates.withdraw(target.backend)
        return super().__exit__(kind, *details)

    def open_case(self, draft: Draft, live: StoredState) -> Case:
        """From now on, the draft's steps can ask about the state's configuration."""
        backend = live.backend
        scratch = ScratchWorkspace(
            self.services,
            backend,
            self.prover.options_for(self.targets[backend.identity]),
            is_legacy=draft.before.writer < (0, 13),
            wants_a_plan=self.level.wants_a_plan,
            requires_a_plan=self.level.requires_a_plan,
        )
        draft.configuration_source = self.enter_context(scratch)
        self.callback(draft.close)
        case = Case(draft, live, scratch, is_named=self.prover.is_named(backend))
        case.allowances = self.prover.options.allowances
        case.is_a_reader = self.prover.is_only_a_reader(backend)
        self.cases[backend.identity] = case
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

    def settle_outputs(self) -> None:
        """Runs `sync_outputs`, and offers every draft's outputs to the plans that read them."""
        if self._has_offered_outputs or not self.prover.runs_plans:
            return
        self._has_offered_outputs = True
        cases = [case for case in self.cases.values() if not case.is_a_reader]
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

    def verify(self, proposals: Sequence[Proposed]) -> dict[str, Proof]:
        """Gives each state its proof, by its identity, or refuses them all."""
        proofs = {}
        for proposal in proposals:
            is_written = proposal.new is not None
            proofs[proposal.old.backend.identity] = self._not_asked() if is_written else Proof()
            if case := self.cases.get(proposal.old.backend.identity) or self._whole_case(proposal):
                case.new, case.changes = proposal.new, proposal.changes
        self.settle_outputs()
        for case in filter(self._is_due, self._sources_first(list(self.cases.values()))):
            with self.real_plans.running_for(case):
                proofs[case.live.backend.identity] = self._begin(case)
        refusals = []
        for identity, case in self.cases.items():
            with self.real_plans.running_for(case):
                conclude = self._judge if case in self.real_plans.plans else self._without_a_plan
                proofs[identity], found = conclude(case, proofs[identity])
            where = None if case.is_named and len(self.cases) == 1 else case.draft.location
            refusals += [replace(each, where=each.where or where) for each in found]
        if refusals:
            raise self._refused(refusals)
        for case in (case for case in self.cases.values() if case.is_a_reader):
            self._require_a_source(case.live.backend)
        return proofs

    def _whole_case(self, proposal: Proposed) -> Case | None:
        """For a content that no steps made. None if it cannot be read, and need not be."""
        old, content = proposal.old, proposal.new or proposal.old
        must_be_read = proposal.new and self.level.wants_a_plan
        if (state := content.state if must_be_read else content.sound_state) is None:
            return None
        draft = Draft(old.backend.location, old.readable_state or new_state(state, state.lineage))
        draft.state = state
        case = self.open_case(draft, old)
        case.is_whole_change = False
        return case

    def _is_due(self, case: Case) -> bool:
        """A state that the run leaves alone may still read one that changes."""
        backend = case.live.backend
        return bool(
            case.new
            or case.has_had_steps
            or self.level.requires_a_plan
            or backend.identity in self.prover.named_readers
            or self.candidates.changed_sources(backend)
        )

    def _refused(self, found: Sequence[Diagnostic]) -> StatekitError:
        """The way out is a line of its own, so that it is shown however many findings there are."""
        flag = (
            "--no-verify, in the place of --verify,"
            if self.level.requires_a_plan
            else "--no-verify"
        )
        hint = f"Nothing was written. {flag} skips this check, at your own risk."
        return StatekitError.of(
            [*found, Diagnostic("the run is not proved safe", hint, code="not-proved")]
        )

    def _not_asked(self) -> Proof:
        return Proof("not-verified", _NOT_ASKED.get(self.level))

    def _require_a_source(self, reader: Backend) -> None:
        if not self.candidates.sources_of(reader):
            raise StatekitError(
                "statekit cannot match this --reader to any state of the run",
                "Check that its `terraform_remote_state` or `dependency` names one of them, with "
                "the same address and endpoint as that state's own backend block. A root that "
                "reads only other readers needs no check.",
            )

    def _sources_first(self, cases: Sequence[Case]) -> list[Case]:
        named = {case.live.backend.identity: case for case in cases}
        reads = {
            name: sorted(self.candidates.sources_of(case.live.backend) & named.keys())
            for name, case in named.items()
        }
        return [named[name] for name in TopologicalSorter(without_cycles(reads)[0]).static_order()]

    def _begin(self, case: Case) -> Proof:
        """Runs the case's plan. Gives the proof so far, which is all there is if none can run."""
        if self.level in _NOT_ASKED:
            return self._not_asked()
        if case.scratch.folder is None:
            way = "with --dir" if case.is_named else "in `into`"
            advice = f"To prove it with a real plan, name its Terraform folder {way}."
            if self.level.requires_a_plan:
                problem = "a real plan is required, and no Terraform folder named the state"
                raise self._refused([Diagnostic(problem, advice, code="plan-failed")])
            return Proof("not-verified", advice)
        if self.level is Level.CODE:
            return self._check_code(case, "STATEKIT_VERIFY is `code`")
        caveats = [*filter(None, [case.live.backend.caveat_of_a_local_plan()])]
        if caveats and not self.level.requires_a_plan:
            obstacle = "the workspace runs remotely, with variables that statekit does not have"
            return self._check_code(case, obstacle)
        if cause := self._plan(case, caveats):
            return structs.replace(self._check_code(case, cause), findings=caveats)
        return Proof(findings=caveats)

    def _plan(self, case: Case, caveats: list[Diagnostic]) -> str | None:
        """Gives the reason if no plan can be run, and none is required."""
        try:
            with self.real_plans.running_for(case):
                case.scratch.prepare_for(case.draft)
                obstacle = obstacle_to_a_plan(case)
                if obstacle is None:
                    self.real_plans.plan(case)
        except StatekitError as error:
            raise self._refused([*as_refusal(error), *case.draft.risks, *caveats]) from None
        return obstacle

    def _check_code(self, case: Case, obstacle: str) -> Proof:
        why = f"No plan was run, since {obstacle}."
        try:
            configuration = case.scratch.configuration
        except StatekitError as error:
            if case.draft.before.format != 3:  # Terraform 0.11 has a syntax of its own.
                raise self._refused(as_refusal(error)) from None
            where = error.diagnostics[0].where
            return Proof("not-verified", f"{why} statekit cannot read its code: {where}.")
        assert configuration is not None
        check = CodeCheck(case, configuration)
        if errors := check.findings():
            raise self._refused(errors)
        if unseen := sorted(check.unseen_modules):
            return Proof("not-verified", f"{why} The code of {some(unseen, 3)} is not installed.")
        return Proof("code-only", why)

    def _judge(self, case: Case, begun: Proof) -> tuple[Proof, list[Diagnostic]]:
        """Also gives what refuses the run."""
        findings, missed = self.real_plans.judge(case)
        errors = [each for each in findings if each.severity == "error"]
        if case.draft.unproved and missed.possible:
            cause = f"Terraform would still destroy {some(missed.possible)}."
            errors[:0] = _unproved(case, cause)
        if errors:
            return begun, [*errors, *begun.findings]
        for problem, _ in case.draft.unproved:
            text = f"already applied: {problem.message}, and a real plan finds no missed move"
            findings.append(Diagnostic(text, None, problem.where, "info"))
        return self.real_plans.conclude(case, [*begun.findings, *findings]), []

    def _without_a_plan(self, case: Case, begun: Proof) -> tuple[Proof, list[Diagnostic]]:
        """Also gives the risks that refuse the run, since no real plan has ruled them out."""
        draft, findings = case.draft, [*begun.findings, *case.draft.caveats]
        if draft.unproved:
            raise StatekitError.of(_unproved(case))
        ruled_out = "digits-as-keys" if begun.verdict == "code-only" else None
        risks = [risk for risk in draft.risks if risk.code != ruled_out]
        if self.level is Level.NONE:
            findings += [warning(risk.message, risk.hint, risk.where) for risk in risks]
            risks = []
        return structs.replace(begun, findings=findings), risks


def _unproved(case: Case, cause: str = "") -> list[Diagnostic]:
    problems = (problem for problem, _ in case.draft.unproved)
    return with_advice(problems, f"{cause} {_WITHOUT_EVIDENCE}".strip())
