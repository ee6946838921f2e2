"""The terragrunt.hcl of a new unit, and the `dependency` with which one unit reads the other."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from statekit.config.module import cannot, references_in
from statekit.config.references import Name, function_name
from statekit.hcl import writing
from statekit.hcl.edits import Edit, adding_to, appending, edited, removals
from statekit.hcl.file import Item, SourceFile
from statekit.hcl.syntax import arguments_of, contains, find_all
from statekit.refactor.context import Context, Root
from statekit.refactor.rename.variables import input_objects
from statekit.refactor.split.backend import KEY_SETTINGS, beside
from statekit.refactor.split.variables import is_secret
from statekit.terraform.terragrunt import UNIT_FILE

_FETCHED = re.compile(
    r'dependency\.[\w.-]+|get_env\("\w+"(, "")?\)|(\w+\()*(sops_decrypt_file|run_cmd|file)\(.*'
)


def unit_file_of(context: Context, root: Root) -> SourceFile:
    if not (root.folder / UNIT_FILE).is_file():
        problem = f"statekit can split only a unit whose file is {UNIT_FILE}"
        raise cannot(problem, "Convert it first.", os.path.relpath(root.folder))
    return context.code.file(root.folder / UNIT_FILE)


def new_unit(
    context: Context,
    root: Root,
    folder: Path,
    variables: set[str],
    modules: Iterable[Path],
    given: Mapping[str, Any],
) -> tuple[SourceFile, set[str]]:
    """A copy of the old unit's file with what the new code needs, and the secret inputs that it
    leaves out. The new unit holds its own code."""
    file = unit_file_of(context, root)
    inputs = [item for items in input_objects(file) for item in items]
    elements = (Item(file, node) for node in find_all(file.root, "object_elem"))
    declared = (item for item in elements if root.module.declaration(("var", item.name)))
    secret = [item for item in declared if _is_secret_input(root, item)]
    dropped = list({*(item for item in inputs if item.name not in variables), *secret})
    shared = b"".join(
        context.code.file(p).source for p in context.repository.included_by(root.folder)
    )
    dropped += _unused(file, dropped, shared)
    edits = _rerooted(file, root.folder, folder)
    edits += new_key(file, root.folder, folder, given)
    for block in (item for item in file.items if item.name in ("terraform", "locals", "inputs")):
        source = block.attribute("source") if block.name == "terraform" else None
        dropped += [source] if source else []
        if block.items and all(item in dropped for item in block.items):
            dropped = [item for item in dropped if not contains(block.node, item.node)] + [block]
    copy = SourceFile(
        folder / UNIT_FILE, edited(file, [*edits, *removals(file, (i.node for i in dropped))])
    )
    is_shared = (
        re.search(rb"^\s*source\s*=", shared, re.MULTILINE) and root.module.folder != root.folder
    )
    if (top := Path(os.path.commonpath([folder, *modules]))) != folder or is_shared:
        source_path = f"{os.path.relpath(top, folder)}//{os.path.relpath(folder, top)}"
        copy = _with_source(copy, source_path.removesuffix("//."))
    return copy, {item.name for item in secret} & variables


def _is_secret_input(root: Root, item: Item) -> bool:
    """One that is only fetched from elsewhere is not written down here."""
    is_fetched = _FETCHED.fullmatch(item.value_text)
    return not is_fetched and is_secret(root.module, item.name, item.value_text)


def _unused(file: SourceFile, dropped: list[Item], shared: bytes) -> list[Item]:
    """The dependencies and local values that only the dropped inputs read."""
    named: dict[Name, Item] = {
        ("dependency", *i.labels): i for i in file.items if i.name == "dependency"
    }
    named |= {
        ("local", i.name): i for block in file.items if block.name == "locals" for i in block.items
    }
    references, gone = references_in(file, file.root), list(dropped)
    while True:
        live = {r.name for r in references if not any(contains(i.node, r.root) for i in gone)}
        unused = [
            item
            for name, item in named.items()
            if name not in live and item not in gone and ".".join(name).encode() not in shared
            if any(reference.name == name for reference in references)
        ]
        if not unused:
            return gone[len(dropped) :]
        gone += unused


def _rerooted(file: SourceFile, old: Path, new: Path) -> list[Edit]:
    paths = ((node, file.literal(node)) for node in find_all(file.root, "string_lit"))
    return [
        Edit.replacing(node, writing.quoted(os.path.relpath(old / path, new)))
        for node, path in paths
        if isinstance(path, str) and path.startswith("../") and old.parent != new.parent
    ]


def new_key(file: SourceFile, old: Path, new: Path, given: Mapping[str, Any]) -> list[Edit]:
    """For a unit that names its own state. Most take their key from their path, by an `include`."""
    edits = []
    remote = next((item for item in file.items if item.name == "remote_state"), None)
    config = remote.attribute("config") if remote else None
    if remote and config and config.items:
        settings, name = dict(given), KEY_SETTINGS.get(remote.string("backend") or "", "")
        if (key := config.string(name)) and remote.string("backend") != "local":
            settings.setdefault(name, beside(key, old.name, new.name))
        for name, value in settings.items():
            if found := config.attribute(name):
                edits.append(Edit.replacing(found.expression, writing.value(value)))
            else:
                edits += adding_to(
                    config, writing.attributes({writing.key(name): writing.value(value)})
                )
    return edits


def _with_source(file: SourceFile, source: str) -> SourceFile:
    """Terragrunt copies only what lies under the part before the `//`."""
    line = {"source": writing.quoted(source)}
    block = next((item for item in file.items if item.name == "terraform"), None)
    if block:
        edits = adding_to(block, writing.attributes(line))
    else:
        edits = [appending(file, writing.block("terraform", (), line))]
    return SourceFile(file.path, edited(file, edits))


def reading_edits(
    file: SourceFile, name: str, source: Path, outputs: Mapping[str, str]
) -> list[Edit]:
    """A dependency on that unit, and an input for each variable, from the output that is given."""
    path = writing.quoted(os.path.relpath(source, file.path.parent))
    lines = {
        variable: f"dependency.{name}.outputs.{output}" for variable, output in outputs.items()
    }
    inputs = next(
        (item for item in file.items if item.name == "inputs" and not item.is_block), None
    )
    is_merged = inputs is not None and inputs.value.type != "object"
    # Terragrunt cannot render a merge with an output that does not exist yet.
    mocks = {
        "mock_outputs_allowed_terraform_commands": '["render"]',
        "mock_outputs": writing.mapping(dict.fromkeys(outputs.values(), '""')),
    }
    block = writing.block("dependency", [name], {"config_path": path}, mocks if is_merged else {})
    if inputs is None:
        return [appending(file, f"{block}\ninputs = {writing.mapping(lines)}\n")]
    start = (file.lines_of(inputs.node) or inputs.node.byte_range)[0]
    before = Edit.inserting(start, f"{block}\n")
    if not is_merged:
        return [before, *adding_to(inputs, writing.attributes(lines))]
    if function_name(file, inputs.expression) == "merge" and (merged := arguments_of(inputs.value)):
        return [before, Edit.inserting(merged[-1].end_byte, f", {writing.mapping(lines)}")]
    text = f"merge({inputs.value_text}, {writing.mapping(lines)})"
    return [before, Edit.replacing(inputs.expression, text)]
