"""A shared .tfvars file as YAML, with its comments."""

import json
import re
import textwrap
from collections.abc import Iterator

from tree_sitter import Node

from statekit.address.tokens import tokenise
from statekit.commands.convert.tfvars import Tfvars
from statekit.errors import StatekitError, located
from statekit.hcl.syntax import members, unwrapped, value_of
from statekit.playbook.writer import comment_lines

_SCALAR = re.compile(r"true|false|null|-?(0|[1-9][0-9]*)(\.[0-9]+)?")
_PLAIN_KEY = re.compile(r"(?!(y|n|yes|no|on|off|true|false|null)$)[a-z_][a-z0-9_-]*", re.IGNORECASE)


def to_yaml(file: Tfvars) -> str:
    lines = list(_lines(file, file.root, ""))
    return "\n".join([*lines, *([] if members(file.root) else ["{}"]), ""])


def _lines(file: Tfvars, parent: Node, indent: str) -> Iterator[str]:
    names: set[str] = set()
    for item in members(parent, with_comments=True):
        if item.type == "comment":
            text = re.sub(r"^(#+|//+|/\*+)|\*+/$", "", file.text(item).strip())
            yield from comment_lines(text.strip().splitlines(), indent)
            continue
        if item.type == "expression":
            label, value = "-", unwrapped(item)
        else:
            name, value = file.name_of(item), value_of(item)
            if name in names:
                raise StatekitError(f"`{name}` is given twice", "Merge the two.", file.where(item))
            names.add(name)
            label = f"{name if _PLAIN_KEY.fullmatch(name) else _quoted(name)}:"
        if value.type not in ("object", "tuple", "block"):
            with located(file.where(value)):
                yield f"{indent}{label} {_scalar(file.text(value))}"
            continue
        empty = "" if members(value) else " []" if value.type == "tuple" else " {}"
        yield f"{indent}{label}{empty}"
        yield from _lines(file, value, f"{indent}  ")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.replace("\n", "").isprintable())


def _scalar(text: str) -> str:
    if text.startswith('"'):  # `${` was plain text in these files, and `$${` stayed as it was.
        return _quoted(str(tokenise(f"x[{text.replace('{', chr(92) + 'u007b')}]")[0].key))
    if text.startswith("<<"):
        body = "".join(line + "\n" for line in text.split("\n")[1:-1])
        return _quoted(textwrap.dedent(body) if text.startswith("<<-") else body)
    if _SCALAR.fullmatch(text):
        return text
    raise StatekitError("this value is not a plain literal", "Write it as a string or a number.")
