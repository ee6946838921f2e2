"""Types, keywords and references that stood in quotes, and `terraform.env`."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from statekit.address.model import is_identifier
from statekit.config.module import Module
from statekit.hcl import writing
from statekit.hcl.edits import Edit
from statekit.hcl.file import Item
from statekit.hcl.syntax import find_all, members
from statekit.refactor.upgrade.old_syntax.templates import valid_name
from statekit.refactor.upgrade.work import Fix, Work, fix

_TYPES = {"string": "string", "list": "list(any)", "map": "map(any)"}
_WITH_META = ("resource", "data", "module", "output")


def keywords(work: Work, module: Module) -> Iterator[Fix]:
    for file in module.files:
        for node in find_all(file.root, "attribute"):
            holder = node.parent and node.parent.parent
            if holder and holder.type == "block":
                item = Item(file, node)
                yield fix(
                    f"`{item.name}` takes no quotes",
                    file,
                    *_unquoted(item, Item(file, holder).name),
                )
    for found in module.references_to(("terraform", "env")):
        edit = Edit.replacing(found.last_label, "workspace")
        yield fix("terraform.env is now terraform.workspace", found.file, edit)


def _unquoted(item: Item, block: str) -> Iterator[Edit]:
    file, name = item.file, item.name
    elements = members(item.value) if item.value.type == "tuple" else [item.expression]
    if (block, name) == ("module", "providers"):
        elements = [node for pair in item.items for node in (pair.name_node, pair.expression)]
    texts: list[tuple[Node, str]] = [
        (n, t) for n in elements if isinstance(t := file.literal(n), str)
    ]
    for node, text in texts:
        if (block, name) == ("variable", "type") and text in _TYPES:
            yield Edit.replacing(node, _TYPES[text])
        elif (block, name) == ("provider", "alias"):
            yield Edit.replacing(node, writing.quoted(valid_name(text)))
        elif (block, name) == ("lifecycle", "ignore_changes"):
            yield (
                Edit.replacing(item.expression, "all")
                if text == "*"
                else Edit.replacing(node, _path(text))
            )
        elif block == "provisioner" and name in ("when", "on_failure"):
            yield Edit.replacing(node, text)
        elif block in _WITH_META and name in ("depends_on", "provider", "providers"):
            parts = text.split(".")
            yield Edit.replacing(node, ".".join(map(valid_name, parts[: 2 + (parts[0] == "data")])))


def _path(text: str) -> str:
    """A final .% or .# stood for the size of a map or a list."""
    first, *steps = re.sub(r"\.[%#*]$|\.$", "", text).split(".")
    if first in ("tags", "triggers", "labels", "metadata") and not "".join(steps[:1]).isdecimal():
        steps = [".".join(steps)] * bool(steps)  # A key may hold dots.
    return first + "".join(
        f"[{step}]"
        if step.isdecimal()
        else f".{step}"
        if is_identifier(step)
        else f"[{writing.quoted(step)}]"
        for step in steps
    )
