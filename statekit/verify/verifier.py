"""Terraform's part in a run: imports into the candidate state, and a plan against it.

Most runs have neither, so what only a real plan needs is imported when one is made.
"""

import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, field

from statekit.edit.draft import Draft
from statekit.errors import StatekitError, located, note, some, warning
from statekit.files import write_private
from statekit.locate.targets import Target
from statekit.playbook.model import Allowance
from statekit.transaction.model import PlannedWrite
from statekit.transaction.stored_state import StoredState, to_stored
from statekit.verify.candidates import Candidates
from statekit.verify.importing import Importer, requests_of
from statekit.verify.scratch_workspace import ScratchWorkspace, TerraformOptions
from statekit.verify.scrubbing import scrubbed, scrubbing

if TYPE_CHECKING:
    from statekit.terraform.mirror import Mirror

_PASSED_ON = (
    "Whatever reads this root would change after its next apply. If that is meant, leave this "
    "--reader out."
)


class VerifyOptions(Struct, frozen=True):
    terraform_options: TerraformOptions = field(default_factory=TerraformOptions)
    verify: bool = False
    only_touched: bool = False
    plan_file: Path | None = None
    readers: Sequence[str] = ()


class PlanFile:
    """The text of each state's plan, for reviewers. Saved before any state is written."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._plans: dict[str, str] = {}
        self._guard = threading.Lock()

    def add(self, location: str, text: str) -> None:
        assert self.path is not None
        with self._guard:
            self._plans[location] = text
            parts = [f"# {name}\n{plan}" for name, plan in sorted(self._plans.items())]
            write_private(self.path, "\n".join(parts).encode(errors="replace"))


class Verifier(ExitStack):
    """Runs the imports and the plans of one transaction, each state in its own scratch copy."""

    def __init__(
        self, candidates: Candidates, options: VerifyOptions, plans: PlanFile, *, dry_run: bool
    ) -> None:
        super().__init__()
        self.services, self.candidates = candidates.services, candidates
        self.options, self.plans = options, plans
        self.leaves_imports_pending = dry_run and not options.verify
        self.workspaces: dict[Draft, ScratchWorkspace] = {}

    def attach_workspace(self, draft: Draft, target: Target, *, is_named: bool) -> None:
        terraform_options = self.options.terraform_options.for_target(target, is_named=is_named)
        is_legacy = draft.before.writer < (0, 13)
        scratch = ScratchWorkspace(
            self.services, target.backend, terraform_options, self.options.verify, is_legacy
        )
        draft.configuration_source = self.workspaces[draft] = self.enter_context(scratch)

    def run_imports(self, draft: Draft, live: StoredState) -> None:
        if requests_of(draft) and not self.leaves_imports_pending:
            with scrubbing(draft, self.candidates, live.backend):
                Importer(draft, self._mirror(draft), live.encryption).run(
                    self.services.workers.announce
                )

    def settle_outputs(self, drafts: Mapping[StoredState, Draft]) -> None:
        """Runs `sync_outputs`, and offers every draft's outputs to the plans that read them."""
        from statekit.verify.joint_plans import Root
        from statekit.verify.syncing import sync_outputs

        asked = {live: draft for live, draft in drafts.items() if draft.syncs_outputs}
        for live, draft in drafts.items():
            self.candidates.publish(live, draft.state, draft.state.stored_outputs())
        if asked and not any(self.workspaces[draft].folder for draft in asked.values()):
            raise StatekitError(
                "`sync_outputs` takes a real plan, and no Terraform folder named the state",
                "Name the initialised Terraform folder with --dir.",
            )
        roots = []
        for live, draft in asked.items():
            if self.workspaces[draft].folder is None:
                draft.syncs_outputs = False
                draft.warn("its outputs stay as they are, since its configuration is unknown")
            elif draft.state.format == 3:
                raise StatekitError("`sync_outputs` needs format 4", "Add an `upgrade` step.")
            else:
                self._mirror(draft)
                roots.append(Root(self.workspaces[draft], live, draft))
        sync_outputs(self.candidates, roots)
        for live in drafts:
            self.candidates.require_no_stale_reader(live.backend)

    def _mirror(self, draft: Draft) -> "Mirror":
        if draft.upgraded and draft.state.writer >= (0, 13):
            self.workspaces[draft].allow_downloads()
        if draft.downgraded_to:  # The earlier release may not have initialised the folder.
            mirror = self.workspaces[draft].mirror
            mirror.may_download, mirror.is_for_0_12 = True, draft.state.writer < (0, 13)
        return self.workspaces[draft].mirror

    def verify(
        self,
        planned: PlannedWrite,
        draft: Draft,
        live: StoredState,
        allowances: Sequence[Allowance],
        *,
        is_named: bool,
        is_a_reader: bool = False,
    ) -> None:
        from statekit.verify.coverage import check_coverage
        from statekit.verify.outputs import changed_outputs
        from statekit.verify.verdict import judge

        scratch, result = self.workspaces[draft], planned.result
        if scratch.folder is None and not is_named:
            hint = "Name its folder in `into` to have it verified too."
            result.findings.append(warning("not verified: its configuration is unknown", hint))
            return
        with (
            scrubbing(draft, self.candidates, live.backend),
            located(None if is_named else draft.location),
        ):
            mirror = self._mirror(draft)
            self.services.workers.announce(f"Verifying {draft.location} with a real plan")
            content = planned.fetch() if planned.after else to_stored(draft.state, live.encryption)
            caveats = list(filter(None, [live.backend.caveat_of_a_local_plan()]))
            try:
                plan = self.candidates.plan(scratch, content)
            except StatekitError as error:
                raise type(error).of([*error.diagnostics, *caveats]) from None
            if self.options.plan_file:
                self.plans.add(
                    draft.location,
                    scrubbed(mirror.plan_text(), draft, self.candidates, live.backend),
                )
            # A new output can touch any address.
            read = self.candidates.changed_sources(live.backend)
            touched = result.changes if self.options.only_touched and not read else None
            outputs = list(changed_outputs(plan, draft.state))
            if is_a_reader and read:
                outputs = [replace(each, severity="error", hint=_PASSED_ON) for each in outputs]
            findings = [
                *check_coverage(plan, draft, result.changes),
                *judge(plan, draft, allowances, touched),
                *outputs,
            ]
            if errors := [found for found in findings if found.severity == "error"]:
                raise StatekitError.of([*errors, *caveats])
        planned.is_verified = True
        verdict = "only the changes that are reported here" if findings else "no changes"
        sources = some(self.candidates.index.by_identity[name].location for name in read)
        basis = f", with the new outputs of {sources}" if read else ""
        result.findings += [
            *findings,
            *caveats,
            note(f"verified: a real plan shows {verdict}{basis}"),
        ]
