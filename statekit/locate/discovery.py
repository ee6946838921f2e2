"""Finding every state beneath a prefix or a folder."""

import os
import re
import shlex
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from msgspec import Struct, field

from statekit.backends.base import Backend, DeniedError
from statekit.backends.kind import Listed
from statekit.backends.kinds import is_prefix, kind_of_location
from statekit.backends.local import state_file
from statekit.backends.readonly import unreachable
from statekit.backends.urls import without_secrets
from statekit.config.files import configuration_files
from statekit.errors import Diagnostic, StatekitError, located, note, plural
from statekit.locate.entry_settings import EntrySettings
from statekit.locate.locator import WORKSPACE, FixedWorkspaceError, Locator
from statekit.locate.recorded import Recorded, open_recorded, recorded_beneath
from statekit.locate.tree import is_included_parent, leads_out, may_hold_states, state_files, walk
from statekit.store.records import StateRef
from statekit.terraform import terragrunt
from statekit.terraform.workdir import Workdir
from statekit.workers import Workers

# Plain and encrypted states alike give a serial and a lineage before anything else.
_STATE_HEAD = re.compile(rb'[^{]{0,8}\{[^{]*"serial":\s*[0-9]+,\s*"lineage":')
_STATE_NAME = re.compile(r"\.tfstate(env:[^/]+)?$")


class Place(Struct, frozen=True):
    """One location, from the command line or a fleet file."""

    location: str
    recursive: bool = False
    variables: Mapping[str, Any] = field(default_factory=dict)
    wave: int = 0
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    configuration: Path | None = None
    owner: str | None = None  # The state that a bare `@SERIAL` is a content of.
    settings: EntrySettings = field(default_factory=EntrySettings)


