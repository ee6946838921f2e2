"""A module's code with its spans: what it declares, and what refers to what."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from tree_sitter import Node

from statekit.config.files import configuration_files, is_local_source, is_override
from statekit.config.references import THREE_PARTS, Name, Reference, plain, reference_at
from statekit.errors import StatekitError
from statekit.files import read_bytes
from statekit.hcl.file import Item, SourceFile
from statekit.hcl.syntax import contains, find_all

CallPath = tuple[str, ...]  # The names of the module calls that lead to a module.

MOST_CALLS = 10_000
_PREFIXES = {"variable": "var", "module": "module", "output": "output"}
_DEPENDS_ON = re.compile(rb"^[ \t]*depends_on\s*=\s*\[[^\]]*", re.MULTILINE)
_QUOTED = re.compile(rb'"((?:data\.)?[\w-]+\.[\w-]+)')
_TEST_FILES = ("*.tftest.*", "*.tofutest.*", "tests/*.tftest.*", "tests/*.tofutest.*")


def cannot(problem: str, hint: str, where: str | None = None) -> StatekitError:
    """For code that cannot be rewritten with certainty."""
    return StatekitError(problem, hint, where, code="cannot-rewrite")


def dotted(name: Name) -> str:
    return ".".join(name)


def has_objects(name: Name) -> bool:
    """Whether it is a managed resource or a module call, of which a state keeps something."""
    return name[0] not in ("var", "local", "output", "path", "terraform", *THREE_PARTS)


class Part(Struct, frozen=True, eq=False):
    """A top-level block, or one local value. A block that nothing can refer to has no name."""

    item: Item
    name: Name | None

    @property
    def kind(self) -> str:
        return self.item.name if self.item.is_block else "local"

    @property
    def repetition(self) -> Item | None:
        """Its `count` or `for_each`."""
        found = (self.item.attribute(name) for name in ("count", "for_each"))
        return next(filter(None, found), None) if self.item.is_block else None

    def __str__(self) -> str:
        return dotted(self.name or (self.item.name, *self.item.labels))


def _parts_of(item: Item) -> Iterator[Part]:
    kind, labels = item.name, tuple(item.labels)
    if not item.is_block:
        return
    if kind == "locals":
        yield from (Part(inner, ("local", inner.name)) for inner in item.items)
    elif kind == "resource" and len(labels) == 2:
        yield Part(item, labels)
    elif (kind in THREE_PARTS and len(labels) == 2) or (kind in _PREFIXES and len(labels) == 1):
        yield Part(item, (_PREFIXES.get(kind, kind), *labels))
    else:
        yield Part(item, None)


class _Index:
    """What one file declares and refers to. Each is worked out only when it is asked for."""

    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self._by_first_word: dict[bytes, dict[Name, list[Reference]]] = {}

    @cached_property
    def parts(self) -> list[Part]:
        return [part for item in self.file.items for part in _parts_of(item)]

    @cached_property
    def declared(self) -> dict[Name | None, list[Part]]:
        found: defaultdict[Name | None, list[Part]] = defaultdict(list)
        for part in self.parts:
            found[part.name].append(part)
        return found

    @cached_property
    def quoted_dependencies(self) -> dict[str, int]:
        """Terraform 0.11's form, which the tree shows as strings. Each has its offset."""
        lists = _DEPENDS_ON.finditer(self.file.source)
        return {
            entry[1].decode(): entry.start()
            for found in lists
            for entry in _QUOTED.finditer(self.file.source, *found.span())
        }

    @cached_property
    def _roots(self) -> dict[bytes, list[Node]]:
        found: defaultdict[bytes, list[Node]] = defaultdict(list)
        for node in find_all(self.file.root, "variable_expr"):
            found[self.file.source[node.start_byte : node.end_byte]].append(node)
        return found

    def references_to(self, name: Name) -> list[Reference]:
        first = name[0].encode()
        if first not in self._by_first_word:
            found = self._by_first_word[first] = defaultdict(list)
            for root in (*self._roots.get(first, ()), *self._roots.get(b"resource", ())):
                if reference := reference_at(self.file, root):
                    found[reference.name].append(reference)
        return self._by_first_word[first].get(name, [])


