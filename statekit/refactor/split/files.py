"""The other files that a new root needs: those that its code names, and the lock file."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from statekit.address.model import escape
from statekit.config.files import LOCK_FILE, is_configuration_file
from statekit.config.module import Module, Part, cannot
from statekit.errors import note, some
from statekit.files import read_bytes
from statekit.hcl.edits import Edit, edited, removals
from statekit.hcl.file import SourceFile
from statekit.hcl.syntax import find_all
from statekit.refactor.cut import Edits
from statekit.refactor.rewrite import FileChange, Rewrite

MOST_FILES = 1000
_STRINGS = ("string_lit", "quoted_template", "heredoc_template")
_PATH = rb"(?P<path>[^\s\"'$%*?{]*)(?P<more>[$%*?{])?"
_UNDER_THE_MODULE = re.compile(
    rb'(?:\$\{path\.(?:module|root|cwd)\}/|fileset\(path\.(?:module|root),\s*")' + _PATH
)
_RELATIVE = re.compile(rb'"(?=[\w.])' + _PATH)


class _Named(NamedTuple):
    file: SourceFile
    span: tuple[int, int]  # Of the path, as far as it is literal.
    path: Path  # A file, or a folder from which an expression chooses.


def _named_paths(module: Module, parts: Iterable[Part]) -> Iterator[_Named]:
    for part in parts:
        file, node = part.item.file, part.item.node
        source = part.item.attribute("source") if part.kind == "module" else None
        skipped = {*part.item.label_nodes, source.value if source else None}
        strings = (each for each in find_all(node, *_STRINGS) if each not in skipped)
        relative = (_RELATIVE.match(file.source, *each.byte_range) for each in strings)
        with_a_suffix = (m for m in relative if m and re.search(rb"\w\.\w|/", m["path"]))
        for found in (*_UNDER_THE_MODULE.finditer(file.source, *node.byte_range), *with_a_suffix):
            text = (
                found["path"][: found["path"].rfind(b"/") + 1] if found["more"] else found["path"]
            )
            path = Path(os.path.normpath(module.folder / os.fsdecode(text)))
            if os.path.exists(path) and (text or found.re is _UNDER_THE_MODULE):
                yield _Named(file, (found.start("path"), found.start("path") + len(text)), path)


def carry_files(
    rewrite: Rewrite,
    module: Module,
    edits: Edits,
    carried: Sequence[Part],
    staying: Sequence[Part],
    folder: Path,
) -> None:
    """They keep their relative paths, which a state may hold. One that both need is copied."""
    wanted: set[Path] = set()
    for named in dict.fromkeys(_named_paths(module, carried)):
        text = named.file.between(*named.span)
        if module.folder in named.path.parents:
            wanted.update(_files_under(named.path))
        elif named.path == module.folder:
            raise cannot(
                "statekit cannot tell which files of the folder this names",
                "Put them in a folder of their own first.",
                named.file.where_is(named.span[0]),
            )
        elif Path(os.path.normpath(folder / text)) != named.path:
            rerooted = os.path.relpath(named.path, folder) + "/" * text.endswith("/")
            edits[named.file].append(Edit(*named.span, escape(rerooted)))
    if len(wanted) > MOST_FILES:
        problem = f"these blocks name more than {MOST_FILES:,} files of their folder"
        raise cannot(problem, "Move those files out of the root first.", str(module))
    kept = {named.path for named in _named_paths(module, staying)}
    for path in sorted(wanted):
        data, mode = read_bytes(path, "file", 100), path.stat().st_mode & 0o777
        rewrite.add(FileChange(folder / path.relative_to(module.folder), None, data, mode, path))
        if kept.isdisjoint((path, *path.parents)) and not path.is_symlink():
            rewrite.add(FileChange(path, data, None, mode, path))
    if wanted:
        names = some(os.path.relpath(path) for path in sorted(wanted))
        text = f"the new root gets the files that its code names: {names}"
        rewrite.notes.append(note(text, "Change any script that makes or reads them."))


def _files_under(path: Path) -> Iterator[Path]:
    for each in path.rglob("*") if path.is_dir() else [path]:
        is_terraforms = ".tfstate" in each.name or ".terraform" in each.parts
        if (
            each.is_file()
            and not is_terraforms
            and not (each == path and is_configuration_file(path))
        ):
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