class Discovery(Struct, frozen=True):
    locator: Locator
    workers: Workers
    include: Sequence[str]
    exclude: Sequence[str]
    notes: list[Diagnostic]
    # Their local states. An excluded root's backend is never asked.
    of_excluded_roots: list[Backend] = field(default_factory=list)

    def one(self, place: Place) -> list[Listed]:
        name = without_secrets(place.location)
        if not self._wants(place, name):
            return []
        owner = None if place.owner is None else self.locator.open(place.owner)
        return [
            Listed(name, self.locator.open(place.location, owner, place.settings.environment()))
        ]

    def beneath(self, place: Place) -> list[Listed]:
        with located(without_secrets(place.location)):
            if is_prefix(place.location):
                return self._under_prefix(place)
            return [Listed(_name_in_tree(b, place.location), b) for b in self._in_tree(place)]

    def recorded(self, place: Place, but: Container[str]) -> Iterator[tuple[Listed, StateRef]]:
        """Those that the store knows of there, other than those with these identities."""
        with located(without_secrets(place.location)):
            for found in recorded_beneath(self.locator, place.location, but):
                if self._wants_recorded(place, found) and (
                    backend := open_recorded(self.locator, place.location, found)
                ):
                    yield Listed(found.name, backend), found.state

    def deleted(self, place: Place, but: Container[str]) -> list[Listed]:
        """Those under a prefix of which only versions are left, other than those of these names."""
        kind, names = kind_of_location(place.location), set()
        with suppress(StatekitError):  # It is no bucket, or each state says that this is denied.
            if is_prefix(place.location):
                names = {copy.name for copy in kind.open_storage(place.location).old_copies("")}
        wanted = (n for n in sorted(names) if _STATE_NAME.search(n) and self._wants(place, n))
        found = (Listed(n, kind.open_beneath(place.location, n)) for n in wanted if n not in but)
        return [self._with_history(each) for each in found]

    def _wants_recorded(self, place: Place, found: Recorded) -> bool:
        folder = found.state.folder
        if is_prefix(place.location) or not folder:
            return self._wants(place, found.name)
        name = os.path.relpath(folder, Path(place.location).resolve())
        is_left_out = self._excludes(place, found.name) or self._excludes_workspace(
            place, Path(place.location) / name, found.state.workspace
        )
        return self._wants(place, name) and not is_left_out

    def _wants(self, place: Place, name: str) -> bool:
        included = all(matches_any(name, globs) for globs in (self.include, place.include) if globs)
        return included and not self._excludes(place, name)

    def _excludes(self, place: Place, name: str) -> bool:
        return matches_any(name, [*self.exclude, *place.exclude])

    def _excludes_workspace(self, place: Place, folder: Path, workspace: str) -> bool:
        """`FOLDER?workspace=*` means the other workspaces, so the default one must be spelt out."""
        root, globs = folder.relative_to(place.location), [*self.exclude, *place.exclude]
        if workspace == "default":
            globs = [glob for glob in globs if glob.endswith(f"{WORKSPACE}default")]
        by_file = [glob for glob in globs if "terraform.tfstate.d" in glob]
        file = os.path.normpath(state_file({}, workspace, root))
        return matches_any(f"{root}{WORKSPACE}{workspace}", globs) or matches_any(file, by_file)

    def _under_prefix(self, place: Place) -> list[Listed]:
        listed = [
            each
            for each in kind_of_location(place.location).list_states(place.location)
            if self._wants(place, each.name) and not self.locator.store.owns(each.backend.location)
        ]
        unclear = [each for each in listed if each.peek]
        verdicts = self.workers.map(_looks_like_a_state, unclear, "Looking for states")
        others = {
            each.name for each, is_state in zip(unclear, verdicts, strict=True) if not is_state
        }
        if others:
            text = f"left out {plural(len(others), 'object')} in which there is no state"
            self.notes.append(note(text, where=without_secrets(place.location)))
        states = [each for each in listed if each.name not in others]
        if any(each.backend.kind.former_prefixes for each in states):
            return self.workers.map(self._with_history, states, "Looking for states")
        return states

    def _with_history(self, listed: Listed) -> Listed:
        try:
            return listed._replace(backend=self.locator.with_history(listed.backend))
        except StatekitError as error:
            return listed._replace(backend=unreachable(listed.backend.location, error))

    def _in_tree(self, place: Place) -> list[Backend]:
        root, store = Path(place.location), Path(self.locator.store.location)
        walked = list(walk(root, store))
        folders = [folder for folder in walked if not leads_out(folder, root)]
        units = [folder for folder in folders if terragrunt.is_unit(folder)]
        folders = [folder for folder in folders if not is_included_parent(folder, units)]
        terragrunt.refuse_cycles({unit.resolve(): _dependencies(unit) for unit in units})
        found = self.workers.map(
            lambda folder: self._in_folder(place, folder), folders, "Looking for states"
        )
        for link in (folder for folder in walked if leads_out(folder, root)):
            if self._wants(place, str(link.relative_to(root))) and may_hold_states(link, store):
                text = "this link leads out of the tree to states, and a search does not follow it"
                found.append(self._out_of_reach(place, link, "", text, "Name it separately."))
        return [backend for backends in found for backend in backends]

    def _out_of_reach(
        self, place: Place, folder: Path, suffix: str, problem: str, advice: str | None
    ) -> list[Backend]:
        """A failure that stands for states which the search misses, unless they are excluded."""
        name = f"{folder.relative_to(place.location)}{suffix}"
        if self._excludes(place, name):
            return []
        hint = f"{advice} To leave it out of this search, pass --exclude {shlex.quote(name)}."
        error = StatekitError.of([Diagnostic(problem, hint, code="search-incomplete")])
        return [unreachable(f"{folder}{suffix}", error)]

    def _in_folder(self, place: Place, folder: Path) -> list[Backend]:
        name = str(folder.relative_to(place.location))
        is_wanted = self._wants(place, name)
        try:
            is_unit = terragrunt.is_unit(folder)
            if is_wanted:
                terragrunt.require_generated_stack(folder)
            if not is_unit and not configuration_files(folder) and not Workdir(folder).pointer():
                return [
                    self.locator.open(str(file))
                    for file in state_files(folder)
                    if self._wants(place, str(file.relative_to(place.location)))
                ]
            if self._excludes(place, name):
                own = (file for file in state_files(folder) if file.name == "terraform.tfstate")
                self.of_excluded_roots.extend(self.locator.open(str(file)) for file in own)
            return self._of_configuration(place, folder, is_unit) if is_wanted else []
        except StatekitError as error:
            broken = unreachable(str(folder), error)
            broken.folder = str(folder.resolve())
            return [broken] if is_wanted else []

    def _of_configuration(self, place: Place, folder: Path, is_unit: bool) -> list[Backend]:
        added = place.settings.environment()
        config = self.locator.configuration(folder, added, trust_environment=False)
        backends, missed = [], []
        try:
            workspaces = self.locator.workspaces(folder, config)
        except DeniedError as error:
            selected = (self.locator.unit(folder) if is_unit else Workdir(folder)).workspace()
            workspaces = list(dict.fromkeys(("default", selected)))
            text = f"{error.diagnostics[0].message}, so other workspaces may be missing"
            hint = (
                "Allow listing there (s3:ListBucket on S3), or name each as FOLDER?workspace=NAME."
            )
            missed += self._out_of_reach(place, folder, f"{WORKSPACE}*", text, hint)
        for name in (
            each for each in workspaces if not self._excludes_workspace(place, folder, each)
        ):
            try:
                backends.append(self.locator.open_folder(folder, name, config, added))
            except FixedWorkspaceError as error:  # It must not hide the one that the unit uses.
                if name != "default":
                    found, suffix = error.diagnostics[0], f"{WORKSPACE}{name}"
                    missed += self._out_of_reach(place, folder, suffix, found.message, found.hint)
        # A module has .tf files too. A root with no state is worth a word; a module is not.
        is_root = is_unit or config.type != "local" or bool(Workdir(folder).blocks())
        must_exist = not is_root or len(backends) > 1
        return [b for b in backends if b.identity and (not must_exist or _may_exist(b))] + missed


def matches_any(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, g) or fnmatchcase(name, f"{g.rstrip('/')}/*") for g in globs)


def _may_exist(backend: Backend) -> bool:
    with suppress(StatekitError):  # One that cannot be read must not hide the other workspaces.
        return backend.exists()
    return True


def _dependencies(unit: Path) -> list[Path]:
    with suppress(StatekitError):
        return terragrunt.declared_dependencies(unit)
    return []


def _looks_like_a_state(listed: Listed) -> bool:
    with suppress(StatekitError):  # One that cannot be read is reported as a state.
        return not listed.peek or bool(_STATE_HEAD.match(listed.peek().replace(b"\0", b"")))
    return True


def _name_in_tree(backend: Backend, root: str) -> str:
    """Where the state is in the tree, or where it would be if it were a local one."""
    if not backend.folder or (
        backend.is_local_file and ".terragrunt-cache" not in backend.location
    ):
        return os.path.relpath(backend.location, root)
    return os.path.relpath(state_file({}, backend.workspace, Path(backend.folder)), root)
