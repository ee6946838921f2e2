"""The roots of an upgrade and their states. Terragrunt 0.18's files are converted to find them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from statekit.backends.urls import without_secrets
from statekit.commands.convert.includes import OLD_FILE, ROOT_FILE
from statekit.commands.convert.terragrunt import convert, has_settings
from statekit.commands.refactor.ending import RefactorOptions
from statekit.commands.refactor.upgrade.providers import installed_versions
from statekit.config.files import configuration_files
from statekit.config.variables import variables_files
from statekit.errors import StatekitError, located
from statekit.files import read_bytes
from statekit.hcl import writing
from statekit.locate.discovery import matches_any
from statekit.locate.locator import WORKSPACE
from statekit.locate.targets import Selection, Target
from statekit.locate.tree import is_included_parent, state_files, walk
from statekit.refactor.repository import Repository
from statekit.refactor.upgrade.work import OldRoot
from statekit.services import Notes, Services
from statekit.state import codec
from statekit.store.stored_state import StoredState
from statekit.terraform import arguments
from statekit.terraform.overlay import in_tree, stage
from statekit.terraform.terragrunt import is_unit, unit_file
from statekit.terraform.terragrunt.rendered import render
from statekit.terraform.workdir import Workdir
from statekit.verify.scratch_workspace import ScratchWorkspace


class Estate:
    def __init__(
        self, services: Services, selection: Selection, options: RefactorOptions, scratch: Path
    ) -> None:
        self.services, self.selection, self.options = services, selection, options
        self.notes: Notes = []
        named = [text.partition(WORKSPACE)[0] for text in selection.locations]
        named += [str(options.terraform.folder or ".")] * bool(
            options.terraform.folder or not (named or selection.fleet)
        )
        self.folders = [Path(name).resolve() for name in named if os.path.isdir(name)]
        self._store = Path(services.store.location).absolute()
        self.converted: dict[Path, bytes | None] = {}
        self._tree = scratch / "converted"
        self.targets: dict[Path, list[Target]] = {}  # By the root's folder. Each has a state.
        self.formats: dict[Path, set[int]] = {}

    def _beneath(self) -> Iterator[Path]:
        for folder in self.folders:
            yield from walk(folder, self._store) if self.selection.recursive else [folder]

    def convert_terragrunt(self, program: str) -> None:
        old = [each for each in self._beneath() if has_settings(each / OLD_FILE)]
        for folder in (f for f in self.folders if any(each.is_relative_to(f) for each in old)):
            above = [each for each in folder.parents if has_settings(each / OLD_FILE)]
            if above or not (self.selection.recursive or len(list(folder.rglob(OLD_FILE))) == 1):
                top = os.path.relpath(above[-1] if above else folder)
                raise StatekitError(
                    "the units of Terragrunt 0.18 share their settings, and so change together",
                    f"Run it with `--state {top} --recursive`.",
                )
            conversion = convert(folder, ())
            self.notes += [each for each in conversion.notes if "delete" not in each.message]
            for file in conversion.files:
                # Terragrunt would take OpenTofu wherever it finds one.
                binary = writing.attributes({"terraform_binary": writing.quoted(program)})
                is_top = file.path.name == ROOT_FILE or "include" not in file.content
                self.converted[file.path] = (f"{binary}\n" * is_top + file.content).encode()
                self.converted[file.source] = None
        if self.converted:
            stage(self._tree, self.converted, self._beneath())

    def seen_as(self, folder: Path) -> Path:
        """Where the folder has the files that today's Terragrunt reads."""
        return in_tree(folder, self._tree) if self.converted else folder

    def _real(self, path: Path) -> Path:
        return Path("/", path.relative_to(self._tree)) if path.is_relative_to(self._tree) else path

    def find_states(self) -> None:
        services, selection = self.services, self.selection
        locations = [*selection.locations] or [str(each) for each in self.folders]
        if self.converted:
            split = (text.partition(WORKSPACE) for text in locations)
            locations = [
                f"{self.seen_as(Path(a).resolve()) if os.path.isdir(a) else a}{b}{c}"
                for a, b, c in split
            ]
        if not selection.is_given:
            here, locator = Path(locations[0]), services.locator
            with located(os.path.relpath(self.folders[0])):
                names = locator.workspaces(here, locator.configuration(here))
            locations = [f"{os.path.relpath(here)}{WORKSPACE}{name}" for name in names]
        try:
            targets = services.targets(replace(selection, locations=locations), self.notes)
        except StatekitError as error:
            if error.diagnostics[0].code != "no-match":
                raise
            targets = []  # Modules and examples have none.
        for target in targets:
            chosen = self.options.terraform.for_target(target)
            if folder := ScratchWorkspace(services, target.backend, chosen).folder:
                self.targets.setdefault(self._real(folder.resolve()), []).append(target)

    def read_states(self, folder: Path) -> None:
        """Of a folder that is a root. A module may have a backend block and no state."""
        existing = []
        for target in self.targets.get(folder, ()):
            with located(target.backend.location):
                if (live := StoredState.read(target.backend)).data:
                    existing.append(target)
                    self.formats.setdefault(folder, set()).add(live.state.format)
        self.targets[folder] = existing

    def repository(self) -> Repository:
        folders = [*self.folders, *self.targets, Path.cwd()]
        return Repository(folders, self._store, self.selection.exclude)

    def root_folders(self, repository: Repository) -> dict[Path, Path]:
        """Each with the folder of its module. A folder that another calls is a root only if it
        has a state of its own."""
        candidates = [
            f
            for f in dict.fromkeys((*self._beneath(), *self.targets))
            if not self._is_left_out(f, repository)
        ]
        units = [self.seen_as(folder) for folder in candidates if is_unit(self.seen_as(folder))]
        units = [unit for unit in units if not is_included_parent(unit, units)]
        sources = self.services.workers.map(self._source_of, units, "Reading the units")
        found = {self._real(unit): source for unit, source in zip(units, sources, strict=True)}
        for folder in (
            f for f in candidates if configuration_files(f) and not is_unit(self.seen_as(f))
        ):
            is_called = folder in found.values() or repository.callers(folder)
            if not is_called or not self.selection.recursive or has_its_own_state(folder):
                found[folder] = folder
        if not found:
            hint = "Run it in a root, or name roots with --state, --recursive or --fleet."
            raise StatekitError("there is no Terraform code here", hint)
        return found

    def _is_left_out(self, folder: Path, repository: Repository) -> bool:
        names = [os.path.relpath(folder, top) for top in self.folders if folder.is_relative_to(top)]
        include, exclude = self.selection.include, self.selection.exclude
        is_included = (
            not include
            or folder in self.targets
            or any(matches_any(name, include) for name in names)
        )
        return (
            not is_included
            or repository.is_excluded(folder)
            or any(matches_any(name, exclude) for name in names)
        )

    def _source_of(self, unit: Path) -> Path:
        with located(os.path.relpath(self._real(unit))):
            terraform = render(unit, self.services.locator.program).terraform
            source = (terraform.source if terraform else None) or "."
            path = self._real(Path(os.path.normpath(unit / source)))
            if not path.is_dir():
                raise StatekitError(
                    f"the source of this unit is not local: {without_secrets(source)}",
                    "Upgrade that module in its own repository, and name a checkout of it here.",
                    code="cannot-rewrite",
                )
        return path

    def root(self, folder: Path, source: Path, repository: Repository) -> OldRoot:
        named = map(Path, arguments.values(self.options.terraform.arguments, "var-file"))
        files = {*variables_files(folder, named), *variables_files(source)}
        loose = repository.loose_variables_files(folder)
        files.update(
            p
            for p in loose
            if p.parent in folder.parents or any(map(p.is_relative_to, self.folders))
        )
        if own := unit_file(self.seen_as(folder)):
            files.add(self._real(own))
        kept = (path for path in sorted(files) if self.converted.get(path, b"") is not None)
        formats = self.formats.get(folder) or _local_formats(folder)
        return OldRoot(
            folder,
            source,
            tuple(kept),
            installed_versions(folder),
            3 in formats if formats else None,
        )


def has_its_own_state(folder: Path) -> bool:
    with suppress(StatekitError):
        return bool(state_files(folder) or Workdir(folder).pointer())
    return True


def _local_formats(folder: Path) -> set[int]:
    """For --check, which asks no backend."""
    with suppress(StatekitError):
        return {codec.load(read_bytes(path, "state", 1024)).format for path in state_files(folder)}
    return set()
