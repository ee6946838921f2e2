"""The proof of a refactoring in one environment: a plan of the old code, and one of the new."""

import os
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

from statekit.address.model import InstanceAddress
from statekit.commands.refactor.comparison import Planned, differences, is_a_change, shifted_keys
from statekit.commands.refactor.migration import FOLDER, migrations
from statekit.commands.refactor.roots import Environment
from statekit.commands.refactor.sandbox import Files, Sandbox
from statekit.config.module import Module
from statekit.config.references import Name
from statekit.config.variables import is_declared_sensitive
from statekit.diff.secrets import Secrets
from statekit.errors import StatekitError, some
from statekit.playbook.edit.accounting import changes_of
from statekit.playbook.edit.draft import Draft
from statekit.playbook.edit.spec import Scope
from statekit.playbook.model import Playbook
from statekit.playbook.runner import run_playbook
from statekit.refactor.rewrite import NewRoot, Rewrite
from statekit.results import Change, Compared
from statekit.services import Services
from statekit.state.codec import new_state
from statekit.state.text import encode
from statekit.store.history import StateHistory
from statekit.store.stored_state import to_stored
from statekit.terraform import arguments
from statekit.terraform.mirror import Mirror
from statekit.terraform.plan import TerraformPlan
from statekit.terraform.terragrunt.unit import Unit

_NEW_CODE_FAILS = "the new code cannot be planned, so nothing was written"


class Proved(NamedTuple):
    result: Compared
    exercised: set[tuple[Module, Name]]  # The blocks that have an instance here.
    secrets: frozenset[str]


def prove(
    services: Services,
    rewrite: Rewrite,
    files: Files,
    playbook: Playbook | None,
    environment: Environment,
) -> Proved:
    services.workers.announce(f"Planning {environment.backend.location}")
    with Sandbox(services, environment) as sandbox:
        return _Proof(sandbox, rewrite, files, playbook).run()


