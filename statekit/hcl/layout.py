"""Indentation and alignment as `terraform fmt` makes them. Other spacing is left as it is."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby

from msgspec import Struct

from statekit.hcl.syntax import find_all, parse_tree

_EQUALS = re.compile(rb"(?<![=!<>])=(?![=>])")
_COMMENT = b"\x01"
_LAST_COMMENT = re.compile(rb"\x01+$")


class _Line(Struct):
    """A heredoc or a comment of several lines is part of the line in which it begins."""

    lead: str
    assignment: str  # From the `=` on, if the whole value is in this line.
    comment: str
    brackets: int  # How many more it opens than it closes.
    end: str


def laid_out(text: str) -> str:
    lines = list(_lines(text.encode()))
    _indent(lines)
    for run in _runs(lines, lambda line: bool(line.assignment)):
        width = max(len(line.lead) for line in run)
        for line in run:
            line.lead = f"{line.lead:{width}} {line.assignment}"
    for run in _runs(lines, lambda line: bool(line.comment)):
        width = max(len(line.lead) for line in run)
        for line in run:
            line.lead = f"{line.lead:{width}} {line.comment}"
    return "\n".join(line.lead + line.end for line in lines)


def _lines(source: bytes) -> Iterator[_Line]:
    outline = bytearray(source)  # In it, only code has brackets, `=` and line ends.
    root = parse_tree(source, "the new code")
    for node in find_all(root, "template_literal", "heredoc_template", "comment"):
        start, end = node.byte_range
        end -= source[start:end].endswith(b"\r")
        outline[start:end] = (_COMMENT if node.type == "comment" else b"x") * (end - start)
    position = 0
    for whole in bytes(outline).split(b"\n"):
        code, start = whole.strip(), position + len(whole) - len(whole.lstrip())
        text = source[start : start + len(code)]
        comment = _LAST_COMMENT.search(code)
        # Only a comment that takes the rest of its line is aligned.
        cut = comment.start() if comment and comment.start() else len(code)
        cut = len(code) if text[cut:].startswith(b"/*") else cut
        equals = _EQUALS.search(code, 1, cut)
        split = equals.start() if equals and not _brackets(code[equals.start() :]) else cut
        cells = text[: len(code[:split].rstrip())], text[split:cut].rstrip(), text[cut:]
        lead, assignment, remark = (cell.decode() for cell in cells)
        yield _Line(lead, assignment, remark, _brackets(code), "\r" * whole.endswith(b"\r"))
        position += len(whole) + 1


def _brackets(code: bytes) -> int:
    return sum(map(code.count, b"([{")) - sum(map(code.count, b")]}"))


def _indent(lines: list[_Line]) -> None:
    """A line that opens several brackets gives one level, which lasts until all are closed."""
    levels: list[int] = []
    for line in lines:
        closed = max(-line.brackets, 0)
        while closed and levels:
            taken = min(closed, levels[-1])
            closed, levels[-1] = closed - taken, levels[-1] - taken
            if not levels[-1]:
                levels.pop()
        line.lead = line.lead and "  " * len(levels) + line.lead
        if line.brackets > 0:
            levels.append(line.brackets)


def _runs(lines: list[_Line], holds: Callable[[_Line], bool]) -> list[list[_Line]]:
    return [list(run) for is_held, run in groupby(lines, holds) if is_held]
