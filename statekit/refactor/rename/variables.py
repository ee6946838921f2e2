"""A variable's new name, wherever it is given a value."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from statekit.config.module import Module, cannot
from statekit.config.variables import variables_files
from statekit.errors import note
from statekit.hcl.edits import Edit
from statekit.hcl.file import Item, SourceFile
from statekit.hcl.syntax import arguments_of
from statekit.refactor.context import Root
from statekit.refactor.rewrite import Rewrite
from statekit.terraform import arguments
from statekit.terraform.terragrunt import UNIT_FILE, unit_file

RESERVED = (
    *("source", "version", "providers", "count", "for_each"),
    *("lifecycle", "depends_on", "locals", "provider", "provisioner", "connection"),
)


def rename_variable(rewrite: Rewrite, module: Module, old: str, new: str) -> None:
    context = rewrite.context
    if new in RESERVED:
        raise cannot(f"Terraform keeps the name {new} for itself", "Choose another name.")
    rewrite.changes_interface_of.add(module)
    rewrite.renamed[module, ("var", old)] = new
    for caller, call in context.calls_of(module):
        caller.require_no_json(("module", call))
        for part in caller.declarations(("module", call)):
            _rename_among(rewrite, part.item.items, old, new)
    for block in (item for file in module.test_files if file.mentions(old) for item in file.items):
        if module.is_tested_by(block):
            for values in [block] if block.name == "variables" else block.blocks("variables"):
                _rename_among(rewrite, values.items, old, new)
    roots = context.roots_of(module)
    for file in dict.fromkeys(f for root in roots for f in _files_of(rewrite, root, old, new)):
        _rename_among(rewrite, file.items, old, new)
    for root in (root for root in roots if root.is_unit):
        _rename_input(rewrite, root, old, new)
    if roots:
        _consider_the_environment(rewrite, old, new)


def _rename_among(rewrite: Rewrite, items: Iterable[Item], old: str, new: str) -> None:
    values = {item.name: item for item in items if not item.is_block}
    if new in values:
        problem = f"this gives {new} a value already"
        raise cannot(problem, "Delete it, or choose another name.", values[new].where)
    if item := values.get(old):
        text = item.file.text(item.name_node).replace(old, new)
        rewrite.edits[item.file].append(Edit.replacing(item.name_node, text))


def _files_of(rewrite: Rewrite, root: Root, old: str, new: str) -> Iterator[SourceFile]:
    context, folders = rewrite.context, {root.folder, root.module.folder}
    named = map(Path, arguments.values(context.arguments, "var-file"))
    paths = {*variables_files(root.folder, named), *variables_files(root.module.folder)}
    for path in sorted({*paths, *context.repository.loose_variables_files(root.folder)}):
        file = context.code.file(path)
        if path.suffix == ".json" or folders.isdisjoint(path.parents):
            _require_both_names(file, old, new)
        elif file.mentions(old):
            yield file


def _assignment(name: str) -> re.Pattern[bytes]:
    return re.compile(rb'(?<![\w.-])"?%b"?\s*[=:]' % re.escape(name).encode())


def _require_both_names(file: SourceFile, old: str, new: str) -> None:
    """For a file that is not edited, since it is JSON, or since other roots may share it."""
    if (found := _assignment(old).search(file.source)) and not _assignment(new).search(file.source):
        raise cannot(
            f"this gives {old} a value, and statekit does not edit it",
            f"Give {new} the same value there first. If the file is for other roots, leave it out "
            "with --exclude.",
            file.where_is(found.end()),
        )


def input_objects(file: SourceFile) -> list[list[Item]]:
    """The objects that a unit's `inputs` is written as, on its own or in a `merge`."""
    inputs = next((i for i in file.items if i.name == "inputs" and not i.is_block), None)
    if inputs is None:
        return []
    if inputs.value.type != "function_call":
        return [inputs.items]
    return [Item(file, argument).items for argument in arguments_of(inputs.value)]


def _rename_input(rewrite: Rewrite, root: Root, old: str, new: str) -> None:
    """Terragrunt passes over an input that no variable takes, so none may keep the old name."""
    context = rewrite.context
    file = context.code.file(unit_file(root.folder) or root.folder / UNIT_FILE)
    objects = [] if file.path.suffix == ".json" else input_objects(file)
    for items in objects:
        _rename_among(rewrite, items, old, new)
    if any(item.name == old for items in objects for item in items):
        return
    included = context.repository.included_by(root.folder)
    for path in (p for p in (file.path, *included) if not context.repository.is_excluded(p)):
        _require_both_names(context.code.file(path), old, new)


def _consider_the_environment(rewrite: Rewrite, old: str, new: str) -> None:
    before, after = f"TF_VAR_{old}", f"TF_VAR_{new}"
    if before in os.environ and after not in os.environ:
        raise cannot(
            f"{before} gives the variable its value, and would no longer do so",
            f"Set {after} as well, here and in your pipelines, and run this again.",
        )
    text = f"if a pipeline sets {before} or passes `-var {old}`, it must now use the name {new}"
    rewrite.notes.append(note(text))
