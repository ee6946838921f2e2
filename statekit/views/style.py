"""Colour, and text that cannot control the terminal."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TextIO

from statekit.address.tokens import QUOTED

MOST_LISTED = 10
_NARROWEST = 20
# A command in backticks and a quoted key stay on one line, so that they can be copied.
_WORD = re.compile(rf"(?:`[^`]*`|{QUOTED}|[^ ])+ *")
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "magenta": 35, "cyan": 36}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def as_entities(text: str, form: str = "&#{};") -> str:
    """With all punctuation written as entities, no name can be markup, a mention or a link.
    An underscore inside a word is no markup."""
    return re.sub(
        r"[^\w /.,:=-]|(?<![^\W_])_|_(?![^\W_])",
        lambda found: form.format(ord(found[0])),
        printable(text),
    )


def as_code(text: str) -> str:
    return f"<code>{as_entities(text)}</code>"


@dataclass(frozen=True)
class Pen:
    has_colour: bool = False
    width: int | None = None  # None where lines may be of any length, as in a pipe.
    is_verbose: bool = False  # Then nothing is folded, shortened or left out.

    @classmethod
    def for_stream(cls, stream: TextIO, *, is_verbose: bool = False) -> "Pen":
        is_capable = stream.isatty() and os.environ.get("TERM") != "dumb"
        is_forced = os.environ.get("FORCE_COLOR", "0") not in ("", "0")
        has_colour = (is_capable or is_forced) and not os.environ.get("NO_COLOR")
        return cls(has_colour, _width(stream), is_verbose)

    def __call__(self, text: object, style: str | None = None) -> str:
        safe = printable(str(text))
        return f"\x1b[{_CODES[style]}m{safe}\x1b[0m" if style and self.has_colour else safe

    def indented(self, columns: int) -> "Pen":
        return replace(self, width=self.width and max(self.width - columns, _NARROWEST))

    def wrap(self, text: str, indent: str = "", *, after: int = 0) -> list[str]:
        """The first line begins `after` columns in, and the others with `indent`."""
        if self.width is None or after + len(safe := printable(text)) <= self.width:
            return [printable(text)]
        lines, room = [""], self.width - after
        for word in _WORD.findall(safe):
            if lines[-1] and len(lines[-1]) + len(word.rstrip()) > room:
                lines.append(indent)
                room = self.width
            lines[-1] += word
        return [line.rstrip() for line in lines]

    def more(self, number: int, noun: str) -> str:
        rest = f"{number:,} more {noun}{'' if number == 1 else 'es' if noun[-1] == 's' else 's'}"
        return self(f"... and {rest} (--verbose lists all)", "dim")

    def listed(self, names: Sequence[str], noun: str, style: str | None = None) -> list[str]:
        """One name to a line, and a count in the place of the rest of a long list."""
        if self.is_verbose or len(names) <= MOST_LISTED:
            return [self(name, style) for name in names]
        shown = MOST_LISTED // 2
        return [*self.listed(names[:shown], noun, style), self.more(len(names) - shown, noun)]


def _width(stream: TextIO) -> int | None:
    if re.fullmatch("[1-9][0-9]{0,3}", columns := os.environ.get("COLUMNS", "")):
        return int(columns)
    return os.get_terminal_size(stream.fileno()).columns or None if stream.isatty() else None