class _Proof:
    def __init__(
        self, sandbox: Sandbox, rewrite: Rewrite, files: Files, playbook: Playbook | None
    ) -> None:
        self.sandbox, self.rewrite, self.files, self.playbook = sandbox, rewrite, files, playbook
        self.root, self.live, self.draft = sandbox.environment.root, sandbox.live, sandbox.draft
        self.drafts = [self.draft]
        self.arguments = sandbox.environment.arguments_after(rewrite)

    def run(self) -> Proved:
        sandbox, rewrite = self.sandbox, self.rewrite
        with sandbox.reporting("the code cannot be planned as it is, so nothing can be proved"):
            mirror = sandbox.mirror({})
            mirror.load(self.live.data)
            old = mirror.plan()
            if old.narrowing.leaves_out_resources:
                raise StatekitError(
                    f"the proof needs a full plan, and this one has {some(old.narrowing.flags)}",
                    "Look for -target or -exclude in --tf-arg, TF_CLI_ARGS and `extra_arguments`.",
                )
            self._require_no_pending_playbook(old)
        with sandbox.reporting(_NEW_CODE_FAILS, "plan-differs"):
            new = self._plan_both(old, rewrite.new_root) if rewrite.new_root else self._plan()
            self._judge(old, new)
        exercised = {s for change in old.changes for s in self._blocks_of(change.address)}
        secrets = Secrets.of(self.draft.before)
        sensitive = (n for n in old.variables if is_declared_sensitive(self.root.module, n))
        secrets.learn(old.variables, {(name,) for name in sensitive})
        return Proved(self._result(old, new), exercised, secrets.values)

    def _require_no_pending_playbook(self, old: TerraformPlan) -> None:
        """Until it is applied the state does not fit the code, and no proof would mean much."""
        if any(change.effect.action == "delete" for change in old.changes):
            history = StateHistory.of(self.sandbox.services.store, self.live.backend.identity)
            applied = {each.name for each in history.latest.in_effect.playbooks}
            if pending := [path for path in migrations() if path.name not in applied]:
                raise StatekitError(
                    f"the plan destroys objects, and this state has not had {some(pending)}",
                    f"Run `statekit apply {FOLDER}` first.",
                    code="pending-playbook",
                )

    def _plan(self) -> list[Planned]:
        mirror = self.sandbox.mirror(self.files, arguments=self.arguments)
        self._run_playbook()
        mirror.load(self._content(self.draft))
        return [(mirror.plan(), partial(_origin, self.draft))]

    def _content(self, draft: Draft) -> bytes | None:
        if draft is self.draft and not draft.is_touched:
            return self.live.data
        return to_stored(draft.state, self.live.encryption)

    def _run_playbook(self) -> None:
        def read_earlier(_: str) -> NoReturn:
            raise AssertionError("a refactoring restores nothing")

        if self.playbook and self.live.data:
            bound = self.playbook.bind({}, self.sandbox.scratch.workspace)
            run_playbook(bound, Scope(self.draft, None, lambda _: self.drafts[-1], read_earlier))

    def _plan_both(self, old: TerraformPlan, new: NewRoot) -> list[Planned]:
        """After a split. The root with the values goes first, and gives the other its outputs."""
        receiver = Draft(
            os.path.relpath(new.folder), new_state(self.draft.before, str(uuid.uuid4()))
        )
        self.drafts.append(receiver)
        self._run_playbook()
        secrets = new.folder / ".statekit.tfvars.json"
        withheld = (name for name in new.withheld if f"TF_VAR_{name}" not in os.environ)
        values = {name: old.variables[name] for name in withheld if name in old.variables}
        files, in_scratch = (
            {**self.files, secrets: encode(values)},
            self.sandbox.scratch.overlaid_path(secrets),
        )
        sides = [
            (self.draft, self.root.folder, self.arguments),
            (receiver, new.folder, [*self._arguments_for(new), f"-var-file={in_scratch}"]),
        ]
        planned: list[Planned] = []
        source: tuple[Draft, Path] | None = None
        for draft, folder, given in reversed(sides) if new.reader == "old" else sides:
            mirror = self.sandbox.mirror(files, folder, given)
            mirror.load(self._content(draft))
            if source and new.reader:
                self._offer(mirror, new.reading, *source)
            plan = mirror.plan()
            _take_outputs(draft, plan)
            planned.append((plan, partial(_origin, draft)))
            source = draft, folder
        return planned

    def _arguments_for(self, new: NewRoot) -> Iterator[str]:
        """Terraform refuses a `-var` that the code does not declare."""
        yield from arguments.without(self.arguments, "var", "var-file")
        for name in arguments.values(self.arguments, "var-file"):
            is_copied = not os.path.normpath(name).startswith(("..", "/"))
            yield f"-var-file={name if is_copied else self.root.folder / name}"
        for given in arguments.values(self.arguments, "var"):
            if given.partition("=")[0] in new.variables:
                yield f"-var={given}"

    def _offer(self, mirror: Mirror, reading: str, source: Draft, folder: Path) -> None:
        unit = self.sandbox.scratch.overlaid_root(folder)
        if isinstance(unit, Unit):
            mirror.offer_dependencies({unit: source.state.stored_outputs()})
        else:
            mirror.read_from(reading, to_stored(source.state, None))

    def _judge(self, old: TerraformPlan, new: list[Planned]) -> None:
        rewrite = self.rewrite
        waiting = (
            c.address
            for c in old.changes
            if c.moved_from and self.playbook and not rewrite.new_root
        )
        if pending := [
            a for a in waiting if set(rewrite.subjects).intersection(self._blocks_of(a))
        ]:
            raise StatekitError(
                f"`moved` blocks have yet to move {some(pending)}, and a playbook runs first",
                "Run `terraform apply` first.",
                code="pending-moves",
            )
        rekeyed = set(rewrite.subjects if rewrite.changes_keys else ())
        if shifted := shifted_keys(new, lambda each: not rekeyed.isdisjoint(self._blocks_of(each))):
            raise StatekitError(
                f"the list has changed since the last apply, as the plan of {some(shifted)} shows",
                "Put it back as it was, refactor, and then make that change. If each workspace has "
                "its own variables, name one with `--state '.?workspace=NAME'`.",
                code="list-changed",
            )
        own = ((name, new) for (m, name), new in rewrite.renamed.items() if m is self.root.module)
        outputs = {name[1]: label for name, label in own if name[0] == "output"}
        if found := list(differences(old, new, outputs, rewrite.added_outputs)):
            raise StatekitError.of(found)

    def _blocks_of(self, address: InstanceAddress) -> Iterator[tuple[Module, Name]]:
        """Its own, and the module calls that lead to it, as far as they are in local code."""
        calls, tree = tuple(step.name for step in address.resource.module), self.root.module.tree
        names = [*(("module", call) for call in calls), address.resource[2:]]
        yield from ((tree[calls[:n]], name) for n, name in enumerate(names) if calls[:n] in tree)

    def _result(self, old: TerraformPlan, new: list[Planned]) -> Compared:
        left = [change for change in old.changes if is_a_change(change)]
        count = len(left) + sum(effect.action != "no-op" for effect in old.outputs.values())
        earlier = {(change.moved_from, change.address) for change in old.changes}
        changes = changes_of(self.draft, self.drafts, imports_pending=False) or [
            Change("move", source=str(change.moved_from), target=str(change.address))
            for change in new[0][0].changes
            if change.moved_from and (change.moved_from, change.address) not in earlier
        ]
        result = Compared(self.draft.location, "changed" if changes else "unchanged")
        result.changes = [change for change in changes if change.action == "move"]
        result.verdict, result.changes_left = "no-harm" if count else "verified", count
        result.destructions_left = sum(c.effect.action in ("delete", "replace") for c in left)
        sentences = ["The plan of the old code shows the same."] * bool(count)
        if old.narrowing.flags:
            sentences.append("The plans did not read the real objects, because of -refresh=false.")
        result.unchecked = " ".join(sentences) or None
        return result


def _origin(draft: Draft, address: InstanceAddress) -> InstanceAddress:
    origin = draft.origin_of(address)
    return origin.address if origin else address


def _take_outputs(draft: Draft, plan: TerraformPlan) -> None:
    """As the playbook's `sync_outputs` will."""
    known, unknown = plan.outputs_to_store(draft.state)
    if unknown:
        raise StatekitError(
            f"the outputs {some(unknown)} are not known until an apply, so they cannot be set",
            "Apply the changes that are pending first.",
            code="plan-differs",
        )
    draft.set_outputs(known)
