"""State as JSON text. Values stay `Raw`, so that numbers and escapes come back as they were."""

import json
import re
import sys
import uuid
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Raw

from statekit.errors import StatekitError
from statekit.files import decode_text

MAX_DEPTH = 200
NULL = Raw(b"null")
T = TypeVar("T")
Fields = dict[str, Raw]

decode_fields = msgspec.json.Decoder(Fields).decode
decode_items = msgspec.json.Decoder(list[Raw]).decode
encode = msgspec.json.Encoder(decimal_format="number").encode

_GO_ESCAPES = [(char.encode(), b"\\u%04x" % ord(char)) for char in "<>&\u2028\u2029"]
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_NOT_STRUCTURE_OR_ESCAPE = bytes(set(_NOT_STRUCTURE) - set(b"\\/bfnrtu"))
_SMALL = 2**16  # Then it is worth counting its brackets first.
_ONE_KIND_OF_BRACKET = bytes.maketrans(b"{}", b"[]")


def _fraction(text: str) -> Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:
        raise StatekitError(
            "a number has an exponent of more than 18 digits",
            "Terraform writes no such number. Restore a snapshot with `statekit rollback ID`.",
        ) from None


_decode_value = msgspec.json.Decoder(float_hook=_fraction).decode


def decode_value(data: Raw | bytes) -> Any:
    """Fractions are Decimals, and so are integers too long for Python to convert."""
    try:
        return _decode_value(data)
    except msgspec.ValidationError:
        return json.loads(bytes(data), parse_float=_fraction, parse_int=_integer)


def _integer(digits: str) -> int | Decimal:
    return int(digits) if len(digits) < sys.int_info.default_max_str_digits else Decimal(digits)


def to_raw(value: object) -> Raw:
    """A new value, with the escapes that Go's encoder would give it. A `Raw` stays as it is."""
    return value if isinstance(value, Raw) else Raw(go_escaped(encode(value)))


def go_escaped(data: bytes) -> bytes:
    for char, escaped in _GO_ESCAPES:
        data = data.replace(char, escaped)
    return data


def compact(raw: Raw | bytes) -> bytes:
    return msgspec.json.format(raw, indent=-1)


def to_utf8(data: bytes) -> bytes:
    if data.isascii() and b"\0" not in data[:4]:
        return data  # Spares a large state two copies.
    try:
        return decode_text(data).encode()
    except UnicodeError as error:
        raise StatekitError(
            "not a state: the file is not UTF-8 or UTF-16 text",
            "Check the path, or restore a snapshot with `statekit rollback`.",
        ) from error


def normalised(data: bytes) -> bytes:
    """As UTF-8 with Unix line ends. JSON allows no raw line end inside a string."""
    data = to_utf8(data)
    return data.replace(b"\r\n", b"\n") if b"\r" in data else data


def check_depth(data: bytes, above: int = 0) -> None:
    """Reduce the text to the brackets outside strings, then peel off one level at a time."""
    limit = MAX_DEPTH - above
    if len(data) < _SMALL and _opening_brackets(data) <= limit:
        return
    kept = data.translate(None, _NOT_STRUCTURE_OR_ESCAPE)
    unescaped = kept.replace(rb"\\", b"").replace(rb"\"", b"")
    skeleton = unescaped.translate(_ONE_KIND_OF_BRACKET, _NOT_STRUCTURE).replace(b'""', b"")
    skeleton = b"".join(skeleton.split(b'"')[::2])
    too_deep = b"[" * (limit + 1) in skeleton
    for _ in range(0 if too_deep else limit):
        skeleton = skeleton.replace(b"[]", b"")
    if too_deep or b"[]" in skeleton:
        raise StatekitError(
            f"the JSON nests deeper than the limit of {MAX_DEPTH} levels",
            "Check that this is the right file.",
        )


def _opening_brackets(data: bytes) -> int:
    """`replace` skips from one to the next, where `count` would look at every byte."""
    return len(data) - len(data.replace(b"[", b"").replace(b"{", b""))


class Layout(NamedTuple):
    """The indent and the ending of a file. With no indent it is one line, as OpenTofu writes."""

    indent: bytes = b"  "
    ending: bytes = b"\n"

    @classmethod
    def of(cls, data: bytes) -> "Layout":
        indent = re.match(rb"\s*\{\s*\n( +|\t)", data)
        ending = data[data.rindex(b"}") + 1 :].replace(b"\r", b"")
        return cls(indent[1] if indent else b"", ending)

    def write(self, document: Mapping[str, object]) -> bytes:
        return self._format(document, 0) + self.ending

    def write_with(self, fields: Fields, name: str, entries: Sequence[object]) -> bytes:
        """With a long list in one field. Its `Raw` entries are copied as they were read."""
        marker = uuid.uuid4().hex
        before, _, after = self.write({**fields, name: [marker]}).partition(encode(marker))
        comma = b",\n" + self.indent * 2 if self.indent else b","
        pieces: list[bytes | Raw] = [before]
        for entry in entries:
            pieces += [entry if isinstance(entry, Raw) else self._format(entry, 2), comma]
        return b"".join([*pieces[:-1], after])

    def _format(self, value: object, depth: int) -> bytes:
        data = msgspec.json.format(encode(value), indent=len(self.indent) or -1)
        if self.indent == b"\t":
            data = re.sub(rb"\n +", lambda found: found[0].replace(b" ", b"\t"), data)
        return data.replace(b"\n", b"\n" + self.indent * depth) if depth else data


def with_field(fields: Fields, name: str, value: object, before: str | None = None) -> Fields:
    """Set a field in its place, or remove it with None. A new one goes ahead of `before`."""
    if value is None:
        return {key: raw for key, raw in fields.items() if key != name}
    if name in fields or before not in fields:
        return {**fields, name: to_raw(value)}
    items = list(fields.items())
    items.insert(list(fields).index(before or ""), (name, to_raw(value)))
    return dict(items)


def with_sorted_fields(fields: Fields, values: Mapping[str, object]) -> Fields:
    """Sets each in its place, or removes it with None. New ones go where sorting puts them."""
    names = sort_into(list(fields), list(values.keys() - fields.keys()), str)
    merged = {**fields, **values}
    return {name: to_raw(merged[name]) for name in names if merged[name] is not None}


def sort_into(kept: list[T], new: list[T], order: Callable[[T], Any]) -> list[T]:
    """Put each new item where the writer would, and leave the order of the rest alone."""
    merged: list[T] = []
    start = 0
    for item in sorted(new, key=order):
        place = bisect_right(kept, order(item), lo=start, key=order)
        merged += kept[start:place]
        merged.append(item)
        start = place
    return merged + kept[start:]
