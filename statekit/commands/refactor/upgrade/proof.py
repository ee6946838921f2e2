"""The proof of an upgrade: `statekit plan --verify` of its playbook, on the code as it will be."""

import os
import re
import shlex
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from statekit.backends.urls import without_secrets
from statekit.commands.apply.job import playbook_job
from statekit.commands.apply.request import BoundRequest, Request
from statekit.errors import Diagnostic, StatekitError, plural
from statekit.locate.targets import Target
from statekit.playbook.document import parse_document
from statekit.playbook.loader import to_playbook
from statekit.refactor.rewrite import FileChange
from statekit.refactor.upgrade.work import OldRoot, Work
from statekit.results import Result
from statekit.services import Services
from statekit.terraform.binary import BinaryError
from statekit.terraform.mirror import Mirror
from statekit.terraform.overlay import in_tree, stage
from statekit.terraform.terragrunt import is_unit
from statekit.verify.options import Level, VerifyOptions
from statekit.verify.scratch_workspace import TerraformOptions
from statekit.write.context import Run, WriteOptions
from statekit.write.run import dry_run

_SCRATCH = re.compile(r"(/[^\s/]+)*?/statekit-\w+/(tree|new|converted)(?=/)")
_INSTALLED_MODULE = re.compile(r"\.terraform/modules/([\w.-]+)")


class UpgradeProof:
    def __init__(
        self,
        services: Services,
        work: Work,
        options: TerraformOptions,
        changes: Sequence[FileChange],
        scratch: Path,
    ) -> None:
        self.services, self.work, self.options = services, work, replace(options, folder=None)
        self._tree = scratch / "new"
        modules = [path for m in work.modules() for path in map(m.path_of, m.calls) if path]
        folders = [*(each for root in work.roots for each in (root.folder, root.source)), *modules]
        stage(self._tree, {each.path: each.after for each in changes}, folders)

    def run(self, playbook: FileChange, targets: Mapping[Path, Sequence[Target]]) -> Result:
        """A root that has no state is validated. It raises with all that is wrong."""
        stateless = [root for root in self.work.roots if not targets.get(root.folder)]
        errors = [
            e
            for found in self.services.workers.map(self._validate, stateless, "Validating")
            for e in found
        ]
        result = Result()
        try:
            result = self._plan(playbook, targets)
        except StatekitError as error:
            errors += error.diagnostics
        for state in result.states:
            own = (each for each in state.findings if each.severity == "error")
            errors += [replace(each, where=each.where or state.location) for each in own]
        errors += [each for each in result.diagnostics if each.severity == "error"]
        if errors:
            raise StatekitError.of([*_merged(errors), *self._modules_that_do_not_load(errors)])
        return result

    def _plan(self, file: FileChange, targets: Mapping[Path, Sequence[Target]]) -> Result:
        staged = [
            structs.replace(target, configuration=in_tree(folder, self._tree))
            for folder, own in targets.items()
            for target in own
        ]
        if not staged:
            return Result()
        playbook = to_playbook(parse_document((file.after or b"").decode(), file.path.name))
        options = WriteOptions(
            dry_run=True, keep_going=True, verification=VerifyOptions(self.options, Level.ALL)
        )
        run = Run("plan", self.services, options)
        bound = BoundRequest(self.services.locator, Request([playbook], again=True), staged)
        return dry_run(run, playbook_job(run, bound))[0]

    def _validate(self, root: OldRoot) -> list[Diagnostic]:
        folder, locator = in_tree(root.folder, self._tree), self.services.locator
        self.services.workers.announce(
            f"Validating {os.path.relpath(root.folder)}, which has no state"
        )
        with tempfile.TemporaryDirectory(prefix="statekit-") as scratch:
            try:
                source = locator.unit(folder) if is_unit(folder) else folder
                mirror = Mirror(source, "default", locator.program, (), Path(scratch).resolve())
                mirror.may_download, mirror.plugin_dirs = True, self.options.plugin_dirs
                mirror.validate()
            except BinaryError as error:
                cause, where = error.diagnostics[0].hint, os.path.relpath(root.folder)
                return [Diagnostic("the new code is not valid", cause, where, code="plan-failed")]
        return []

    def _modules_that_do_not_load(self, errors: Sequence[Diagnostic]) -> Iterator[Diagnostic]:
        keys = {key for each in errors for key in _INSTALLED_MODULE.findall(each.hint or "")}
        trees = (self.work.root_module(root).tree.items() for root in self.work.roots)
        calls = {
            m.calls[name].item
            for tree in trees
            for path, m in tree
            for name in m.calls
            if ".".join((*path, name)) in keys
        }
        for item in sorted(calls, key=lambda each: each.where):
            source = without_secrets(item.string("source") or "")
            named = " ".join(filter(None, (source, item.string("version"))))
            yield Diagnostic(
                f"the module {named} does not load, and is not local",
                f"Name one that does, with `--module-source {shlex.quote(source + '=NEW')}`.",
                self.work.where(item.file.path, item.node.start_point.row + 1),
                code="cannot-rewrite",
            )


def _merged(errors: Sequence[Diagnostic]) -> Iterator[Diagnostic]:
    """What Terraform says of a shared module stands once. Its paths become the user's own."""
    places: defaultdict[Diagnostic, list[str | None]] = defaultdict(list)
    for found in errors:
        message, hint = (_SCRATCH.sub("", text or "") for text in (found.message, found.hint))
        message = message.removesuffix("; is that folder initialised?")
        places[replace(found, message=message, hint=hint or None, where=None)].append(found.where)
    for found, where in places.items():
        is_shared = len(set(where)) > 1
        message = (
            f"{found.message} (in {plural(len(set(where)), 'root')})"
            if is_shared
            else found.message
        )
        yield replace(found, message=message, where=where[0])
