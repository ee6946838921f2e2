"""Strings and heredocs of 0.11 as ones with the same value. The expressions in them keep their
old meaning for now: only what would not parse is changed."""

import codecs
import re
import textwrap
from collections.abc import Callable

from statekit.address.model import escape, is_identifier
from statekit.errors import StatekitError

_ESCAPE = re.compile(r'\\(x[0-9a-fA-F]{2}|[0-7]{3}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[abfnrtv\\"])')
_IN_TEXT = re.compile(r"\$\$|\$\{")
_IN_NESTED_TEXT = re.compile(r'\$\$|\$\{|\\.|"', re.DOTALL)
_IN_CODE = re.compile(r'"|\}|(?<![\w.])[^\W\d][\w.-]*(?:(?<=\.)\*(?=\.)[\w.-]*)*')
_NESTED_ESCAPES = {"\\n": "\n", '\\"': '"', "\\\\": "\\", "$$": "$"}
# How many parts of a reference are names that the code declares.
_NAMED_PARTS = {"data": 3, "module": 3, "self": 1, "count": 1, "path": 1, "terraform": 1}

Parts = list[str]  # Text and code in turns. The first and the last are text.


def valid_name(name: str) -> str:
    """Since 0.12 a name cannot begin with a digit."""
    return f"_{name}" if name[:1].isdigit() else name


def valid_reference(text: str) -> str:
    parts = text.split(".")
    named = _NAMED_PARTS.get(parts[0], 2)
    steps = (
        f".{part}" if is_identifier(part) or part == "*" or part.isdecimal() else f'["{part}"]'
        for part in parts[named:]
    )
    # The grammar takes the .0.1 of two indexes for a number.
    rest = re.sub(r"(\.[0-9]+)\.([0-9]+)\b", r"\1[\2]", "".join(steps))
    return ".".join(map(valid_name, parts[:named])) + rest


def new_string(quoted: str, *, is_a_template: bool) -> str:
    """A default, or a value in a .tfvars file, was never a template."""
    value = _unquoted(quoted[1:-1])
    parts = _split(value, 0, is_nested=False)[0] if is_a_template else [value]
    return f'"{_joined(parts, escape)}"'


def _unquoted(text: str) -> str:
    """Escapes count only outside the interpolations."""
    pieces, braces, start = [], 0, 0
    for found in re.finditer(r"\\.|\$\{|[{}]", text):
        if found[0] == "${" and not braces:
            pieces.append(_ESCAPE.sub(_character, text[start : found.start()]))
            start = found.start()
        if braces or found[0] == "${":
            braces += found[0].endswith("{") - (found[0] == "}")
            if not braces:
                pieces.append(text[start : (start := found.end())])
    return "".join([*pieces, _ESCAPE.sub(_character, text[start:])])


def _character(escaped: re.Match[str]) -> str:
    return codecs.decode(escaped[0], "unicode_escape")


def _split(text: str, position: int, *, is_nested: bool) -> tuple[Parts, int]:
    """Also gives the position after it."""
    parts, pattern = [""], _IN_NESTED_TEXT if is_nested else _IN_TEXT
    while found := pattern.search(text, position):
        parts[-1] += text[position : found.start()]
        position = found.end()
        if found[0] == '"':
            return parts, position
        if found[0] == "${":
            code, position = _code(text, position)
            parts += [code, ""]
        else:
            parts[-1] += _NESTED_ESCAPES.get(found[0], found[0])
    if is_nested:
        raise _unclosed()
    parts[-1] += text[position:]
    return parts, len(text)


def _code(text: str, position: int) -> tuple[str, int]:
    code = ""
    while found := _IN_CODE.search(text, position):
        code += text[position : found.start()]
        position = found.end()
        if found[0] == "}":
            return code, position
        if found[0] == '"':
            parts, position = _split(text, position, is_nested=True)
            code += f'"{_joined(parts, escape)}"'
        else:
            code += valid_reference(found[0])
    raise _unclosed()


def _unclosed() -> StatekitError:
    return StatekitError("an interpolation is not closed", "Correct it.", code="cannot-rewrite")


def _joined(parts: Parts, escaped: Callable[[str], str]) -> str:
    pieces = []
    for text, code in zip(parts[::2], [*parts[1::2], None], strict=True):
        dollars = len(text) - len(text.rstrip("$")) if code is not None else 0
        pieces.append(escaped(text[: len(text) - dollars]))
        pieces += ['${"' + "$" * dollars + '"}'] * bool(dollars)  # They would escape what follows.
        pieces += [f"${{{code}}}"] * (code is not None)
    return "".join(pieces)


def new_heredoc(old: str, *, is_a_template: bool, ignores_blanks: bool) -> str:
    """0.11 took away the marker's indentation, and only if every line had it. Today the smallest
    indentation goes. What stood before the closing marker was a part of the value."""
    opening, _, rest = old.partition("\n")
    marker, line_end = opening.strip("<-\r"), "\r\n" if opening.endswith("\r") else "\n"
    written = rest.removesuffix(marker)
    last = written.rpartition("\n")[2]
    lines, value = written.split("\n"), written
    if opening[2] == "-":
        is_indented = all(line.startswith(last) for line in lines)
        value = (
            "\n".join(line.removeprefix(last) for line in lines)
            if is_indented
            else written.rstrip(" \t")
        )
    elif ignores_blanks and not last.strip():
        value = written.removesuffix(last)

    def body(text: str) -> str:
        parts = _split(text, 0, is_nested=False)[0] if is_a_template else [text]
        return _joined(parts, lambda each: each.replace("${", "$${").replace("%{", "%%{"))

    kept = written.removesuffix(last)
    if not last.strip() and value == (textwrap.dedent(kept) if opening[2] == "-" else kept):
        return f"{opening}\n{body(kept)}{last}{marker}"
    if value.endswith("\n") or not value:
        return f"<<{marker}{line_end}{body(value)}{marker}"
    if not is_a_template:  # No function may be called there.
        return f'"{escape(value)}"'
    return f"chomp(<<{marker}{line_end}{body(value)}{line_end}{marker}{line_end})"
