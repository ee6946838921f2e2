"""From the syntax of 0.11 to one that parses today. Other rewrites see to the meaning."""

import re
from collections.abc import Iterator
from enum import Enum, auto

from statekit.address.model import is_identifier
from statekit.config.module import cannot
from statekit.errors import located
from statekit.hcl.edits import Edit
from statekit.hcl.file import SourceFile
from statekit.hcl.writing import key
from statekit.refactor.upgrade.old_syntax import templates
from statekit.refactor.upgrade.old_syntax.parser import Member, Token, Value, parse
from statekit.refactor.upgrade.old_syntax.templates import valid_name
from statekit.refactor.upgrade.work import Fix, fix

_HOLD_VALUES = ("locals", "module", "variable", "output")  # No block can stand in these.
_NO_TEMPLATES = ("variable", "terraform")
_NAMED_BLOCKS = ("resource", "data", "module", "variable", "output")
_STRUCTURE = "the brackets, commas or line breaks of 0.11"
_NAME = "a name that must be quoted, unquoted, or not begin with a digit"


class _Place(Enum):
    FILE = auto()
    BLOCK = auto()
    VALUES = auto()  # A block that has only arguments, or a .tfvars file.
    MAP = auto()
    LIST = auto()


def from_old_syntax(file: SourceFile) -> Iterator[Fix]:
    """It raises if the file does not have that syntax."""
    file.require_utf_8()
    is_code = file.path.suffix == ".tf"
    for member in (members := parse(file)):
        kind = _text(file, member.keys[0]).strip('"')
        rewriter = _Rewriter(file, is_a_template=is_code and kind not in _NO_TEMPLATES)
        yield from rewriter.member(member, _Place.FILE if is_code else _Place.VALUES)
    yield from _Rewriter(file, is_a_template=False).separate(members, None, _Place.FILE)


def _text(file: SourceFile, token: Token) -> str:
    return file.between(token.start, token.end)


