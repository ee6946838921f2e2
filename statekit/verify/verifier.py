"""Terraform's part in a run: imports into the candidate state, and a plan against it."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from statekit.edit.draft import Draft
from statekit.errors import StatekitError, located, note, warning
from statekit.files import write_private
from statekit.locate.targets import Target
from statekit.playbook.model import Allowance
from statekit.terraform.binary import BinaryError
from statekit.terraform.mirror import Mirror
from statekit.transaction.context import Services
from statekit.transaction.model import PlannedWrite
from statekit.transaction.stored_state import StoredState, to_stored
from statekit.verify.coverage import check_coverage
from statekit.verify.importing import Importer, requests_of, scrubbed
from statekit.verify.outputs import changed_outputs
from statekit.verify.scratch_workspace import ScratchWorkspace, TerraformOptions
from statekit.verify.verdict import judge


@dataclass(frozen=True)
class VerifyOptions:
    terraform_options: TerraformOptions = field(default_factory=TerraformOptions)
    verify: bool = False
    only_touched: bool = False
    plan_file: Path | None = None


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
        self, services: Services, options: VerifyOptions, plans: PlanFile, *, dry_run: bool
    ) -> None:
        super().__init__()
        self.services, self.options, self.plans = services, options, plans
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
            with scrubbing(draft):
                Importer(draft, self._mirror(draft), live.encryption).run(
                    self.services.workers.announce
                )

    def _mirror(self, draft: Draft) -> Mirror:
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
    ) -> None:
        scratch, result = self.workspaces[draft], planned.result
        if scratch.folder is None and not is_named:
            hint = "Name its folder in `into` to have it verified too."
            result.findings.append(warning("not verified: its configuration is unknown", hint))
            return
        with scrubbing(draft), located(None if is_named else draft.location):
            mirror = self._mirror(draft)
            self.services.workers.announce(f"Verifying {draft.location} with a real plan")
            mirror.load(
                planned.fetch() if planned.after else to_stored(draft.state, live.encryption)
            )
            plan = mirror.plan()
            if self.options.plan_file:
                self.plans.add(draft.location, scrubbed(draft, mirror.plan_text()))
            touched = result.changes if self.options.only_touched else None
            findings = [
                *check_coverage(plan, draft, result.changes),
                *judge(plan, draft, allowances, touched),
                *changed_outputs(plan, draft.state),
            ]
            if errors := [found for found in findings if found.severity == "error"]:
                raise StatekitError.of(errors)
        verdict = "nothing forbidden" if findings else "no changes"
        result.findings += [*findings, note(f"verified: a real plan shows {verdict}")]


@contextmanager
def scrubbing(draft: Draft) -> Iterator[None]:
    try:
        yield
    except BinaryError as error:
        cleaned = (replace(d, hint=scrubbed(draft, d.hint or "")) for d in error.diagnostics)
        raise BinaryError.of(cleaned) from None
