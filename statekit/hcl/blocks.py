"""A file's blocks and their literal values, in either syntax. It may have syntax errors."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from tree_sitter import Node

from statekit.errors import StatekitError
from statekit.files import read_text
from statekit.hcl.file import Item, SourceFile, syntax_error
from statekit.hcl.syntax import first_error, members, parse_tree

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
            raise syntax_error(self.broken_at)
        return self


def read_file(path: Path) -> Block:
    text = read_text(path, "configuration file", 100)
    return _from_json(text, str(path)) if path.suffix == ".json" else parse(text, str(path))


def parse(text: str, name: str) -> Block:
    """Errors are noted and not raised: the grammar rejects a little that Terraform accepts."""
    file = SourceFile(Path(name), text.encode())
    return _to_block(file, parse_tree(file.source, name), Block("file"), name)


def _to_block(file: SourceFile, node: Node, block: Block, name: str) -> Block:
    block.where = f"{name}:{node.start_point.row + 1}"
    block.is_closed = not node.children or first_error(node.children[-1]) is None
    if error := first_error(node):
        block.broken_at = f"{name}:{error.start_point.row + 1}"
    for item in (Item(file, member) for member in members(node)):
        if item.is_block:
            block.blocks.append(_to_block(file, item.node, Block(item.name, item.labels), name))
        elif item.node.type == "attribute":
            block.attributes[item.name] = file.literal(item.expression)
            block.expressions[item.name] = item.value_text
    return block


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
