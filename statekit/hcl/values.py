"""The values of literals. Expressions are not evaluated."""

import re
from typing import Any

from tree_sitter import Node

from statekit.address.tokens import tokenise
from statekit.errors import StatekitError
from statekit.hcl.syntax import code_children, unwrapped


class Computed:
    """The value of an expression that is not a literal."""


COMPUTED = Computed()


def literal(source: bytes, node: Node) -> Any:
    node = unwrapped(node)
    parts, text = code_children(node), _text(source, node)
    if node.type == "string_lit":
        try:
            return tokenise(f"x[{text}]")[0].key
        except StatekitError:
            return COMPUTED
    if node.type in ("bool_lit", "null_lit") or (node.type == "numeric_lit" and len(text) < 19):
        return (
            int(text)
            if text.isdecimal()
            else {"true": True, "false": False, "null": None}.get(text, COMPUTED)
        )
    if node.type == "tuple":
        return [literal(source, part) for part in parts if part.type == "expression"]
    if node.type == "object":
        pairs = [code_children(part) for part in parts if part.type == "object_elem"]
        return {_text(source, pair[0]).strip('"'): literal(source, pair[-1]) for pair in pairs}
    return COMPUTED


def is_literal(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(is_literal, value.values() if isinstance(value, dict) else value))
    # In the JSON syntax, a template is a string like any other.
    return value is not COMPUTED and not (isinstance(value, str) and re.search(r"[$%]\{", value))


def without_computed(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: without_computed(v) for k, v in value.items() if v is not COMPUTED}
    return value


def _text(source: bytes, node: Node) -> str:
    return source[node.start_byte : node.end_byte].decode()
