"""The structure of a file in Terraform 0.11's syntax, which is the first version of HCL."""

import re
from typing import NamedTuple

from msgspec import Struct, field

from statekit.errors import StatekitError
from statekit.hcl.file import SourceFile
from statekit.state.text import MAX_DEPTH

_BLANKS = re.compile(rb"(?:\s+|(?:#|//)[^\n]*|/\*.*?\*/|\xef\xbb\xbf)*", re.DOTALL)
_TOKEN = re.compile(
    rb"(?P<number>-?(?:0[xX][0-9a-fA-F]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?))"
    rb"|(?P<name>[A-Za-z_\x80-\xff][\w.\x80-\xff-]*)|(?P<sign>[\[\]{}=,])"
    rb'|(?P<heredoc><<-?(?P<marker>\w+)\r?\n)|(?P<string>")'
)
_IN_A_STRING = re.compile(rb'\\.|\$\{|["{}\n]', re.DOTALL)


class Token(NamedTuple):
    kind: str  # number, name, string, heredoc, end, or the sign itself.
    start: int
    end: int


class Value(Struct):
    first: Token  # The whole value, or the bracket that opens it.
    last: Token
    members: "list[Member]" = field(default_factory=list)


class Member(Struct):
    """An element of a list has no keys. A block has its type and its labels."""

    keys: list[Token]
    equals: Token | None
    value: Value
    comma: Token | None

    @property
    def start(self) -> int:
        return self.keys[0].start if self.keys else self.value.first.start


def parse(file: SourceFile) -> list[Member]:
    return _Parser(file).members("end", 0)


class _Parser:
    def __init__(self, file: SourceFile) -> None:
        self.file, self.source = file, file.source
        self.token = self._scan(0)

    def _error(self, offset: int) -> StatekitError:
        problem = "this is not the syntax of Terraform 0.11"
        return StatekitError(
            problem, "Correct it.", self.file.where_is(offset), code="cannot-rewrite"
        )

    def _scan(self, position: int) -> Token:
        blanks = _BLANKS.match(self.source, position)
        start = blanks.end() if blanks else position
        if start == len(self.source):
            return Token("end", start, start)
        if not (found := _TOKEN.match(self.source, start)):
            raise self._error(start)
        if found["string"]:
            return Token("string", start, self._end_of_string(start))
        if found["heredoc"]:
            closing = re.compile(re.escape(found["marker"]) + rb"(?=\r?\n|\Z)")
            if not (end := closing.search(self.source, found.end())):
                raise self._error(start)
            return Token("heredoc", start, end.end())
        return Token(
            found["sign"].decode() if found["sign"] else found.lastgroup or "", *found.span()
        )

    def _end_of_string(self, start: int) -> int:
        braces = 0
        for found in _IN_A_STRING.finditer(self.source, start + 1):
            if not braces and found[0] in (b'"', b"\n"):
                if found[0] == b'"':
                    return found.end()
                break
            braces += found[0] == b"${" or (braces > 0 and found[0] == b"{")
            braces -= braces > 0 and found[0] == b"}"
        raise self._error(start)

    def _take(self, *kinds: str) -> Token | None:
        if (token := self.token).kind not in kinds:
            return None
        self.token = self._scan(token.end)
        return token

    def members(self, closing: str, depth: int) -> list[Member]:
        found = []
        while self.token.kind != closing:
            keys, equals = list[Token](), None
            while closing != "]" and (key := self._take("name", "string")):
                keys.append(key)
            if closing != "]":
                equals = self._take("=")
                if not keys or (self.token.kind != "{" and (not equals or len(keys) > 1)):
                    raise self._error(self.token.start)
            found.append(Member(keys, equals, self._value(depth), self._take(",")))
        return found

    def _value(self, depth: int) -> Value:
        token = self.token
        if depth < MAX_DEPTH // 4 and self._take("{", "["):
            closing = "}" if token.kind == "{" else "]"
            members = self.members(closing, depth + 1)
            return Value(token, self._take(closing) or token, members)
        is_a_bool = self.source[token.start : token.end] in (b"true", b"false")
        if not self._take("string", "heredoc", "number", *["name"] * is_a_bool):
            raise self._error(token.start)
        return Value(token, token)