class _Rewriter:
    def __init__(self, file: SourceFile, *, is_a_template: bool) -> None:
        self.file, self.is_a_template = file, is_a_template

    def _name(self, token: Token) -> str:
        return _text(self.file, token).strip('"')

    def _replacing(self, reason: str, token: Token, text: str) -> Fix:
        return fix(reason, self.file, Edit(token.start, token.end, text))

    def member(self, member: Member, place: _Place) -> Iterator[Fix]:
        value, name = member.value, self._name(member.keys[0]) if member.keys else ""
        is_a_block = place is _Place.FILE or len(member.keys) > 1
        if is_a_block and (place in (_Place.MAP, _Place.VALUES) or value.first.kind != "{"):
            hint = "Write it with `=`, and with a pair of braces for each level."
            raise cannot(
                "this is neither a block nor a map", hint, self.file.where_is(member.start)
            )
        if place is _Place.BLOCK and not member.equals:
            is_a_block |= all(is_identifier(self._name(m.keys[0])) for m in value.members)
        if member.keys:
            yield from self._keys(member, place)
            end = member.keys[-1].end
            if is_a_block and member.equals:
                yield fix(_STRUCTURE, self.file, Edit(end, value.first.start, " "))
            elif not is_a_block and not member.equals:
                yield fix("a map needs `=`", self.file, Edit(end, value.first.start, " = "))
            elif b"\n" in self.file.source[end : value.first.start]:
                yield fix(
                    _STRUCTURE,
                    self.file,
                    Edit(end, value.first.start, " " if is_a_block else " = "),
                )
        if value.first.kind not in ("{", "["):
            yield from self._scalar(value.first, name)
            return
        inner = _Place.LIST if value.first.kind == "[" else _Place.MAP
        if is_a_block:
            inner = _Place.VALUES if place is _Place.FILE and name in _HOLD_VALUES else _Place.BLOCK
        for each in value.members:
            yield from self.member(each, inner)
        yield from self.separate(value.members, value, inner)

    def _keys(self, member: Member, place: _Place) -> Iterator[Fix]:
        first, *labels = member.keys
        name = self._name(first)
        if place is _Place.MAP and first.kind == "string":
            yield from self._scalar(first, "")
        elif place is _Place.MAP:
            yield self._replacing(_NAME, first, key(name))
        elif is_identifier(valid_name(name)):
            yield self._replacing(_NAME, first, valid_name(name))
        else:
            where = self.file.where_is(first.start)
            raise cannot(f"{name} is not a valid name", "Use letters, digits, _ and -.", where)
        for label in labels:
            is_named = label == labels[-1] and name in _NAMED_BLOCKS
            text = valid_name(self._name(label)) if is_named else self._name(label)
            yield self._replacing(_NAME, label, f'"{text}"')

    def _scalar(self, token: Token, name: str) -> Iterator[Fix]:
        text = _text(self.file, token)
        with located(self.file.where_is(token.start)):
            if token.kind == "number":
                yield self._replacing("a number that is not decimal", token, _decimal(text))
            elif token.kind == "string":
                new = templates.new_string(text, is_a_template=self.is_a_template)
                yield self._replacing("text that is escaped in another way today", token, new)
            elif token.kind == "heredoc":
                new = templates.new_heredoc(
                    text, is_a_template=self.is_a_template, ignores_blanks="policy" in name
                )
                yield self._replacing("a heredoc that would have another value", token, new)

    def separate(self, members: list[Member], holder: Value | None, place: _Place) -> Iterator[Fix]:
        """A block has one item to a line, and no commas. A list has a comma after each."""
        file, edits = self.file, list[Edit]()
        is_a_body = place not in (_Place.MAP, _Place.LIST)
        breaks = [(holder.first.end, members[0].start)] if holder and members else []
        starts = [
            *(each.start for each in members[1:]),
            holder.last.start if holder else len(file.source),
        ]
        for member, following in zip(members, starts, strict=False):
            end, is_last = member.value.last.end, member is members[-1]
            is_own_line = b"\n" in file.source[end:following]
            comma = member.comma
            if comma and (
                is_a_body or (place is _Place.MAP and b"\n" in file.source[end : comma.start])
            ):
                edits.append(Edit(comma.start, comma.end, ""))
            elif not (is_a_body or comma or is_last) and (place is _Place.LIST or not is_own_line):
                is_a_heredoc = member.value.last.kind == "heredoc"  # Its marker must stand alone.
                edits.append(
                    Edit.inserting(following, ", ") if is_a_heredoc else Edit.inserting(end, ",")
                )
            if holder or not is_last:
                breaks.append(
                    (member.comma.end if member.comma and not is_own_line else end, following)
                )
        if is_a_body and not self._may_stay_on_one_line(members, holder):
            outer = self._indentation(holder.first.start) if holder else ""
            for start, end in (gap for gap in breaks if b"\n" not in file.source[gap[0] : gap[1]]):
                is_inner = holder is not None and end != holder.last.start
                blanks = len(file.source[start:end]) - len(file.source[start:end].rstrip())
                edits.append(Edit(end - blanks, end, f"\n{outer}{'  ' * is_inner}"))
        yield fix(_STRUCTURE, file, *edits)

    def _may_stay_on_one_line(self, members: list[Member], holder: Value | None) -> bool:
        if holder is None or len(members) != 1 or not members[0].equals:
            return not members
        return b"\n" not in self.file.source[holder.first.start : holder.last.end]

    def _indentation(self, offset: int) -> str:
        line = self.file.between(self.file.line_start(offset), offset)
        return line[: len(line) - len(line.lstrip(" \t"))]


def _decimal(text: str) -> str:
    if re.fullmatch(r"-?0([xX].+|[0-7]+)", text):
        return str(int(text, 16 if "x" in text.lower() else 8))
    return re.sub(r"(?<![0-9])\.", "0.", re.sub(r"\.(?![0-9])", "", text))