def references_in(file: SourceFile, node: Node) -> list[Reference]:
    found = (reference_at(file, root) for root in find_all(node, "variable_expr"))
    return [reference for reference in found if reference]


def sole_reference(file: SourceFile, expression: Node) -> Reference | None:
    """The reference that the expression is, if it is nothing more."""
    node = plain(expression)
    first = node.children[0] if node.type == "expression" else node
    found = reference_at(file, first) if first.type == "variable_expr" else None
    return found if found and found.end == node.end_byte else None


class Module:
    """It holds Terraform's files and OpenTofu's alike, so a name may be declared in several."""

    def __init__(self, code: "Code", folder: Path) -> None:
        self.code, self.folder = code, folder
        tests = sorted({path for pattern in _TEST_FILES for path in folder.glob(pattern)})
        own = code.configuration_files(folder)
        self.files = [code.file(path) for path in own if path.suffix != ".json"]
        self.test_files = [code.file(path) for path in tests if path.suffix == ".hcl"]
        self.json_files = [code.file(path) for path in (*own, *tests) if path.suffix == ".json"]
        self._test_homes: dict[SourceFile, Path] = {}  # For the tests of other modules.
        self._indexes = {file: _Index(file) for file in (*self.files, *self.test_files)}

    def __str__(self) -> str:
        return os.path.relpath(self.folder)

    def parts(self, *words: str) -> Iterator[Part]:
        """With words, only those of the files that mention them all."""
        for file in self.files:
            if all(map(file.mentions, words)):
                yield from self._indexes[file].parts

    def blocks(self, kind: str) -> list[Item]:
        return [part.item for part in self.parts(kind) if part.kind == kind]

    def declarations(self, name: Name) -> list[Part]:
        files = (file for file in self.files if file.mentions(name[-1]))
        return [part for file in files for part in self._indexes[file].declared.get(name, ())]

    def declaration(self, name: Name) -> Part | None:
        """The first, if there are overrides."""
        return next(iter(self.declarations(name)), None)

    def sole_declaration(self, name: Name) -> Part:
        self.require_no_json(name)
        first, *others = self.declarations(name)
        for other in others:
            kind = "is overridden" if is_override(other.item.file.path) else "is declared again"
            hint = f"Merge this with {first.item.where} first."
            raise cannot(f"{dotted(name)} {kind} here", hint, other.item.where)
        return first

    def references_to(self, name: Name) -> list[Reference]:
        """In its own files and its tests. The code of a JSON file is refused."""
        self.require_no_json(name)
        self._require_no_quoted_dependency(name)
        return [
            reference
            for file, index in self._indexes.items()
            if file.mentions(name[-1])
            for reference in index.references_to(name)
            if file not in self.test_files or not self._tests_another_module(reference)
        ]

    def _tests_another_module(self, reference: Reference) -> bool:
        blocks = (item for item in reference.file.items if contains(item.node, reference.root))
        return not self.is_tested_by(next(blocks))

    def is_tested_by(self, block: Item) -> bool:
        """For a block of a test file. A `run` may name another module than the file's own."""
        home = self._test_homes.get(block.file, self.folder)
        sources = [inner.string("source") or "" for inner in block.blocks("module")]
        return (home / "".join(sources[:1])).resolve() == self.folder

    def share_tests_of(self, other: "Module") -> None:
        """Takes those of its test files that run this module."""
        for file in (
            f for f in other.test_files if f not in self._indexes and f.mentions("source")
        ):
            self._test_homes[file] = other._test_homes.get(file, other.folder)
            if any(map(self.is_tested_by, file.items)):
                self.test_files.append(file)
                self._indexes[file] = _Index(file)

    def _require_no_quoted_dependency(self, name: Name) -> None:
        for file, index in self._indexes.items():
            if where := index.quoted_dependencies.get(dotted(name)):
                problem = f"`depends_on` names {dotted(name)} in quotes"
                raise cannot(problem, "Take the quotes away first.", file.where_is(where))

    def require_no_json(self, name: Name) -> None:
        first, last = (re.escape(word).encode() for word in name[-2:])
        kind = {b"var": b"variable", b"local": b"locals"}.get(first, first)
        pattern = rb'\b%b\.%b(?![\w-])|"%b"\s*:.*?("%b"\s*:)' % (first, last, kind, last)
        for file in self.json_files:
            if found := re.search(pattern, file.source, re.DOTALL):
                raise cannot(
                    f"this JSON file names {dotted(name)}, and statekit rewrites only HCL",
                    "Write that part in a .tf file first.",
                    file.where_is(found.end()),
                )

    @cached_property
    def calls(self) -> dict[str, Part]:
        found: dict[str, Part] = {}
        for part in self.parts("module", "source"):
            if part.name and part.name[0] == "module":
                found.setdefault(part.name[1], part)
        return found

    def source_of(self, call: str) -> str | None:
        """An override has the last word."""
        given = (part.item.string("source") for part in self.declarations(("module", call)))
        return next(reversed(list(filter(None, given))), None)

    def path_of(self, call: str) -> Path | None:
        """Of a local module, as the call spells it: it may lead through a link."""
        source = self.source_of(call)
        path = Path(os.path.normpath(self.folder / source)) if source else None
        return path if path and source and is_local_source(source) and path.is_dir() else None

    def child(self, call: str) -> "Module | None":
        path = self.path_of(call)
        return self.code.module(path) if path else None

    @cached_property
    def tree(self) -> dict[CallPath, "Module"]:
        """Itself, and each local module that it calls at any depth."""
        found: dict[CallPath, Module] = {(): self}
        waiting: list[CallPath] = [()]
        for path in waiting:
            above = [found[path[:depth]] for depth in range(len(path) + 1)]
            for call in found[path].calls:
                if (child := found[path].child(call)) and child not in above:
                    found[*path, call] = child
                    waiting.append((*path, call))
            if len(found) > MOST_CALLS:
                problem = f"the code makes more than {MOST_CALLS:,} module calls"
                raise cannot(problem, "Run it in a smaller root.", str(self))
        return found


