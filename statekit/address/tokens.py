"""The tokeniser shared by addresses, patterns and provider addresses.

    text = part ("." part)*
    part = NAME ("[" (INTEGER | STRING | "*") "]")?

A string may hold dots, brackets and quotes, so an address is never split on them.
"""

import re
from decimal import Decimal
from enum import Enum
from typing import NamedTuple

from statekit.address.model import Key
from statekit.errors import StatekitError


class Wildcard(Enum):
    ANY_KEY = "*"


ANY_KEY = Wildcard.ANY_KEY
MAX_INDEX = 2**63 - 1

PART_NAME = re.compile(r'[^\s.\[\]"]+')
_KEY = re.compile(
    r'\[\s*(?:(?P<index>[0-9]+)|"(?P<quoted>(?:[^"\\]|\\.)*)"|(?P<any>\*))\s*\]'
    r'|\[(?P<bare>[^\[\]"]+)\]',
    re.DOTALL,
)
_ESCAPE = re.compile(
    r"\$\$\{|%%\{|\\(?:u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|x[0-9a-fA-F]{2}|.)", re.DOTALL
)
# Before 1.3, Terraform quoted module keys as Go does: hence \a, \b, \f, \v and \x.
_UNESCAPED = {f"\\{a}": b for a, b in zip('nrt"\\abfv', '\n\r\t"\\\a\b\f\v', strict=True)}
_UNESCAPED |= {"$${": "${", "%%{": "%{"}


QUOTED = r'"(?:[^"\\]|\\.)*"'
# HCL allows white space and comments between the parts of an address.
_COMMENT = re.compile(rf"({QUOTED})|/\*.*?\*/|(?:#|//)[^\n]*", re.DOTALL)
_SPACING = re.compile(rf"({QUOTED})|([ \t\r\n]+)", re.DOTALL)
_NUMBER = re.compile(
    rf"({QUOTED})|\[([0-9]{{1,19}}(?:\.[0-9]{{1,99}})?(?:[eE][+-]?[0-9]{{1,2}})?)\]"
)


class Part(NamedTuple):
    name: str
    key: Key | Wildcard
    column: int


def syntax_error(text: str, column: int, problem: str, hint: str | None = None) -> StatekitError:
    return StatekitError(
        f"{text or 'an empty text'} is not an address: {problem} at column {column + 1}",
        hint or 'Addresses look like module.net.aws_subnet.private[0] or aws_iam_user.team["ops"].',
    )


def as_terraform_prints_it(stored: str) -> str:
    """An address from a state, which Terraform parses as HCL and so reads in many spellings."""

    def space(found: re.Match[str]) -> str:
        sides = text[found.start() - 1 : found.start()], text[found.end() : found.end() + 1]
        return found[1] or ("" if any(side in ".[]" for side in sides) else " ")

    def number(found: re.Match[str]) -> str:
        is_whole = found[2] and Decimal(found[2]) == int(Decimal(found[2]))
        return f"[{int(Decimal(found[2]))}]" if is_whole else found[0]

    text = _COMMENT.sub(lambda found: found[1] or " ", stored)
    return _NUMBER.sub(number, _SPACING.sub(space, text))


def tokenise(text: str, *, bare_keys: bool = False) -> list[Part]:
    """`bare_keys` reads a.b[dev] as a.b["dev"], since shells eat quotes."""
    parts: list[Part] = []
    position = 0
    while True:
        name = PART_NAME.match(text, position)
        if not name:
            raise syntax_error(text, position, "expected a name")
        position = name.end()
        key: Key | Wildcard = None
        if text.startswith("[", position):
            key, position = read_key(text, position, bare_keys)
        parts.append(Part(name.group(), key, name.start()))
        if position == len(text):
            return parts
        if text[position] != ".":
            raise syntax_error(text, position, "expected a dot")
        position += 1


def read_key(text: str, position: int, bare_keys: bool) -> tuple[Key | Wildcard, int]:
    found = _KEY.match(text, position)
    if not found:
        raise syntax_error(text, position, "expected a number or a quoted string, then ]")
    if found["any"]:
        return ANY_KEY, found.end()
    if found["index"]:
        index = whole_number(found["index"])
        if index is None:
            raise syntax_error(text, position, "the index is too large")
        return index, found.end()
    if found["bare"] and not bare_keys:
        raise syntax_error(text, position, "a string key needs quotes", 'Write it as ["key"].')
    try:
        bare = re.sub(r"^'(.+)'$", r"\1", found["bare"] or "")  # As other languages quote it.
        key = bare or _ESCAPE.sub(_unescape, found["quoted"])
        key.encode()  # Refuses half of a surrogate pair.
    except (ValueError, OverflowError):
        raise syntax_error(text, position, "the key has an invalid escape") from None
    return key, found.end()


def whole_number(text: str) -> int | None:
    if re.fullmatch(r"[0-9]{1,19}", text) and int(text) <= MAX_INDEX:
        return int(text)
    return None


def _unescape(found: re.Match[str]) -> str:
    sequence = found.group()
    return _UNESCAPED.get(sequence) or chr(int(sequence[2:], 16))
