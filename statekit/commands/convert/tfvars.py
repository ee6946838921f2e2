"""A .tfvars file of Terraform 0.11's time, parsed so that its own text can be edited."""

import re
from pathlib import Path

from tree_sitter import Node

from statekit.errors import StatekitError
from statekit.files import read_text
from statekit.hcl.edits import Edit, shifts, spliced
from statekit.hcl.file import SourceFile
from statekit.hcl.syntax import code_children, first_error, members, parse_tree, value_of

BLOCKS = ("include", "terraform", "remote_state", "dependencies", "lock")
# What was plain text then, and would be a broken template now.
_OLD_LITERAL = re.compile(rb"\$(?=\{(?![^{}\n]*\()[^\n]*)|%(?=\{)")


def _equals_of(*names: str) -> re.Pattern[bytes]:
    return re.compile(rb"(\b(?:%b)[ \t]*)=(?=\s*\{)" % "|".join(names).encode())


class Tfvars(SourceFile):
    """The tree is that of a copy of the same length, with what HCL 2 rejects blanked. All text
    comes from the original, so a lookalike inside a string or a comment is never altered."""

    def __init__(self, path: Path) -> None:
        self.original = read_text(path, "variables file").replace("\r\n", "\n")
        super().__init__(path, self.original.encode().rstrip(b"\n") + b"\n")
        self.name = str(path)
        self.edits: list[Edit] = []
        errors = []
        plain = _OLD_LITERAL.sub(b"_", self.source)
        for names in (("terragrunt",), ("terragrunt", *BLOCKS)):
            self.root = parse_tree(_equals_of(*names).sub(rb"\1 ", plain), str(path))
            if (error := first_error(self.root)) is None:
                return
            errors.append(error.start_point.row + 1)
        raise StatekitError(
            "the HCL does not parse", "Correct the syntax.", f"{path}:{max(errors)}"
        )

    def name_of(self, item: Node) -> str:
        return self.text(code_children(item)[0]).strip('"')

    def setting(self, *names: str) -> Node | None:
        """The item at that path in the `terragrunt` block. With no names, the block itself."""
        item, inside = None, self.root
        for name in ("terragrunt", *names):
            named = (each for each in members(inside) if each.type != "expression")
            if (item := next((each for each in named if self.name_of(each) == name), None)) is None:
                break
            inside = value_of(item)
        return item

    def replace(self, node: Node, text: str) -> None:
        self.edits.append(Edit.replacing(node, text))

    def insert(self, offset: int, text: str) -> None:
        self.edits.append(Edit.inserting(offset, text))

    def render(self, start: int, end: int, shift: int = 0) -> str:
        """With the edits, and each line moved by `shift` columns unless it is inside a heredoc
        or a comment."""
        return spliced(self, [*shifts(self, start, end, shift), *self.edits], start, end)
