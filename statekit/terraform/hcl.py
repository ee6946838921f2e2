"""Reading blocks and literal values from HCL. Expressions are not evaluated."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tree_sitter_hcl
from msgspec import Struct, field
from tree_sitter import Language, Node, Parser

from statekit.address.tokens import tokenise
from statekit.errors import StatekitError
from statekit.files import read_text
from statekit.state.text import MAX_DEPTH


class Computed:
    """The value of an expression that is not a literal."""


COMPUTED = Computed()
# The grammar rejects 1e40, and wants 1.0e40.
_EXPONENT = re.compile(rb"(?<![\w.])([0-9]+)([eE][+-]?[0-9]+)\b")
# How many labels each block has, which the JSON syntax does not say.
_LABELS = {"resource": 2, "data": 2, "module": 1, "provider": 1, "terraform": 0}
_INNER_LABELS = {"backend": 1, "cloud": 0, "required_providers": 0, "encryption": 0}


class Block(Struct):
    type: str
    labels: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    blocks: list["Block"] = field(default_factory=list)
    where: str = ""
    broken_at: str | None = None  # The first syntax error inside it.
    is_closed: bool = True
    expressions: dict[str, str] = field(default_factory=dict)  # The attributes as HCL text.

    def find(self, *types: str) -> Iterator["Block"]:
        return (block for block in self.blocks if block.type in types)

    def sound_blocks(self, *types: str) -> list["Block"]:
        """A syntax error is ignored only inside a closed block of another type."""
        others = [block for block in self.blocks if block.type not in types and block.is_closed]
        if not any(block.broken_at == self.broken_at for block in others):
            self.require_sound()
        return [block.require_sound() for block in self.find(*types)]

    def require_sound(self) -> "Block":
        if self.broken_at:
            hint = "Correct the syntax. For Terraform 0.11's, run `terraform 0.12upgrade`."
            raise StatekitError("the HCL does not parse", hint, self.broken_at)
        return self


def parse_tree(source: bytes, name: str) -> Node:
    root = Parser(Language(tree_sitter_hcl.language())).parse(source).root_node
    stack = [(root, 0)]
    while stack:
        node, depth = stack.pop()
        if depth > MAX_DEPTH:
            raise StatekitError(
                f"the HCL nests deeper than the limit of {MAX_DEPTH} levels",
                "Check that it is the right file.",
                f"{name}:{node.start_point.row + 1}",
            )
        if node.descendant_count > MAX_DEPTH - depth:  # A smaller one cannot get that deep.
            depth += node.type in ("block", "tuple", "object")
            stack += [(child, depth) for child in node.named_children]
    return root


def text_of(node: Node) -> str:
    return (node.text or b"").decode()


def first_error(node: Node) -> Node | None:
    while node.has_error and not (node.is_error or node.is_missing):
        broken = [child for child in node.children if child.has_error or child.is_missing]
        if not broken:
            break
        node = broken[0]
    return node if node.has_error or node.is_missing else None


def read_file(path: Path) -> Block:
    text = read_text(path, "configuration file", 100)
    return _from_json(text, str(path)) if path.suffix == ".json" else parse(text, str(path))


def parse(text: str, name: str) -> Block:
    """Errors are noted and not raised: the grammar rejects a little that Terraform accepts."""
    source = text.encode()
    tree = parse_tree(source, name)
    if tree.has_error and _EXPONENT.search(source):
        tree = parse_tree(_with_decimal_points(source, name), name)
    return _to_block(tree, Block("file"), name)


def without_exponents(source: bytes) -> bytes:
    """A text of the same length and structure that the grammar accepts. Its strings may differ."""
    return _EXPONENT.sub(lambda found: b"1" * len(found[0]), source)


def _with_decimal_points(source: bytes, name: str) -> bytes:
    """Only numbers change, and not what looks like one in a string, a comment or a name."""
    outline = parse_tree(without_exponents(source), name)

    def mended(found: re.Match[bytes]) -> bytes:
        node = outline.named_descendant_for_byte_range(*found.span())
        return found.expand(rb"\1.0\2") if node and node.type == "numeric_lit" else found[0]

    return _EXPONENT.sub(mended, source)


def _to_block(node: Node, block: Block, name: str) -> Block:
    block.where = f"{name}:{node.start_point.row + 1}"
    block.is_closed = not node.children or first_error(node.children[-1]) is None
    if error := first_error(node):
        block.broken_at = f"{name}:{error.start_point.row + 1}"
    for body in (child for child in node.children if child.type == "body"):
        for item in body.named_children:
            parts = code_children(item)
            if item.type == "attribute":
                block.attributes[text_of(parts[0])] = literal(parts[-1])
                block.expressions[text_of(parts[0])] = text_of(parts[-1])
            elif item.type == "block":
                names = [
                    text_of(p).strip('"') for p in parts if p.type in ("identifier", "string_lit")
                ]
                block.blocks.append(_to_block(item, Block(names[0], names[1:]), name))
    return block


def code_children(node: Node) -> list["Node"]:
    return [child for child in node.named_children if child.type != "comment"]


def unwrapped(node: Node) -> Node:
    while node.type in ("expression", "literal_value", "collection_value", "template_expr"):
        if len(inner := code_children(node)) != 1:
            break
        node = inner[0]
    return node


def literal(node: Node) -> Any:
    node = unwrapped(node)
    parts, text = code_children(node), text_of(node)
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
        return [literal(part) for part in parts if part.type == "expression"]
    if node.type == "object":
        pairs = [code_children(part) for part in parts if part.type == "object_elem"]
        return {text_of(pair[0]).strip('"'): literal(pair[-1]) for pair in pairs}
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


def _from_json(text: str, name: str) -> Block:
    try:
        return _json_block("file", [], dict(json.loads(text)), name, _LABELS)
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise StatekitError("the file is not Terraform's JSON", "Correct it.", name) from None


def _json_block(
    kind: str, labels: list[str], body: dict[str, Any], name: str, inner: dict[str, int]
) -> Block:
    block = Block(kind, labels, {k: v for k, v in body.items() if k not in inner}, where=name)
    if kind == "data":
        block.expressions = {key: _json_as_hcl(value) for key, value in body.items()}
    for key in inner.keys() & body.keys():
        nested = _INNER_LABELS if key == "terraform" else {}
        for found_labels, found in _json_bodies(body[key], inner[key]):
            block.blocks.append(_json_block(key, found_labels, found, name, nested))
    return block


def _json_as_hcl(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{_json_as_hcl(key)} = {_json_as_hcl(inner)}" for key, inner in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_json_as_hcl, value))}]"
    # Quotes inside an interpolation must stay as they are.
    is_template = isinstance(value, str) and "${" in value
    return f'"{value}"' if is_template else json.dumps(value, ensure_ascii=False)


def _json_bodies(value: Any, labels: int) -> Iterator[tuple[list[str], dict[str, Any]]]:
    for item in value if isinstance(value, list) else [value]:
        if not labels:
            yield [], item
        for label, inner in item.items() if labels else ():
            if label != "//":  # A comment.
                yield from (
                    ([label, *rest], body) for rest, body in _json_bodies(inner, labels - 1)
                )
