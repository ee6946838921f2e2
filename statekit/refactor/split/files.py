"""The other files that a new root needs: those that its code names, and the lock file."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from statekit.address.model import escape
from statekit.config.files import LOCK_FILE, is_configuration_file
from statekit.config.module import Module, Part, cannot
from statekit.config.variables import is_variables_file
from statekit.errors import note, some, warning
from statekit.files import read_bytes
from statekit.hcl.edits import Edit, edited, removals
from statekit.hcl.file import SourceFile
from statekit.hcl.syntax import find_all
from statekit.refactor.cut import Edits
from statekit.refactor.rewrite import FileChange, Rewrite

MOST_FILES = 1000
_STRINGS = ("string_lit", "quoted_template", "heredoc_template")
_CHOICE = r"\$\{[^{}]*\}|%[a-z]|\*+/?|\?|\{[^{}]*\}"  # What an expression or a glob fills in.
_PATH = rf"(?P<path>(?:{_CHOICE}|[^\s\"'$%*?{{}};,()])+)"
_OWN = r"path\.(?:module|root|cwd)"
_UNDER_THE_MODULE = re.compile(rf'(?:\$\{{{_OWN}\}}/|fileset\({_OWN},\s*"){_PATH}'.encode())
_WORD = re.compile(rf"""(?<=[\s"'=])(?=[\w.]){_PATH}""".encode())
_THE_FOLDER_ITSELF = re.compile(rf"(?<!fileset\(){_OWN}(?!\}}/)".encode())
_NAMES_A_FOLDER = re.compile(rb'(dir|path|source|chart|context|fileset)\w*(\s*=\s*|\()"$')


class _Named(NamedTuple):
    file: SourceFile
    start: int
    prefix: str  # The folders at its start, or all of it if nothing is filled in.
    pattern: re.Pattern[str]  # For what follows the prefix.
    is_certain: bool  # It begins with `path.module`, and so is no mere text.


def _named_paths(module: Module, parts: Iterable[Part]) -> Iterator[_Named]:
    for part in parts:
        file, node = part.item.file, part.item.node
        source = part.item.attribute("source") if part.kind == "module" else None
        skipped = {*part.item.label_nodes, source.value if source else None}
        strings = (each for each in find_all(node, *_STRINGS) if each not in skipped)
        words = (m for each in strings for m in _WORD.finditer(file.source, *each.byte_range))
        for found in (*_UNDER_THE_MODULE.finditer(file.source, *node.byte_range), *words):
            text, is_certain = found["path"].decode(), found.re is _UNDER_THE_MODULE
            first, *others = re.split(_CHOICE, text)
            prefix = first[: first.rfind("/") + 1] if others else first
            pattern = ".*".join(map(re.escape, (first.removeprefix(prefix), *others)))
            path, start = module.folder / prefix, found.start("path")
            is_a_path = is_certain or _NAMES_A_FOLDER.search(file.source, start - 80, start)
            is_likely = re.search(r"\w\.\w|\w/", text) and (os.path.isfile(path) or others)
            if os.path.exists(path) and (is_certain or (prefix and (is_a_path or is_likely))):
                yield _Named(file, start, prefix, re.compile(pattern or ".*"), is_certain)


def carry_files(
    rewrite: Rewrite,
    module: Module,
    edits: Edits,
    carried: Sequence[Part],
    staying: Sequence[Part],
    folder: Path,
) -> None:
    """They keep their relative paths, which a state may hold. A file leaves the old root only if
    it is named outright, and the code that stays has no word of it."""
    wanted: set[Path] = set()
    outright: set[Path] = set()
    for named in dict.fromkeys(_named_paths(module, carried)):
        path = Path(os.path.normpath(module.folder / named.prefix))
        if path.is_relative_to(module.folder):
            wanted.update(_files_of(named, path))
            outright.update([path] * named.is_certain)
        elif Path(os.path.normpath(folder / named.prefix)) != path:
            rerooted = os.path.relpath(path, folder) + "/" * named.prefix.endswith("/")
            end = named.start + len(named.prefix.encode())
            edits[named.file].append(Edit(named.start, end, escape(rerooted)))
    if len(wanted) > MOST_FILES:
        problem = f"these blocks name more than {MOST_FILES:,} files of their folder"
        raise cannot(problem, "Move those files out of the root first.", str(module))
    rest = "".join(part.item.file.text(part.item.node) for part in staying)
    shared = {module.folder / named.prefix for named in _named_paths(module, staying)}
    for path in sorted(wanted):
        data, mode = read_bytes(path, "file", 100), path.stat().st_mode & 0o777
        rewrite.add(FileChange(folder / path.relative_to(module.folder), None, data, mode, path))
        is_needed = path.name in rest or not shared.isdisjoint(path.parents)
        if path in outright and not is_needed and not _is_read_by_others(rewrite, module, path):
            rewrite.add(FileChange(path, data, None, mode, path))
    if wanted:
        names = some(os.path.relpath(path) for path in sorted(wanted))
        text = f"the new root gets the files that its code names: {names}"
        rewrite.notes.append(note(text, "Change any script that makes or reads them."))
    for item in (part.item for part in carried):
        if found := _THE_FOLDER_ITSELF.search(item.file.source, *item.node.byte_range):
            text = "this now means the new folder, and statekit cannot tell which files it needs"
            rewrite.notes.append(warning(text, "Copy them.", item.file.where_is(found.start())))


def _is_read_by_others(rewrite: Rewrite, module: Module, path: Path) -> bool:
    repository = rewrite.context.repository
    places = repository.mentioning(re.compile(re.escape(os.fsencode(path.name))))
    folders = {Path(place).absolute().parent.resolve() for place in places}
    return bool(folders - {module.folder} or repository.links_to(path)) or path != path.resolve()


def _files_of(named: _Named, path: Path) -> Iterator[Path]:
    """Never one of Terraform's own: a variables file may hold secrets."""
    inner = (p for p in path.rglob("*") if named.pattern.fullmatch(str(p.relative_to(path))))
    for each in inner if path.is_dir() else [path]:
        is_private = ".tfstate" in each.name or is_variables_file(each) or each.name == LOCK_FILE
        is_hidden = {".terraform", ".terragrunt-cache", ".git"}.intersection(each.parts)
        if each.is_file() and not (is_private or is_hidden or is_configuration_file(each)):
            yield each


def carry_lock_file(rewrite: Rewrite, root: Path, folder: Path, types: set[str] | None) -> None:
    """With the entries for those types of provider. None keeps all."""
    if (root / LOCK_FILE).is_file():
        file = rewrite.context.code.file(root / LOCK_FILE)
        unused = [
            item.node
            for item in file.items
            if types is not None and item.labels and item.labels[0].rpartition("/")[2] not in types
        ]
        if len(unused) < len(file.items):
            rewrite.add(FileChange(folder / LOCK_FILE, None, edited(file, removals(file, unused))))
