"""Colour, and text that cannot control the terminal."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TextIO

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


@dataclass(frozen=True)
class Pen:
    has_colour: bool = False

    @classmethod
    def for_stream(cls, stream: TextIO) -> "Pen":
        is_capable = stream.isatty() and os.environ.get("TERM") != "dumb"
        is_forced = os.environ.get("FORCE_COLOR", "0") not in ("", "0")
        return cls((is_capable or is_forced) and not os.environ.get("NO_COLOR"))

    def __call__(self, text: object, style: str | None = None) -> str:
        safe = printable(str(text))
        return f"\x1b[{_CODES[style]}m{safe}\x1b[0m" if style and self.has_colour else safe

    def table(self, rows: Sequence[dict[str, object]]) -> list[str]:
        """Columns that are empty throughout are left out. Nothing is wrapped or cut."""
        names = (
            [name for name in rows[0] if any(row[name] is not None for row in rows)] if rows else []
        )
        cells = [[name.upper().replace("_", " ") for name in names]]
        cells += [[printable(cell_text(row[name])) for name in names] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
        return [self(lines[0], "dim"), *lines[1:]] if rows else []


def cell_text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else "yes" if value is True else str(value)
