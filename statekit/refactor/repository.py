"""The code around the roots of a run: who else calls a module, and what a unit includes."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from statekit.config.declarations import Declarations
from statekit.config.files import configuration_files, is_configuration_file, is_override
from statekit.config.variables import is_variables_file
from statekit.errors import StatekitError
from statekit.files import read_bytes
from statekit.locate.discovery import matches_any
from statekit.locate.tree import walk
from statekit.terraform.terragrunt import UNIT_FILE
from statekit.terraform.terragrunt.rendered import render

_LOCAL_SOURCE = re.compile(rb'\bsource"?\s*[=:]\s*"(\.\.?/[^"\n]*)"')
_UNIT_SOURCE = re.compile(
    rb"^\s*terraform\s*=?\s*\{.*?\bsource\s*=\s*([^\n]*)", re.MULTILINE | re.DOTALL
)
_OLD_UNIT = re.compile(rb"^\s*terragrunt\s*=?\s*\{", re.MULTILINE)
_REMOTE = re.compile(r"::|://|^git@|^[\w-]+\.\w+/")


def git_top(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), None)


class Repository:
    """A git repository, or else the smallest folder that holds all the code of the run."""

    def __init__(self, folders: Iterable[Path], store: Path, exclude: Sequence[str] = ()) -> None:
        known = list(folders)
        self.top = git_top(known[0]) or Path(os.path.commonpath(known))
        self._store, self._exclude = store, exclude
        self._sources: dict[Path, Path | None] = {}

    def is_excluded(self, path: Path) -> bool:
        names = (os.path.relpath(path), os.path.relpath(path, self.top))
        return any(matches_any(name, self._exclude) for name in names)

    def loose_variables_files(self, root: Path) -> Iterator[Path]:
        """Those that lie in no other root or module, and so may be meant for this one."""
        others = {p.parent for p in self._files if is_configuration_file(p) or p.name == UNIT_FILE}
        others -= set(root.parents)
        for path in filter(is_variables_file, self._files):
            if others.isdisjoint(path.parents) and not self.is_excluded(path):
                yield path

    def may_be_overridden(self, module: Path) -> bool:
        """A unit can add an override file to its source, or generate one."""
        for unit in self._units_of(module) | {module}:
            own = [*self.included_by(unit), unit / UNIT_FILE] * (unit / UNIT_FILE).is_file()
            if any(b"override.t" in self._terragrunt_files.get(path, b"") for path in own) or (
                unit != module and any(map(is_override, configuration_files(unit)))
            ):
                return True
        return False

    @cached_property
    def _files(self) -> list[Path]:
        found = []
        for folder in walk(self.top, self._store):
            with suppress(OSError):
                found += [] if folder.is_symlink() else sorted(folder.iterdir())
        return found

    @cached_property
    def _terragrunt_files(self) -> dict[Path, bytes]:
        paths = (p for p in self._files if p.suffix == ".hcl" and p.name[0] != "." and p.is_file())
        found = {path: _contents(path) for path in paths if "test" not in path.suffixes[0]}
        for path in (each for each in self._files if each.name == "terraform.tfvars"):
            if _OLD_UNIT.search(text := _contents(path)):  # As Terragrunt 0.18 had it.
                found.setdefault(path.with_name(UNIT_FILE), text)
        return found

    def links_to(self, file: Path) -> list[Path]:
        return self._links.get(file, [])

    @cached_property
    def _links(self) -> dict[Path, list[Path]]:
        found: defaultdict[Path, list[Path]] = defaultdict(list)
        for path in filter(Path.is_symlink, self._files):
            found[Path(os.path.realpath(path))].append(path)
        return found

    def included_by(self, unit: Path) -> list[Path]:
        """The files that it may include or read. Their paths are expressions, so names decide."""
        text = self._terragrunt_files.get(unit / UNIT_FILE, b"")
        return [
            path
            for path in self._terragrunt_files
            if path.parent in unit.parents
            or (path.name != UNIT_FILE and os.fsencode(path.name) in text)
        ]

    def mentioning(self, pattern: re.Pattern[bytes]) -> Iterator[str]:
        """The places in all its code, as FILE:LINE."""
        code = (p for p in self._files if p in self._terragrunt_files or is_configuration_file(p))
        for path in code:
            if found := pattern.search(data := _contents(path)):
                line = data.count(b"\n", 0, found.start()) + 1
                yield f"{os.path.relpath(path)}:{line}"

    def callers(self, module: Path) -> set[Path]:
        """The folders that call it directly, units among them."""
        suspects = self._named_as_source.get(module, ())
        return {folder for folder in suspects if _calls(folder, module)} | self._units_of(module)

    def roots_above(self, folder: Path) -> set[Path]:
        """Those that reach it through any calls and that nothing calls. It may be its own."""
        roots, seen, waiting = set(), {folder}, [folder]
        for each in waiting:
            callers = self.callers(each)
            waiting += callers - seen
            seen |= callers
            if not callers or (each / UNIT_FILE).is_file():
                roots.add(each)
        return roots

    @cached_property
    def _named_as_source(self) -> dict[Path, set[Path]]:
        found: defaultdict[Path, set[Path]] = defaultdict(set)
        for path in filter(is_configuration_file, self._files):
            for source in _LOCAL_SOURCE.findall(_contents(path)):
                found[Path(os.path.realpath(path.parent / os.fsdecode(source)))].add(path.parent)
        return found

    def _units_of(self, module: Path) -> set[Path]:
        units = {path.parent for path in self._terragrunt_files if path.name == UNIT_FILE}
        found: set[Path] = set()
        for path, text in self._terragrunt_files.items():
            source = _UNIT_SOURCE.search(text)
            verdict = _names(os.fsdecode(source[1]), path, module) if source else False
            if verdict is not False:
                own = [path.parent] * (path.name == UNIT_FILE)
                readers = [*own, *(unit for unit in units if path in self.included_by(unit))]
                found.update(u for u in readers if verdict or self._source_of(u) in (module, None))
        return found - {module}

    def _source_of(self, unit: Path) -> Path | None:
        """As Terragrunt works it out. None if it cannot."""
        if unit not in self._sources:
            self._sources[unit] = None
            with suppress(StatekitError):
                terraform = render(unit, None).terraform
                source = terraform.source if terraform else None
                self._sources[unit] = Path(os.path.realpath(unit / (source or ".")))
        return self._sources[unit]


def _contents(path: Path) -> bytes:
    with suppress(StatekitError):  # Terraform could not read it either.
        return read_bytes(path, "configuration file", 100)
    return b""


def _calls(folder: Path, module: Path) -> bool:
    """The source may stand in a comment. Code that does not parse is taken to call it."""
    with suppress(StatekitError):
        sources = Declarations.read(folder).calls.values()
        return any(Path(os.path.realpath(folder / source)) == module for source in sources)
    return True


def _names(expression: str, file: Path, module: Path) -> bool | None:
    """Whether a unit's `source` is that module. None if only its value could tell."""
    quoted = re.match(r'"(.*)"', expression)
    source = quoted[1] if quoted else "${}"
    if _REMOTE.search(source.partition("${")[0]) or "?ref=" in source:
        return False
    _, has_expression, tail = source.rpartition("}")
    if not has_expression and file.name == UNIT_FILE:
        return Path(os.path.realpath(file.parent / source)) == module
    parts = tuple(part for part in tail.split("/") if part not in ("", ".", ".."))
    if has_expression and not (parts and tail.startswith("/")):
        return None
    return bool(parts) and module.parts[-len(parts) :] == parts