class Code:
    """The files and modules that have been read. Each is read once, so all see the same bytes."""

    def __init__(self) -> None:
        self.files: dict[Path, SourceFile] = {}
        self.modules: dict[Path, Module] = {}
        self._deleted: set[Path] = set()
        self._created: defaultdict[Path, set[Path]] = defaultdict(set)  # By folder.

    def replace(self, path: Path, data: bytes | None) -> None:
        """Only here, and not on the disk. A module that was read before is out of date."""
        self.modules.clear()
        if data is None:
            self._deleted.add(path)
        else:
            self.files[path] = SourceFile(path, data)
            self._created[path.parent].add(path)

    def exists(self, path: Path) -> bool:
        return path not in self._deleted and (path in self.files or path.is_file())

    def configuration_files(self, folder: Path) -> list[Path]:
        created = (path for path in self._created[folder] if path.suffix == ".tf")
        paths = {*configuration_files(folder), *created} - self._deleted
        return sorted(sorted(paths), key=is_override)

    def file(self, path: Path) -> SourceFile:
        if path not in self.files:
            self.files[path] = SourceFile(path, read_bytes(path, "configuration file", 100))
        return self.files[path]

    def module(self, folder: Path) -> Module:
        if (real := folder.resolve()) not in self.modules:
            self.modules[real] = Module(self, real)
        return self.modules[real]
