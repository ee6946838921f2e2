"""Edits that replace spans of a file's bytes, and leave all else as it is."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tree_sitter import Node

from statekit.hcl.file import Item, SourceFile
from statekit.hcl.layout import laid_out
from statekit.hcl.syntax import find_all

_MAY_BE_ALIGNED = re.compile(rb"[^\n]*(=|#|//|/\*)")
_COMMA = re.compile(rb"[ \t]*,[ \t]*")
_CLOSES = re.compile(rb"[ \t]*[\]}]")
_BLANK_LINES = re.compile(rb"([ \t]*\r?\n)*")


class Edit(NamedTuple):
    start: int
    end: int
    text: str  # Its lines end in LF, or as they did in the file from which it was taken.

    @classmethod
    def replacing(cls, node: Node, text: str) -> "Edit":
        return cls(node.start_byte, node.end_byte, text)

    @classmethod
    def inserting(cls, offset: int, text: str) -> "Edit":
        return cls(offset, offset, text)


def spliced(file: SourceFile, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
    """That span, with those of the edits that lie in it. One inside another is passed over."""
    end = len(file.source) if end is None else end
    pieces, position = [], start
    within = (edit for edit in edits if start <= edit.start and edit.end <= end)
    for edit in in_order(within):
        if edit.start >= position:
            pieces += [file.between(position, edit.start), with_line_ends(edit.text, file.line_end)]
            position = edit.end
    return "".join([*pieces, file.between(position, end)])


def in_order(edits: Iterable[Edit]) -> list[Edit]:
    """At one place, what is inserted comes first, and then the edit that reaches furthest."""
    return sorted(edits, key=lambda edit: (edit.start, edit.end > edit.start, -edit.end))


def with_line_ends(text: str, line_end: str) -> str:
    """A heredoc that came with CRLF keeps it, since that is part of its value."""
    return text if line_end == "\n" else re.sub(r"(?<!\r)\n", line_end, text)


def edited(file: SourceFile, edits: Sequence[Edit]) -> bytes:
    """The new bytes. A block that was laid out as `terraform fmt` wants it stays so."""
    return edited_span(file, edits, 0, len(file.source)).encode()


def edited_span(file: SourceFile, edits: Sequence[Edit], start: int, end: int) -> str:
    """The same for a span of whole top-level items."""
    spans = file.spans
    if file.has_attributes and laid_out(whole := file.between(start, end)) == whole:
        spans = [(start, end)]  # Their `=` are aligned with each other.
    inside: defaultdict[int, list[Edit]] = defaultdict(list)
    result: list[Edit] = []
    for edit in (each for each in edits if start <= each.start and each.end <= end):
        number = bisect_right(spans, edit.start, key=lambda span: span[0]) - 1
        is_inside = number >= 0 and edit.end <= spans[number][1] and edit.start < spans[number][1]
        (inside[number] if is_inside else result).append(edit)
    for number, own in inside.items():
        text = spliced(file, own, *spans[number])
        if any(_may_disturb_layout(file, edit) for edit in own):
            old = file.between(*spans[number])
            text = laid_out(text) if laid_out(old) == old else text
        result.append(Edit(*spans[number], text))
    return spliced(file, result, start, end)


def _may_disturb_layout(file: SourceFile, edit: Edit) -> bool:
    changes_lines = "\n" in edit.text or b"\n" in file.source[edit.start : edit.end]
    return changes_lines or bool(_MAY_BE_ALIGNED.match(file.source, edit.start))


def shifts(file: SourceFile, start: int, end: int, columns: int) -> list[Edit]:
    """Edits that move each line sideways, unless it is inside a heredoc or a comment."""
    kept = [node.byte_range for node in find_all(file.root, "heredoc_template", "comment")]
    lines = re.compile(rb"^[ \t]*(?=\S)", re.MULTILINE).finditer(file.source, start, end)
    return [
        Edit(line.start(), line.start() + min(max(-columns, 0), len(line[0])), " " * columns)
        for line in lines
        if not any(first < line.start() < last for first, last in kept)
    ]


def removals(file: SourceFile, nodes: Iterable[Node]) -> list[Edit]:
    """Edits that take out those items with their comments, and leave no run of blank lines."""
    source, spans = file.source, list[tuple[int, int]]()
    for start, end in sorted(file.lines_of(node) or _with_comma(file, node) for node in nodes):
        if spans and not source[spans[-1][1] : start].strip():
            start = spans.pop()[0]
        spans.append((start, end))
    edits = []
    for start, end in spans:
        if source[end - 1 : end] == b"\n" or end == len(source):
            start, end = _with_blank_lines(file, start, end)
        elif _CLOSES.match(source, end):
            start = len(source[:start].rstrip(b" \t").removesuffix(b","))
        edits.append(Edit(start, end, ""))
    return edits


def _with_comma(file: SourceFile, node: Node) -> tuple[int, int]:
    """For an item that shares its line with others."""
    after = _COMMA.match(file.source, node.end_byte)
    return node.start_byte, after.end() if after else node.end_byte


def _with_blank_lines(file: SourceFile, start: int, end: int) -> tuple[int, int]:
    source = file.source
    below = _BLANK_LINES.match(source, end)
    assert below is not None
    above = start
    while above > file.line_start(0) and not source[file.line_start(above - 1) : above].strip():
        above = file.line_start(above - 1)
    if source[below.end() : below.end() + 200].lstrip()[:1] in (b"", b"}", b"]"):
        return above, below.end()
    is_first = above == file.line_start(0) or source[:above].rstrip().endswith((b"{", b"["))
    return (start, below.end()) if above < start or is_first else (start, end)


def appending(file: SourceFile, text: str, others: Iterable[Edit] = ()) -> Edit:
    """An edit that adds top-level items after a blank line, at the end that the others leave."""
    before = spliced(file, others)
    gap = "\n" * max(2 - before[len(before.rstrip()) :].count("\n"), 0) if before.strip() else ""
    return Edit.inserting(len(file.source), gap + text)


def adding_to(item: Item, lines: str) -> list[Edit]:
    """Edits that add lines at the end of a block or an object, even of one on a single line."""
    file, node = item.file, item.value
    outer = file.indentation(item.node)
    text = "".join(f"{outer}  {line}\n" if line else "\n" for line in lines.splitlines())
    line = file.line_start(node.end_byte - 1)
    if not file.source[line : node.end_byte - 1].strip():
        return [Edit.inserting(line, text)]
    opening = next(c for c in node.children if c.type in ("block_start", "object_start"))
    inside = file.source[opening.end_byte : node.end_byte - 1]
    closing = Edit(opening.end_byte + len(inside.rstrip()), node.end_byte - 1, f"\n{text}{outer}")
    first = opening.end_byte + len(inside) - len(inside.lstrip(b" \t"))
    is_in_its_line = inside.strip() and not inside.lstrip(b" \t").startswith((b"\r", b"\n"))
    return [Edit(opening.end_byte, first, f"\n{outer}  "), closing] if is_in_its_line else [closing]
