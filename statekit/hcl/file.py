"""A file of HCL with its bytes, so that a part of it can be replaced and the rest kept."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tree_sitter import Node

from statekit.errors import StatekitError
from statekit.hcl.syntax import code_children, first_error, members, parse_tree, value_of
from statekit.hcl.values import literal

_COMMENT_LINE = re.compile(rb"[ \t]*(#|//|/\*.*\*/\s*$)", re.DOTALL)
_REST_OF_LINE = re.compile(rb"[ \t]*,?[ \t]*((#|//)[^\n]*|/\*[^\n]*\*/[ \t]*)?(\r?\n|\Z)")


def syntax_error(where: str) -> StatekitError:
    hint = "Correct the syntax. For Terraform 0.11's, run `statekit refactor upgrade`."
    return StatekitError("the HCL does not parse", hint, where)


class SourceFile:
    """It is parsed when its tree is first needed. Take text from here, and not from a node."""

    def __init__(self, path: Path, source: bytes) -> None:
        self.path, self.source = path, source

    @cached_property
    def name(self) -> str:
        return os.path.relpath(self.path) if self.path.is_absolute() else str(self.path)

    def require_utf_8(self) -> None:
        try:
            self.source.decode()
        except UnicodeDecodeError as error:
            where = self.where_is(error.start)
            raise StatekitError("the file is not UTF-8 text", "Save it as UTF-8.", where) from None

    @cached_property
    def root(self) -> Node:
        self.require_utf_8()
        root = parse_tree(self.source, self.name)
        if error_node := first_error(root):
            raise syntax_error(self.where(error_node))
        return root

    @cached_property
    def items(self) -> list["Item"]:
        return [Item(self, node) for node in members(self.root)]

    @cached_property
    def spans(self) -> list[tuple[int, int]]:
        return [item.node.byte_range for item in self.items]

    @cached_property
    def has_attributes(self) -> bool:
        return not all(item.is_block for item in self.items)

    @cached_property
    def line_end(self) -> str:
        return "\r\n" if self.source.partition(b"\n")[0].endswith(b"\r") else "\n"

    def mentions(self, word: str) -> bool:
        """A file in UTF-16 does so too, and is then refused."""
        return word.encode() in self._without_zeros

    @cached_property
    def _without_zeros(self) -> bytes:
        return self.source.replace(b"\0", b"")

    def text(self, node: Node) -> str:
        return self.between(*node.byte_range)

    def between(self, start: int, end: int) -> str:
        return self.source[start:end].decode()

    def literal(self, node: Node) -> Any:
        return literal(self.source, node)

    def where(self, node: Node) -> str:
        return f"{self.name}:{node.start_point.row + 1}"

    def where_is(self, offset: int) -> str:
        line = self.source.count(b"\n", 0, offset) + 1
        return f"{self.name}:{line}"

    def line_start(self, offset: int) -> int:
        start = self.source.rfind(b"\n", 0, offset) + 1
        return start or 3 * self.source.startswith("\ufeff".encode())

    def indentation(self, node: Node) -> str:
        """That of the line in which it begins."""
        line = self.between(self.line_start(node.start_byte), node.start_byte)
        return line[: len(line) - len(line.lstrip(" \t"))]

    def lines_of(self, node: Node) -> tuple[int, int] | None:
        """Its whole lines, with the comments right above it and beside it. None if it shares a
        line with other code."""
        start = self.line_start(node.start_byte)
        rest = _REST_OF_LINE.match(self.source, node.end_byte)
        if not rest or self.source[start : node.start_byte].strip():
            return None
        while comment := self._comment_above(start):
            start = self.line_start(comment.start_byte)
        return start, rest.end()

    def _comment_above(self, line: int) -> Node | None:
        above = self.line_start(line - 1) if line else 0
        last = above + len(self.source[above:line].rstrip()) - 1
        node = self.root.descendant_for_byte_range(last, last + 1) if last >= above else None
        if node is None or node.type != "comment":
            return None
        is_alone = _COMMENT_LINE.match(self.source[self.line_start(node.start_byte) : line])
        return node if is_alone else None


class Item(NamedTuple):
    """A block, an attribute, or an element of an object."""

    file: SourceFile
    node: Node

    @property
    def is_block(self) -> bool:
        return self.node.type == "block"

    @property
    def name_node(self) -> Node:
        return code_children(self.node)[0]

    @property
    def name(self) -> str:
        """For a block, its type."""
        return self.file.text(self.name_node).strip('"')

    @property
    def label_nodes(self) -> list[Node]:
        named = (n for n in self.node.named_children if n.type in ("identifier", "string_lit"))
        return list(named)[1:] if self.is_block else []

    @property
    def labels(self) -> list[str]:
        return [self.file.text(node).strip('"') for node in self.label_nodes]

    @property
    def expression(self) -> Node:
        return code_children(self.node)[-1]

    @property
    def value(self) -> Node:
        return value_of(self.node)

    @property
    def value_text(self) -> str:
        return self.file.text(self.expression)

    @property
    def where(self) -> str:
        return self.file.where(self.node)

    @property
    def items(self) -> list["Item"]:
        """Those of a block, or of a value that is an object."""
        if not self.is_block and self.value.type != "object":
            return []
        return [Item(self.file, node) for node in members(self.value)]

    def attribute(self, name: str) -> "Item | None":
        return next((i for i in self.items if not i.is_block and i.name == name), None)

    def literal(self, name: str) -> Any:
        """The value of that attribute. None if it is not set."""
        found = self.attribute(name)
        return None if found is None else self.file.literal(found.expression)

    def string(self, name: str) -> str | None:
        found = self.literal(name)
        return found if isinstance(found, str) else None

    def blocks(self, *types: str) -> Iterator["Item"]:
        return (item for item in self.items if item.is_block and item.name in types)
