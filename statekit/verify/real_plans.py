"""The proof by a real plan, for the states of one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial

from statekit.errors import Diagnostic, StatekitError, located, note, some
from statekit.results import Verdict
from statekit.state.model import State
from statekit.state.objects import outputs_of
from statekit.state.text import decode_value
from statekit.store.stored_state import to_stored
from statekit.terraform.binary import BinaryError
from statekit.terraform.error_text import FOR_A_MISSING_VARIABLE
from statekit.terraform.plan import TerraformPlan
from statekit.verify.candidates import Candidates
from statekit.verify.case import Case, Proof
from statekit.verify.coverage import check_coverage
from statekit.verify.missed_moves import MissedMoves
from statekit.verify.options import Level
from statekit.verify.outputs import judge_outputs
from statekit.verify.plan_file import PlanFile
from statekit.verify.scrubbing import scrubbed, scrubbing
from statekit.verify.verdict import Judge, OldPlan

_RESUMED = "Because of --resume, some plans are from an earlier run, and show no drift since then."
# By words of Terraform's own error.
_ADVICE = {
    **FOR_A_MISSING_VARIABLE,
    "Instance cannot be destroyed": "If more moves are to follow, make them all in one playbook.",
}


class RealPlans:
    """All the states are planned before any is judged, since a missed move may lead from one of
    them into another."""

    def __init__(self, candidates: Candidates, level: Level, file: PlanFile) -> None:
        self.candidates, self.level, self.file = candidates, level, file
        self.plans: dict[Case, TerraformPlan] = {}
        self._reused: set[Case] = set()

    @contextmanager
    def running_for(self, case: Case) -> Iterator[None]:
        with (
            scrubbing(case.draft, self.candidates, case.live.backend),
            located(None if case.is_named else case.draft.location),
        ):
            yield

    def plan(self, case: Case) -> None:
        """The states that it reads must have been planned."""
        draft, backend = case.draft, case.live.backend
        left = self.candidates.begin_proof(backend)
        rest = f", and {left:,} more after it" if left else ""
        self.candidates.services.workers.announce(
            f"Verifying {draft.location} with a real plan{rest}"
        )
        plan = self.plans[case] = self.candidates.plan(
            case.scratch, case.content, _objects_if_only_moved(case)
        )
        if self.file.path:
            text = scrubbed(case.scratch.mirror.plan_text(), draft, self.candidates, backend, plan)
            self.file.add(draft.location, case.scratch.folder, text)
        if case.scratch.mirror.has_reused_a_plan:
            self._reused.add(case)
        self._offer_outputs(case, plan)

    def _offer_outputs(self, case: Case, plan: TerraformPlan) -> None:
        """Its readers get the values that its code gives, as they will after its next apply. An
        output that the state lacks or the run has set stays so, as they find it until then."""
        state, stored = case.draft.state, outputs_of(case.draft.state)
        changed = {
            name: output
            for name, output in plan.outputs_to_store(state)[0].items()
            if name in stored and name not in case.draft.edited_outputs
            if decode_value(output).get("value") != stored[name].get("value")
        }
        if changed and case.live.backend.identity in self.candidates.index.by_identity:
            self.candidates.publish(case.live, state, state.stored_outputs() | changed)
            self.candidates.require_no_stale_reader(case.live.backend)

    def judge(self, case: Case) -> tuple[list[Diagnostic], MissedMoves]:
        """Gives the findings, of which any error refuses the run."""
        plan, old_plan = self.plans[case], cache(partial(self._old_plan, case))
        missed = MissedMoves(case, self.plans, self._replan)
        findings = self._findings(case, plan, old_plan)
        if case.is_whole_change:
            findings = _with_summaries(findings, list(missed.refusals()))
        else:
            if self.level is Level.DEFAULT and case.moved:
                findings = self._excusing_what_waits(case, findings, missed, old_plan)
            if self.level is not Level.ALL:
                findings = _with_summaries(findings, list(missed.still_to_do()))
        if all(each.severity != "error" for each in findings):
            findings[:0] = missed.wrong_targets()
        coverage = check_coverage(plan, case.draft, case.changes)
        return [*coverage, *findings], missed

    def _findings(self, case: Case, plan: TerraformPlan, old_plan: OldPlan) -> list[Diagnostic]:
        reads = bool(self.candidates.changed_sources(case.live.backend))
        judge = Judge(case, plan, old_plan, self.level, reads_new_outputs=reads)
        return [*judge.findings(), *judge_outputs(judge, reads_new_outputs=reads)]

    def _excusing_what_waits(
        self, case: Case, findings: list[Diagnostic], missed: MissedMoves, old_plan: OldPlan
    ) -> list[Diagnostic]:
        """A change is no harm if it disappears once the other moves are made."""
        if not missed.possible or all(each.severity != "error" for each in findings):
            return findings
        later = missed.plan_once_made
        errors = (f for f in self._findings(case, later, old_plan) if f.severity == "error")
        lasting = {address for error in errors for address in error.addresses}
        lasting -= {str(c.address) for c in later.changes if missed.waits_for_one(c)}

        def excused(found: Diagnostic) -> Diagnostic:
            message = f"{found.message}, until the other moves are made"
            hint = "Make them before the next `terraform apply`."
            return replace(
                found, message=message, hint=hint, severity="warning", code="still-to-do"
            )

        return [
            excused(each)
            if each.severity == "error" and lasting.isdisjoint(each.addresses)
            else each
            for each in findings
        ]

    def _replan(self, case: Case, state: State) -> TerraformPlan:
        return self.candidates.plan(case.scratch, to_stored(state, case.live.encryption))

    def _old_plan(self, case: Case) -> TerraformPlan | None:
        reads = self.candidates.changed_sources(case.live.backend)
        if not case.new and not reads:
            return self.plans[case]
        self.candidates.services.workers.announce(f"Planning {case.draft.location} as it is today")
        try:
            return self.candidates.plan_as_it_is(case.scratch, case.live.data)
        except BinaryError:
            return None

    def conclude(self, case: Case, findings: list[Diagnostic]) -> Proof:
        """For a plan that refuses nothing."""
        plan, unchecked, notes = self.plans[case], None, []
        outputs = {a for each in findings for a in each.addresses if a.startswith("output.")}
        left = sum(not change.is_empty for change in plan.changes) + len(outputs)
        destructions = sum(c.effect.action in ("delete", "replace") for c in plan.changes)
        if flags := plan.narrowing.flags:
            unchecked = f"The plan was narrowed by {some(flags)}, and a full one may show more."
        if case in self._reused:
            unchecked = f"{unchecked or ''} {_RESUMED}".strip()
            notes.append(
                Diagnostic("its plan is that of an earlier run", severity="info", code="resumed")
            )
        if read := self.candidates.changed_sources(case.live.backend):
            sources = some(self.candidates.index.by_identity[name].location for name in read)
            notes.append(note(f"the plan ran with the new outputs of {sources}"))
        verdict: Verdict = "no-harm" if left else "verified"
        return Proof(verdict, unchecked, [*findings, *notes], left, destructions)


def _objects_if_only_moved(case: Case) -> set[str] | None:
    """After mere moves within one state, an empty plan is proof enough without its values."""
    draft = case.draft
    is_plain = all(c.action == "move" and not (c.from_state or c.to_state) for c in case.changes)
    if not is_plain or draft.syncs_outputs or draft.edited_outputs or case.is_a_reader:
        return None
    return {str(a) for a, _ in draft.state.instances() if a.resource.mode == "managed"}


def _with_summaries(findings: list[Diagnostic], summaries: list[Diagnostic]) -> list[Diagnostic]:
    """Those come first, and take the place of what merely lists one of their addresses."""
    covered = {address for summary in summaries for address in summary.addresses}
    others = (f for f in findings if f.severity == "error" or covered.isdisjoint(f.addresses))
    return [*summaries, *others]


def as_refusal(error: StatekitError) -> list[Diagnostic]:
    """The diagnostics of a plan that could not be run."""

    def advised(found: Diagnostic) -> Diagnostic:
        more = [advice for words, advice in _ADVICE.items() if words in (found.hint or "")]
        hint = "\n".join([found.hint or "", *more]) if more else found.hint
        return replace(found, hint=hint, code=found.code or "plan-failed")

    return list(map(advised, error.diagnostics))
