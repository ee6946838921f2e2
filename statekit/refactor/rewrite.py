"""What a refactoring gives: edits to files, and the moves that keep the states in step."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from statekit.backends.kind import BackendConfig
from statekit.config.files import is_for_tofu
from statekit.config.module import Module, cannot, dotted, has_objects
from statekit.config.references import Name
from statekit.errors import Diagnostic
from statekit.hcl.edits import Edit, appending, edited, with_line_ends
from statekit.hcl.file import SourceFile
from statekit.hcl.writing import moved_block
from statekit.playbook.writer import DraftStep
from statekit.refactor.context import Context


class FileChange(NamedTuple):
    path: Path
    before: bytes | None
    after: bytes | None
    mode: int | None = None  # For a new file that takes it from another.
    copy_of: Path | None = None  # Then it is no code, and its content is not shown.

    @property
    def action(self) -> Literal["create", "delete", "edit"]:
        return "create" if self.before is None else "delete" if self.after is None else "edit"

    def reversed(self) -> "FileChange":
        return self._replace(before=self.after, after=self.before)


class NewRoot(NamedTuple):
    """The root that a split makes."""

    folder: Path
    backend: BackendConfig | None  # None if Terragrunt gives it one.
    reader: Literal["old", "new"] | None  # Which of the two reads the other's outputs.
    reading: str  # The name of the `terraform_remote_state` with which it does so.
    variables: set[str]
    withheld: set[str]  # The variables whose values are secret, and were not written.


class Rewrite:
    def __init__(self, context: Context, title: str) -> None:
        self.context, self.title = context, title
        self.uses_blocks = context.may_use_blocks
        self.edits: defaultdict[SourceFile, list[Edit]] = defaultdict(list)
        self.whole_files: dict[Path, FileChange] = {}
        self.steps: list[DraftStep] = []
        self.notes: list[Diagnostic] = []
        self._blocks: defaultdict[Module, list[str]] = defaultdict(list)
        # What the proof, and the search for other callers, must know.
        self.subjects: list[tuple[Module, Name]] = []  # By their old names.
        self.changes_keys = self.adds_a_call = False
        self.moves_objects_of: set[Module] = set()
        self.changes_interface_of: set[Module] = set()
        self.renamed: dict[tuple[Module, Name], str] = {}  # Variables and outputs.
        self.added_outputs: set[str] = set()
        self.new_root: NewRoot | None = None

    def create(self, path: Path, text: str, line_end: str = "\n", mode: int | None = None) -> None:
        self.add(FileChange(path, None, with_line_ends(text, line_end).encode(), mode))

    def add(self, change: FileChange) -> None:
        if change.before is None and os.path.lexists(change.path):
            problem = "this file exists, and the refactoring would write one of that name"
            raise cannot(problem, "Choose another folder.", os.path.relpath(change.path))
        self.whole_files[change.path] = change

    def move(self, module: Module, source: Name, target: str) -> None:
        """A block of that module gets a new address, in every instance of the module."""
        if source[0] == "ephemeral" or (self.uses_blocks and not has_objects(source)):
            return  # Terraform reads a data source afresh.
        self.moves_objects_of.add(module)
        if self.uses_blocks:
            self.add_block(module, dotted(source), target)
            return
        for prefix in self.context.prefixes(module):
            fields = {"from": prefix + dotted(source), "to": prefix + target, "optional": True}
            self.steps.append(DraftStep("move", fields))

    def add_block(self, module: Module, source: str, target: str) -> None:
        self._blocks[module].append(moved_block(source, target))

    def files(self) -> list[FileChange]:
        edits = defaultdict(list, {file: [*own] for file, own in self.edits.items()})
        found = dict(self.whole_files)
        for module, blocks in self._blocks.items():
            path, text = _file_for_blocks(module), "\n".join(blocks)
            if path.exists():
                file = self.context.code.file(path)
                edits[file].append(appending(file, text, edits[file]))
            else:
                data = with_line_ends(text, line_end_of(module.files)).encode()
                found[path] = FileChange(path, None, data)
        for file, own in edits.items():
            if (after := edited(file, own)) != file.source:
                is_empty = not after.decode("utf-8-sig").strip()
                found[file.path] = FileChange(file.path, file.source, None if is_empty else after)
        return [found[path] for path in sorted(found)]


def line_end_of(files: Iterable[SourceFile]) -> str:
    """For a new file that takes code from those."""
    return "\r\n" if {f.line_end for f in files if b"\n" in f.source} == {"\r\n"} else "\n"


def suffix_of(files: Sequence[SourceFile]) -> str:
    return ".tofu" if files and all(is_for_tofu(file.path) for file in files) else ".tf"


def _file_for_blocks(module: Module) -> Path:
    path = module.folder / f"moved{suffix_of(module.files)}"
    if path.suffix == ".tf" and (twin := path.with_suffix(".tofu")).exists():
        problem = "OpenTofu reads this file in place of moved.tf, and Terraform does not"
        raise cannot(problem, "Rename it, or ask for a playbook.", os.path.relpath(twin))
    return path
