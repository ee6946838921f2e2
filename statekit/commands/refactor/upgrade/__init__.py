"""`refactor upgrade`. The old code cannot be planned, so the plan of the new must be empty."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from statekit.address.provider import parse_source
from statekit.backends.kinds import without_secret_options
from statekit.commands.refactor import working_tree
from statekit.commands.refactor.ending import (
    Confirm,
    RefactorOptions,
    conclude,
    described,
    sensitive_variables,
)
from statekit.commands.refactor.migration import (
    FOLDER,
    general_flags,
    migrations,
    plan_flags,
    playbook_file,
)
from statekit.commands.refactor.upgrade.estate import Estate, has_its_own_state
from statekit.commands.refactor.upgrade.proof import UpgradeProof
from statekit.commands.refactor.upgrade.providers import Installer
from statekit.config.files import configuration_files
from statekit.config.module import Code
from statekit.diff.secrets import Secrets
from statekit.errors import Diagnostic, StatekitError, note, plural, some
from statekit.files import read_text
from statekit.locate.targets import Selection
from statekit.refactor.providers import requirements_of
from statekit.refactor.rewrite import FileChange
from statekit.refactor.upgrade import steps_of
from statekit.refactor.upgrade import upgrade as upgrade_code
from statekit.refactor.upgrade.loading import Loader
from statekit.refactor.upgrade.provider_schemas import (
    blocks_with_a_provider,
    constraints_for,
    provider_name,
    source_of,
)
from statekit.refactor.upgrade.work import Work
from statekit.results import Result
from statekit.services import Services
from statekit.store.stored_state import StoredState
from statekit.terraform.binary import find_binary, is_terragrunt, is_tofu
from statekit.terraform.mirror import Mirror
from statekit.terraform.terragrunt import is_unit
from statekit.terraform.workdir import Workdir

_PROGRAMS = {"1.x": "terraform", "tofu": "tofu"}


class UpgradeRequest(Struct, frozen=True):
    to: str
    providers: Mapping[str, str]
    module_sources: Sequence[str]
    check: bool


def upgrade(
    services: Services,
    selection: Selection,
    options: RefactorOptions,
    request: UpgradeRequest,
    confirm: Confirm,
) -> Result:
    if request.to not in _PROGRAMS:
        hint = "Give 1.x or tofu. For a state alone, `statekit upgrade` has more."
        raise StatekitError(f"{request.to!r} is not a target for the code", hint)
    flags = list(general_flags(services))
    with tempfile.TemporaryDirectory(prefix="statekit-") as scratch:
        run = _Upgrade(services, selection, options, request, Path(scratch).resolve())
        run.rewrite()
        if request.check:
            return run.findings()
        result, changes = run.prove(flags)
    return conclude(result, changes, run.code_as_read, options, confirm) if changes else result


class _Upgrade:
    def __init__(
        self,
        services: Services,
        selection: Selection,
        options: RefactorOptions,
        request: UpgradeRequest,
        scratch: Path,
    ) -> None:
        self.services, self.options, self.request, self.scratch = (
            services,
            options,
            request,
            scratch,
        )
        self.selection, self.estate = selection, Estate(services, selection, options, scratch)
        self.program = self._program()
        self.installer = Installer(services, self.program, scratch)
        self.replacements = dict(map(_old_and_new, request.module_sources))
        self.code_as_read = Code()
        estate = self.estate
        estate.convert_terragrunt(_PROGRAMS[request.to])
        if not request.check or selection.fleet:
            with suppress(*[StatekitError] * (not options.verify)):
                estate.find_states()
        self.repository = estate.repository()
        roots = estate.root_folders(self.repository)
        estate.targets = {folder: estate.targets.get(folder, []) for folder in roots}
        for folder in roots if not request.check else ():
            with suppress(*[StatekitError] * (not options.verify)):
                estate.read_states(folder)
        self.others: dict[Path, set[Path]] = {}  # The roots outside the run that use each module.
        self.work = self._work(self._with_other_callers(roots))

    def _program(self) -> str:
        locator, usual = self.services.locator, _PROGRAMS[self.request.to]
        named = None if is_terragrunt(locator.program) else locator.program
        program = locator.program = find_binary(named, usual)
        release = Mirror(self.scratch, "default", program, (), self.scratch).release
        if is_tofu(program) != (usual == "tofu") or release < (1,):
            version = ".".join(map(str, release))
            raise StatekitError(
                f"{program} is release {version}, and --to is {self.request.to}",
                "Name the program that the code is to run on with --binary.",
            )
        return program

    def _work(self, roots: Mapping[Path, Path]) -> Work:
        found = [
            self.estate.root(folder, source, self.repository) for folder, source in roots.items()
        ]
        found.sort(key=lambda root: root.is_from_0_11 is None)  # A state knows best.
        sources = {name: parse_source(text) for name, text in self.request.providers.items()}
        work = Work(found, self.request.to, sources, self.installer.schemas)
        for path, data in self.estate.converted.items():
            work.put(path, data)
        return work

    def _with_other_callers(self, roots: dict[Path, Path]) -> dict[Path, Path]:
        """With --recursive, one that has no state joins the run, and may bring more modules."""
        repository = self.repository
        while True:
            loader = Loader(work := self._work(roots), self.replacements)
            for root in work.roots:
                loader.load(root)
            for module in loader.users:
                above = {
                    root
                    for each in repository.callers(module)
                    for root in repository.roots_above(each)
                }
                self.others[module] = {
                    r for r in above - {*roots, *loader.users} if not repository.is_excluded(r)
                }
            examples = {root for own in self.others.values() for root in own if _has_no_state(root)}
            if not (examples and self.selection.recursive):
                return roots
            roots |= {folder: folder for folder in sorted(examples)}

    def rewrite(self) -> None:
        work, estate = self.work, self.estate
        units = [root.folder for root in work.roots if is_unit(estate.seen_as(root.folder))]
        shared = (
            path for unit in units for path in self.repository.included_by(unit) if path.is_file()
        )
        own = (path for root in work.roots for path in root.value_files if path.suffix == ".hcl")
        converted = (path for path, data in estate.converted.items() if data)
        work.terragrunt_files = sorted({*shared, *own, *converted})
        work.findings += [
            Diagnostic(
                "the settings of Terragrunt 0.18",
                None,
                f"{os.path.relpath(path)}:1",
                "info",
                "to-rewrite",
            )
            for path, data in estate.converted.items()
            if data is None
        ]
        self.users = upgrade_code(work, self.replacements).users
        changed = {change.path.parent for change in work.changes()}
        if others := sorted(
            {os.path.relpath(root) for m in changed for root in self.others.get(m, ())}
        ):
            hint = "Name each with --state, or leave it out with --exclude. It will then not run."
            work.findings.append(
                Diagnostic(
                    f"other roots use this code: {some(others, 30)}", hint, code="other-callers"
                )
            )
        for change in work.changes():
            if change.path.is_symlink():
                hint = "Make it a file of its own first."
                work.findings.append(
                    Diagnostic(
                        "this link shares a file with another folder",
                        hint,
                        os.path.relpath(change.path),
                        code="cannot-rewrite",
                    )
                )

    def _counted(self, found: Diagnostic) -> Diagnostic:
        folder = Path((found.where or "").rpartition(":")[0]).resolve().parent
        roots = len(self.users.get(folder, ()))
        is_shared = roots > 1 and found.severity == "error"
        return (
            replace(found, message=f"{found.message} (in {plural(roots, 'root')})")
            if is_shared
            else found
        )

    def findings(self) -> Result:
        """In the order of the files and their lines."""

        def place(found: Diagnostic) -> tuple[str, int]:
            name, _, line = (found.where or "").rpartition(":")
            return name, int(line) if line.isdecimal() else 0

        found = sorted(dict.fromkeys(map(self._counted, self.work.findings)), key=place)
        is_refused = any(each.severity == "error" for each in found)
        return Result(diagnostics=[*self.estate.notes, *found], exit_code=int(is_refused))

    def prove(self, flags: list[str]) -> tuple[Result, list[FileChange]]:
        work, estate, options = self.work, self.estate, self.options
        found = self.findings().diagnostics
        if errors := [each for each in found if each.severity == "error"]:
            raise StatekitError.of(errors)
        notes = [each for each in found if each.code != "to-rewrite"]
        changes, has_states = work.changes(), any(estate.targets.values())
        if not changes and (not has_states or any(map(_upgrades, migrations()))):
            return Result(diagnostics=notes), []
        self._keep_as_read(changes)
        playbook = playbook_file(
            f"upgrade to {self.request.to}", list(steps_of(work)), options.playbook
        )
        working_tree.require_writable([*changes, playbook])
        result = Result(verdict="not-verified")
        if options.verify:
            terraform = replace(options.terraform, plugin_dirs=self._plugin_dirs())
            result = UpgradeProof(self.services, work, terraform, changes, self.scratch).run(
                playbook, estate.targets
            )
            result.verdict = result.verdict or "not-verified"
            if stateless := [
                os.path.relpath(r.folder) for r in work.roots if not estate.targets.get(r.folder)
            ]:
                notes.append(
                    note(f"these have no state, so they were only validated: {some(stateless, 30)}")
                )
        needs_playbook = result.changed if options.verify else True
        changes += [playbook] * needs_playbook
        sensitive = sensitive_variables(work.modules())
        result.diagnostics, result.exit_code = [*notes, *result.diagnostics], 0
        result.details = {"files": described(changes, sensitive, self._secrets()), "next": []}
        if needs_playbook:
            result.details["playbook_file"] = os.path.relpath(playbook.path)
            flags = [
                *self._selection_flags(),
                *plan_flags(options.terraform.arguments, sensitive),
                *flags,
            ]
            result.details["next"] = [
                shlex.join(["statekit", "apply", str(options.playbook or FOLDER), *flags])
            ]
        result.details["next"] += self._inits()
        return result, changes

    def _keep_as_read(self, changes: Sequence[FileChange]) -> None:
        changed = {change.path for change in changes}
        self.code_as_read.files = {
            p: file for p, file in self.work.code.files.items() if p not in changed and p.is_file()
        }
        for module in self.work.modules():
            self.code_as_read.module(module.folder)

    def _secrets(self) -> Secrets:
        if not self.options.verify:
            return Secrets()
        targets = (target for own in self.estate.targets.values() for target in own)
        return Secrets.of_each(StoredState.read(target.backend).state for target in targets)

    def _plugin_dirs(self) -> list[Path]:
        """Those of the installer, so that no root downloads a provider again. A module that is
        not local may need others."""
        work = self.work
        if any(module.child(call) is None for module in work.modules() for call in module.calls):
            return []
        with suppress(StatekitError):  # The proof says what is wrong.
            for root in work.roots:
                tree = work.root_module(root).tree.values()
                names = {provider_name(b) for m in tree for b in blocks_with_a_provider(m)}
                for name in names.union(*map(requirements_of, tree)):
                    module = work.root_module(root)
                    self.installer.schemas(
                        source_of(work, module, name), constraints_for(work, module, name)
                    )
            return self.installer.plugin_dirs
        return []

    def _selection_flags(self) -> Iterator[str]:
        selection, folder = self.selection, self.options.terraform.folder
        locations = [*selection.locations]
        if not selection.is_given:
            backends = [target.backend for own in self.estate.targets.values() for target in own]
            here = os.path.relpath(folder or ".")
            is_plain = here == "." and {each.workspace for each in backends} <= {"default"}
            locations = (
                [] if is_plain else [f"{here}?workspace={each.workspace}" for each in backends]
            )
        elif folder:
            yield from ("--dir", str(folder))
        named = {
            "--state": map(without_secret_options, locations),
            "--include": selection.include,
            "--exclude": selection.exclude,
        }
        named |= {
            "--wave": selection.waves,
            "--fleet": [str(selection.fleet)] * bool(selection.fleet),
        }
        yield from (
            word for flag, values in named.items() for value in values for word in (flag, value)
        )
        yield from ["--recursive"] * selection.recursive

    def _inits(self) -> Iterator[str]:
        """The old `init` left its own record of the backend, and providers that 1.x cannot find."""
        for root in (each for each in self.work.roots if self.estate.targets.get(each.folder)):
            program = (
                "terragrunt"
                if is_unit(self.estate.seen_as(root.folder))
                else _PROGRAMS[self.request.to]
            )
            place, command = os.path.relpath(root.folder), f"{program} init -reconfigure"
            yield command if place == "." else f"(cd {shlex.quote(place)} && {command})"


def _old_and_new(text: str) -> tuple[str, str]:
    """A source may have a `=` of its own, as in ?ref=v1."""
    found = re.fullmatch(r"([^?=]+(?:\?[^=]*=[^=&]*(?:&[^=]*=[^=&]*)*)?)=(.+)", text)
    if not found:
        raise StatekitError("--module-source takes OLD=NEW", "Put an = between the two sources.")
    return found[1], found[2]


def _has_no_state(folder: Path) -> bool:
    with suppress(StatekitError):
        is_managed = is_unit(folder) or not configuration_files(folder) or Workdir(folder).blocks()
        return not (is_managed or has_its_own_state(folder))
    return False


def _upgrades(playbook: Path) -> bool:
    return bool(re.search(r"^\s*- upgrade:", read_text(playbook, "playbook"), re.MULTILINE))
