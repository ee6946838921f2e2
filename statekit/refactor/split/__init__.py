"""`refactor split`: some blocks of a root become a new root, or a new Terragrunt unit."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from statekit.backends.kind import BackendConfig
from statekit.config.files import configuration_files
from statekit.config.module import Part, cannot, dotted
from statekit.config.references import Name, Role
from statekit.config.types import Types
from statekit.diff.secret_signs import has_secret_name
from statekit.errors import StatekitError, note, some, warning
from statekit.hcl import writing
from statekit.hcl.edits import appending, edited
from statekit.playbook.writer import DraftStep, literal_address, literal_text
from statekit.refactor.context import Context, Root
from statekit.refactor.cut import Edits, code_of, identifier_from, take_out, without_dependencies
from statekit.refactor.extract import reroot_sources
from statekit.refactor.providers import required_providers, requirements_of
from statekit.refactor.rename.outputs import require_no_reader
from statekit.refactor.rewrite import FileChange, NewRoot, Rewrite, line_end_of, suffix_of
from statekit.refactor.selection import select_in_one_module
from statekit.refactor.split import backend, unit
from statekit.refactor.split.exports import Exports
from statekit.refactor.split.files import carry_files, carry_lock_file
from statekit.refactor.split.sides import Sides, values_among
from statekit.refactor.split.variables import carry_values, without_secret_defaults
from statekit.terraform.terragrunt import is_unit

_FILES = {"provider": "providers", "variable": "variables", "output": "outputs", "moved": "moved"}


def split(
    context: Context, patterns: Sequence[str], into: Path, settings: Mapping[str, Any]
) -> Rewrite:
    if len(context.roots) != 1:
        raise StatekitError("`split` takes one root", "Run it for each on its own.")
    root, folder = context.roots[0], into.resolve()
    module, names = select_in_one_module(context, patterns)
    if module is not root.module:
        problem = f"these blocks are inside the module {module}, and only a root's own can leave"
        raise StatekitError(problem, "Name the whole module call.")
    if values := [dotted(name) for name in names if name[0] in ("var", "local")]:
        hint = "Name resources, data sources, module calls and outputs."
        raise StatekitError(f"{some(values)} need not be named: values follow their readers", hint)
    if folder.is_file() or is_unit(folder) or (folder.is_dir() and configuration_files(folder)):
        hint = (
            "Name a new folder. To move objects between two roots, see `statekit suggest --into`."
        )
        raise cannot("there is code here already", hint, os.fspath(into))
    for name in (name for name in names if name[0] == "output"):
        require_no_reader(context, name[1])
    return _Split(context, root, names, folder, settings).run()


class _Split:
    def __init__(
        self,
        context: Context,
        root: Root,
        names: list[Name],
        folder: Path,
        settings: Mapping[str, Any],
    ) -> None:
        self.context, self.root, self.module = context, root, root.module
        self.folder, self.settings = folder, settings
        self.sides = Sides(root.module, names)
        self.rewrite = Rewrite(context, f"split {folder.name}")
        self.rewrite.uses_blocks = False  # No block moves an object to another state.
        self.inside: Edits = defaultdict(list)  # To the code of the new root.
        self.added: defaultdict[str, list[str]] = defaultdict(list)  # To its files, by name.
        self.variables = [part for part in self.sides.carried if part.kind == "variable"]
        self.has_workspaces = set(root.workspaces) != {"default"} or any(
            file.mentions("terraform.workspace") for file in root.module.files
        )

    def run(self) -> Rewrite:
        rewrite, sides, module = self.rewrite, self.sides, self.module
        self._drop_dependencies()
        reroot_sources(self.inside, module, sides.carried, self.folder)
        carry_files(rewrite, module, self.inside, sides.carried, sides.staying, self.folder)
        carry_lock_file(rewrite, self.root.folder, self.folder, self._provider_types())
        names = {part.item.labels[0] for part in self.variables}
        withheld = without_secret_defaults(self.inside, module, self.variables)
        withheld |= carry_values(rewrite, self.root, names, self.folder)
        reader: Literal["old", "new"] | None = None
        if values_among([*sides.of_new, *sides.of_old]):
            reader = "new" if values_among(sides.of_new) else "old"
        reading = self._name_for_reading(self.root.folder if reader == "new" else self.folder)
        new = NewRoot(self.folder, None, reader, reading, names, withheld)
        rewrite.new_root = self._as_a_unit(new) if self.root.is_unit else self._as_a_root(new)
        self._write_code()
        take_out(rewrite, sides.moved)
        self._add_steps()
        self._add_notes(rewrite.new_root)
        return rewrite

    def _drop_dependencies(self) -> None:
        for edits, found in (
            (self.inside, self.sides.of_new),
            (self.rewrite.edits, self.sides.of_old),
        ):
            entries = [each for each in found if each.role is Role.DEPENDENCY]
            without_dependencies(edits, entries)
            for each in entries:
                text = f"this no longer waits for {dotted(each.name)}, which is in another state"
                self.rewrite.notes.append(warning(text, "Apply that state first.", each.where))

    def _provider_types(self) -> set[str] | None:
        """None if a module that cannot be read may need any."""
        calls = [part.name[1] for part in self.sides.carried if part.name and part.kind == "module"]
        children = [self.module.child(call) for call in calls]
        inner = {each for child in children if child for each in child.tree.values()}
        if None in children or any(each.child(c) is None for each in inner for c in each.calls):
            return None
        names = {provider.name for provider in self.sides.providers}
        required = [
            (n, given) for m in (self.module, *inner) for n, given in requirements_of(m).items()
        ]
        return names | {g.get("source", n).rpartition("/")[2] for n, g in required if n in names}

    def _name_for_reading(self, source: Path) -> str:
        name = identifier_from(source.name)
        taken = unit.unit_file_of(self.context, self.root).items if self.root.is_unit else []
        while self.module.declaration(("data", "terraform_remote_state", name)) or any(
            item.labels == [name] for item in taken
        ):
            name += "_state"
        return name

    def _exports(self, new: NewRoot) -> Exports:
        """Adds the outputs to the root that has the values."""
        sides, is_new = self.sides, new.reader == "new"
        source = sides.staying if is_new else sides.carried
        references = values_among(sides.of_new if is_new else sides.of_old)
        exports = Exports(self.context, self.module, references, source)
        self._add("old" if is_new else "new", "outputs", exports.new_blocks())
        self.rewrite.added_outputs |= exports.new_names
        return exports

    def _add(self, side: str | None, name: str, blocks: list[str]) -> None:
        """To the end of that file in one of the roots."""
        if side == "new":
            self.added[name] += blocks
        elif blocks:
            path = self.module.folder / f"{name}{suffix_of(self.module.files)}"
            if path.exists():
                file = self.context.code.file(path)
                self.rewrite.edits[file].append(appending(file, "\n".join(blocks)))
            else:
                self.rewrite.create(path, "\n".join(blocks), line_end_of(self.module.files))

    def _as_a_root(self, new: NewRoot) -> NewRoot:
        old = backend.old_backend(self.root)
        config = backend.new_backend(self.rewrite, old, self.folder, self.settings)
        self._add_settings(backend.backend_block(config))
        if new.reader:
            is_new = new.reader == "new"
            source, reader = (old, self.folder) if is_new else (config, self.root.folder)
            block = backend.remote_state_block(
                new.reading, source, reader, has_workspaces=self.has_workspaces
            )
            self._add(new.reader, "remote_state", [block])
            edits = self.inside if is_new else self.rewrite.edits
            self._exports(new).read_from(
                edits, f"data.terraform_remote_state.{new.reading}.outputs"
            )
        return new._replace(backend=config)

    def _as_a_unit(self, new: NewRoot) -> NewRoot:
        context, root, sides = self.context, self.root, self.sides
        self._add_settings(self._backend_in_code())
        calls = (part.name[1] for part in sides.carried if part.name and part.kind == "module")
        children = filter(None, map(self.module.child, calls))
        modules = [each.folder for child in children for each in child.tree.values()]
        file, secret = unit.new_unit(
            context, root, self.folder, new.variables, modules, self.settings
        )
        data = file.source
        if new.reader:
            is_new, exports = new.reader == "new", self._exports(new)
            parts = sides.carried if is_new else sides.staying
            taken = {part.item.labels[0] for part in parts if part.kind == "variable"}
            edits = self.inside if is_new else self.rewrite.edits
            types = Types(context.facts.attribute_type)
            inputs, blocks = exports.read_as_variables(edits, taken, types)
            self._add(new.reader, "variables", blocks)
            if is_new:
                data = edited(file, unit.reading_edits(file, new.reading, root.folder, inputs))
            else:
                old = unit.unit_file_of(context, root)
                self.rewrite.edits[old] += unit.reading_edits(old, new.reading, self.folder, inputs)
        self.rewrite.add(FileChange(file.path, None, data))
        return new._replace(withheld=new.withheld | secret)

    def _backend_in_code(self) -> str:
        """A unit's module may have an empty block, or one that names the state."""
        for block in (
            b for each in self.module.blocks("terraform") for b in each.blocks("backend")
        ):
            settings = {item.name: block.literal(item.name) for item in block.items}
            if not settings:
                return writing.block("backend", block.labels)
            old = backend.old_backend(self.root._replace(folder=self.module.folder))
            old = BackendConfig(old.type, old.settings, self.root.folder)
            return backend.backend_block(
                backend.new_backend(self.rewrite, old, self.folder, self.settings)
            )
        return ""

    def _add_settings(self, backend_block: str) -> None:
        versions = (
            block.attribute("required_version") for block in self.module.blocks("terraform")
        )
        version = {found.name: found.value_text for found in versions if found}
        required = required_providers(self.module, {p.name for p in self.sides.providers}, {})
        if version or required:
            self.added["versions"].append(writing.block("terraform", (), version, required))
        if backend_block:
            self.added["backend"].append(writing.block("terraform", (), backend_block))

    def _write_code(self) -> None:
        by_file: defaultdict[str, list[Part]] = defaultdict(list)
        for part in self.sides.carried:
            by_file[_FILES.get(part.kind, "main")].append(part)
        line_end = line_end_of(part.item.file for part in self.sides.carried)
        for name in {**by_file, **self.added}:
            texts = filter(None, [code_of(by_file[name], self.inside), *self.added[name]])
            if text := "\n".join(texts):
                path = self.folder / f"{name}{suffix_of(self.module.files)}"
                self.rewrite.create(path, text, line_end)

    def _add_steps(self) -> None:
        into = literal_text(os.path.relpath(self.folder))
        into += "?workspace={{ vars.workspace }}" * self.has_workspaces
        kinds = ("resource", "data", "module", "output")
        names = [str(part) for part in self.sides.moved if part.kind in kinds]
        names += map(literal_address, self.sides.former_addresses)
        fields = {"pairs": {name: name for name in names}, "into": into}
        self.rewrite.steps += [
            DraftStep("move", fields | {"create": True, "optional": True}),
            DraftStep(
                "sync_outputs", {}, ["Gives each root its outputs, so that no apply is needed."]
            ),
        ]
        self.rewrite.moves_objects_of.add(self.module)
        self.rewrite.subjects += [
            (self.module, part.name) for part in self.sides.chosen if part.name
        ]

    def _add_notes(self, new: NewRoot) -> None:
        notes, graph = self.rewrite.notes, self.sides.graph
        if new.withheld:
            names = some((f"TF_VAR_{name}" for name in sorted(new.withheld)), 30)
            text = "the new root needs the values of secret variables, and they were not written"
            notes.append(warning(text, f"Before you apply the playbook, set {names}."))
        for item in (part.item for part in self.sides.carried if part.kind == "provider"):
            if any(has_secret_name(inner.name) and item.string(inner.name) for inner in item.items):
                text = "the new root gets a copy of this block, and of the secret in it"
                notes.append(warning(text, "Set it in the environment instead.", item.where))
        read = {
            found.name
            for part in self.sides.staying
            for found in graph.reads(part)
            if part.kind != "variable"
        }
        if unused := [str(part) for part in self.variables if part.name not in read]:
            text = f"the old root no longer reads {some(unused, 30)}"
            notes.append(note(text, "Delete each once no pipeline passes it."))
