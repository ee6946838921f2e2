"""Finding one secret in a state, however it is escaped there."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from statekit.address.paths import Path, format_path
from statekit.diff.secrets import MASK
from statekit.errors import StatekitError
from statekit.state.model import State
from statekit.state.objects import leaves, objects_of, outputs_of
from statekit.state.text import to_utf8

SHORTEST = 4
_SHORTEST_IN_BASE64 = 8  # A shorter one would be found there by chance.
_SHORT_ESCAPES = {"\n": "n", "\r": "r", "\t": "t", "\b": "b", "\f": "f"}
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}
_BACKSLASHES = r"\\{1,16}"  # JSON inside a string of JSON doubles them, each time.
_QUOTE_IN_A_SHELL = [f"'{_BACKSLASHES}''", r"""'\\{0,16}"'\\{0,16}"'"""]


class Hit(NamedTuple):
    """With neither, it is in the file but in no attribute or output that can be read."""

    address: str | None = None
    attribute: str | None = None


class Secret:
    def __init__(self, text: str) -> None:
        text = text.strip()  # With a stray blank from an editor, nothing would be found.
        if len(text) < SHORTEST:
            raise StatekitError(
                f"the secret has fewer than {SHORTEST} characters, so it would be found by chance",
                "Check that it is all there.",
            )
        self._word = max(re.findall("[A-Za-z0-9]*", text), key=len)  # Nothing escapes these.
        runs = (
            (character, len(list(run))) for character, run in groupby(text.replace("\r\n", "\n"))
        )
        self._escaped = re.compile("".join(_any_spelling(*run) for run in runs))
        self._encoded = list(_in_base64(text.encode(errors="replace")))

    def is_in(self, text: str) -> bool:
        is_escaped = self._word in text and self._escaped.search(text)
        return bool(is_escaped) or any(each in text for each in self._encoded)

    def masked(self, text: str) -> str:
        for each in self._encoded:
            text = text.replace(each, MASK)
        return self._escaped.sub(MASK, text)

    def is_in_file(self, data: bytes) -> bool:
        with suppress(StatekitError):
            data = to_utf8(data)
        return self.is_in(data.decode(errors="replace"))

    def places_in(self, state: State | None) -> list[Hit]:
        """For a state whose file holds it."""
        return list(dict.fromkeys(self._places(state) if state else ())) or [Hit()]

    def _places(self, state: State) -> Iterator[Hit]:
        for address, instance in state.instances():
            if self.is_in(name := str(address)):
                yield Hit(self.masked(name))
            for found in objects_of(state, instance):
                for path in self._paths(found.attributes):
                    yield Hit(self.masked(name), format_path(path) if path else None)
        for name, output in outputs_of(state).items():
            if next(self._paths({name: output.get("value")}), None) is not None:
                yield Hit(self.masked(f"output.{name}"))

    def _paths(self, value: Any) -> Iterator[Path]:
        """A path ends before a map's key that holds it."""
        for path, leaf in leaves(value):
            keys = (at for at, step in enumerate(path) if self.is_in(str(step)))
            if (end := next(keys, None)) is not None or self.is_in(str(leaf)):
                yield path[:end]


def _any_spelling(character: str, times: int) -> str:
    """As it is, or escaped for JSON, a shell, a URL or XML."""
    if character.isascii() and character.isalnum():
        return character * times
    data, units = character.encode(errors="replace"), character.encode("utf-16-be", "replace").hex()
    in_json = "".join(f"{_BACKSLASHES}u{units[at : at + 4]}" for at in range(0, len(units), 4))
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in data)
    names = "|".join(
        filter(None, (f"#{ord(character)}", f"#x{ord(character):x}", _ENTITIES.get(character)))
    )
    encoded = rf"(?i:{in_json}|{in_url}|(?:&|{_BACKSLASHES}u0026)(?:{names});)"
    if character == "\\":
        return rf"(?:\\{{{times},{16 * times}}}|{encoded}{{{times}}})"
    spellings = [rf"\\{{0,16}}{re.escape(character)}", encoded]
    if character in _SHORT_ESCAPES:
        spellings.append(_BACKSLASHES + _SHORT_ESCAPES[character])
    spellings += [r"\+"] * (character == " ")
    spellings += _QUOTE_IN_A_SHELL * (character == "'")
    before = rf"(?:\r|{_BACKSLASHES}r)?" * (character == "\n")  # A key may have either line end.
    return f"(?:{before}(?:{'|'.join(spellings)})){{{times}}}"


def _in_base64(data: bytes) -> Iterator[str]:
    """At each of the three positions that it may have in a longer text, without the characters at
    either end that also depend on its neighbours."""
    for before in range(3) if len(data) >= _SHORTEST_IN_BASE64 else ():
        whole = base64.b64encode(bytes(before) + data).decode()
        yield whole[(8 * before + 5) // 6 : 8 * (before + len(data)) // 6]
