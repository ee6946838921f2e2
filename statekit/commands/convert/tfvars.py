"""A .tfvars file of Terraform 0.11's time, parsed so that its own text can be edited."""

import re
from collections.abc import Iterator
from pathlib import Path

from tree_sitter import Node

from statekit.errors import StatekitError
from statekit.files import read_text
from statekit.terraform.hcl import (
    code_children,
    first_error,
    parse_tree,
    unwrapped,
    without_exponents,
)

BLOCKS = ("include", "terraform", "remote_state", "dependencies", "lock")
_VERBATIM = ("heredoc_template", "comment")
# What was plain text then, and would be a broken template now.
_OLD_LITERAL = re.compile(rb"\$(?=\{(?![^{}\n]*\()[^\n]*)|%(?=\{)")


def _equals_of(*names: str) -> re.Pattern[bytes]:
    return re.compile(rb"(\b(?:%b)[ \t]*)=(?=\s*\{)" % "|".join(names).encode())


def descendants(node: Node) -> Iterator["Node"]:
    stack = [node]
    while stack:
        yield (found := stack.pop())
        stack += reversed(found.children)


class Tfvars:
    """The tree is that of a copy of the same length, with what HCL 2 rejects blanked. All text
    comes from the original, so a lookalike inside a string or a comment is never altered."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.original = read_text(path, "variables file").replace("\r\n", "\n")
        self.source = self.original.encode().rstrip(b"\n") + b"\n"
        self.edits: list[tuple[int, int, bytes]] = []
        errors = []
        plain = without_exponents(_OLD_LITERAL.sub(b"_", self.source))
        for names in (("terragrunt",), ("terragrunt", *BLOCKS)):
            self.root = parse_tree(_equals_of(*names).sub(rb"\1 ", plain), str(path))
            if (error := first_error(self.root)) is None:
                return
            errors.append(error.start_point.row + 1)
        raise StatekitError(
            "the HCL does not parse", "Correct the syntax.", f"{path}:{max(errors)}"
        )

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode()

    def where(self, node: Node) -> str:
        return f"{self.path}:{node.start_point.row + 1}"

    def name(self, item: Node) -> str:
        return self.text(code_children(item)[0]).strip('"')

    def setting(self, *names: str) -> Node | None:
        """The item at that path in the `terragrunt` block. With no names, the block itself."""
        item, inside = None, self.root
        for name in ("terragrunt", *names):
            named = (each for each in members(inside) if each.type != "expression")
            if (item := next((each for each in named if self.name(each) == name), None)) is None:
                break
            inside = value_of(item)
        return item

    def replace(self, node: Node, text: str) -> None:
        self.edits.append((node.start_byte, node.end_byte, text.encode()))

    def insert(self, offset: int, text: str) -> None:
        self.edits.append((offset, offset, text.encode()))

    def render(self, start: int, end: int, shift: int = 0) -> str:
        """With the edits, and each line moved by `shift` columns unless it is inside a heredoc
        or a comment."""
        edits = [edit for edit in self.edits if start <= edit[0] and edit[1] <= end]
        kept = [n.byte_range for n in descendants(self.root) if n.type in _VERBATIM]
        for line in re.compile(rb"^[ \t]*(?=\S)", re.MULTILINE).finditer(self.source, start, end):
            if not any(first < line.start() < last for first, last in kept):
                cut = min(max(-shift, 0), len(line[0]))
                edits.insert(0, (line.start(), line.start() + cut, b" " * shift))
        pieces, position = [], start
        for first, last, text in sorted(edits, key=lambda edit: edit[0]):
            if first >= position:  # Else it lies inside something that was replaced whole.
                pieces += [self.source[position:first], text]
                position = last
        return b"".join([*pieces, self.source[position:end]]).decode()


def value_of(item: Node) -> Node:
    """The block itself, or the value of an attribute or of an object's element."""
    return item if item.type == "block" else unwrapped(code_children(item)[-1])


def members(node: Node, *, with_comments: bool = False) -> list["Node"]:
    """The items of a file, a block, an object or a list."""
    kinds = ("attribute", "block", "object_elem", "expression", *["comment"] * with_comments)
    children = (
        c for child in node.children for c in (child.children if child.type == "body" else [child])
    )
    return [child for child in children if child.type in kinds]
