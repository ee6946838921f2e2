"""The code of an upgrade while it is being rewritten. Each rewrite sees the result of the last."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from statekit.address.provider import Source
from statekit.config.module import Code, Module
from statekit.config.references import Name
from statekit.errors import Diagnostic, StatekitError
from statekit.hcl.edits import Edit, appending, edited, in_order, spliced, with_line_ends
from statekit.hcl.file import Item, SourceFile
from statekit.refactor.rename.variables import input_objects
from statekit.refactor.rewrite import FileChange, line_end_of
from statekit.state.schemas import Schemas

# The schemas of one provider, in a version that meets those constraints.
SchemaReader = Callable[[Source, tuple[str, ...]], Schemas]


class OldRoot(NamedTuple):
    """A root as it was found. One with no state, such as an example, is a root too."""

    folder: Path
    source: Path  # The folder of its module.
    value_files: tuple[Path, ...]  # Its .tfvars files, and a unit's own file.
    installed: Mapping[str, str]  # The version of each provider that `init` installed, by type.
    is_from_0_11: bool | None  # By its states. None if it has none, or they were not read.


class Fix(NamedTuple):
    """Edits to one file that belong together."""

    reason: str
    file: SourceFile
    edits: Sequence[Edit]


def fix(reason: str, file: SourceFile, *edits: Edit) -> Fix:
    return Fix(reason, file, edits)


class Work:
    def __init__(
        self,
        roots: Sequence[OldRoot],
        to: str,
        sources: Mapping[str, Source],
        read_schemas: SchemaReader,
    ) -> None:
        self.roots, self.to, self.read_schemas = roots, to, read_schemas
        self.sources = sources  # Those that the user gave, by the provider's name.
        self.code = Code()
        self.originals: dict[Path, bytes | None] = {}  # Of the files that have changed.
        self.has_old_meaning: set[Path] = set()  # The modules whose values are those of 0.11.
        self.unreadable: set[Path] = set()  # Modules and files that are refused, and left alone.
        self.findings: list[Diagnostic] = []
        self._lines: dict[Path, list[int]] = {}  # For each line, the one that it came from.
        # For the playbook.
        self.stored_values: defaultdict[tuple[Path, Name], list[str]] = defaultdict(list)
        self.dropped_data: set[Name] = set()
        self.outputs_with_paths: set[str] = set()
        self.renames_objects = False
        self.terragrunt_files: list[Path] = []  # Those that may have a `remote_state`.

    def root_module(self, root: OldRoot) -> Module:
        return self.code.module(root.source)

    def readable_roots(self) -> list[OldRoot]:
        return [root for root in self.roots if root.folder not in self.unreadable]

    def modules(self) -> list[Module]:
        trees = (self.root_module(root).tree.values() for root in self.readable_roots())
        return list(dict.fromkeys(module for tree in trees for module in tree))

    def roots_using(self, module: Module) -> list[OldRoot]:
        return [r for r in self.readable_roots() if module in self.root_module(r).tree.values()]

    def roots_of(self, module: Module) -> list[OldRoot]:
        return [root for root in self.readable_roots() if self.root_module(root) is module]

    def calls_of(self, module: Module) -> Iterator[tuple[Module, Item]]:
        for caller in self.modules():
            for call in (name for name in caller.calls if caller.child(name) is module):
                yield from ((caller, part.item) for part in caller.declarations(("module", call)))

    def given_values(self, module: Module) -> list[Item]:
        """What the files of its roots give to its variables."""
        paths = dict.fromkeys(path for root in self.roots_of(module) for path in root.value_files)
        files = (self.code.file(path) for path in paths if path not in self.unreadable)
        return [item for file in files for item in _values_in(file)]

    def where(self, path: Path, line: int) -> str:
        """The place in the user's own file."""
        if not path.exists():  # It is new.
            return os.path.relpath(path)
        lines = self._lines.get(path)
        return f"{os.path.relpath(path)}:{lines[min(line, len(lines)) - 1] if lines else line}"

    def refuse(self, problem: str, hint: str, file: SourceFile, offset: int) -> None:
        where = self.where(file.path, file.source.count(b"\n", 0, offset) + 1)
        self.findings.append(Diagnostic(problem, hint, where, code="cannot-rewrite"))

    def refuse_item(self, problem: str, hint: str, item: Item) -> None:
        self.refuse(problem, hint, item.file, item.node.start_byte)

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """An error is kept, with its place in the user's file, and the work goes on."""
        try:
            yield
        except StatekitError as error:
            for found in error.diagnostics:
                name, _, line = (found.where or "").rpartition(":")
                where = (
                    self.where(Path(name).resolve(), int(line)) if line.isdecimal() else found.where
                )
                self.findings.append(replace(found, where=where))

    def apply(self, fixes: Iterable[Fix], *, keeps_layout: bool = False) -> None:
        by_file: defaultdict[SourceFile, dict[Edit, None]] = defaultdict(dict)
        for reason, file, edits in fixes:
            changing = [e for e in edits if file.between(e.start, e.end) != e.text]
            by_file[file] |= dict.fromkeys(changing)
            for edit in changing[:1]:
                where = self.where(file.path, file.source.count(b"\n", 0, edit.start) + 1)
                self.findings.append(Diagnostic(reason, None, where, "info", "to-rewrite"))
        for file, own in by_file.items():
            if own:
                self._follow_lines(file, own)
                self.put(
                    file.path,
                    (spliced(file, own).encode() if keeps_layout else edited(file, [*own])),
                )

    def _follow_lines(self, file: SourceFile, edits: Iterable[Edit]) -> None:
        source = file.source
        old = self._lines.get(file.path) or list(range(1, source.count(b"\n") + 2))
        new, position, line = old[:1], 0, 0
        for edit in in_order(edits):
            if edit.start >= position:
                start = line + source.count(b"\n", position, edit.start)
                end = start + source.count(b"\n", edit.start, edit.end)
                added = range(start + 1, start + 1 + edit.text.count("\n"))
                new += old[line + 1 : start + 1] + [old[min(number, end)] for number in added]
                position, line = edit.end, end
        self._lines[file.path] = new + old[line + 1 :]

    def put(self, path: Path, data: bytes | None) -> None:
        if path not in self.originals:
            self.originals[path] = self.code.file(path).source if path.is_file() else None
        self.code.replace(path, data)

    def adding(self, reason: str, module: Module, name: str, text: str) -> Fix:
        """Top-level code at the end of that file of the module, which need not exist."""
        path = module.folder / name
        file = self.code.file(path) if self.code.exists(path) else SourceFile(path, b"")
        return fix(reason, file, appending(file, with_line_ends(text, line_end_of(module.files))))

    def changes(self) -> list[FileChange]:
        now = {p: self.code.file(p).source if self.code.exists(p) else None for p in self.originals}
        found = (FileChange(path, old, now[path]) for path, old in sorted(self.originals.items()))
        return [change for change in found if change.before != change.after]


def _values_in(file: SourceFile) -> Iterator[Item]:
    if file.path.suffix != ".hcl":
        yield from file.items
        return
    yield from (item for items in input_objects(file) for item in items)
    for block in (item for item in file.items if item.name == "locals"):
        variables = block.attribute("variables")  # Where `convert` puts those of Terragrunt 0.18.
        yield from variables.items if variables else ()
