"""A state's top level and its list of resources, from one pass over what may be a gigabyte.

The entries are cut out of the text, and the little that is left is read in the ordinary way.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from statekit.state.text import Fields, check_depth, decode_fields, decode_items

_CUT = Raw(b"-0.0e-0")  # Holds an entry's place. No entry is a number.
_ENTRY_DEPTH = 2
_HEAD = 512


class Outline(NamedTuple):
    fields: Fields  # What it has under `resources` only marks that key's place.
    entries: list[Raw] | None  # None unless `resources` is a list.


class _Listed(Struct):
    resources: Sequence[Raw] = ()


def outline(data: bytes, known: Sequence[Raw] | None = None) -> Outline:
    """`known` are checked entries that the text should hold in that order, among others."""
    if known is None:
        known = ()
        with suppress(msgspec.DecodeError, RecursionError):  # The plain reading below says why.
            known = msgspec.json.decode(data, type=_Listed).resources
        for entry in known:
            check_depth(bytes(entry), _ENTRY_DEPTH)
    with suppress(ValueError, msgspec.DecodeError):
        fields, items = _read(_without(data, known))
        # If not, an entry's text also stands somewhere else, and was cut from there.
        if items is not None and items.count(_CUT) == len(known):
            cut = iter(known)
            return Outline(fields, [next(cut) if item == _CUT else item for item in items])
    return _read(data)


def _without(data: bytes, entries: Sequence[Raw]) -> bytes:
    pieces, position, gap = [], 0, 0
    for entry in entries:
        # Most follow the one before at the same distance, which spares a search.
        if not data.startswith(entry, position + gap):
            gap = _find(data, entry, position) - position
        pieces.append(data[position : position + gap])
        position += gap + len(entry)
    return bytes(_CUT).join([*pieces, data[position:]])


def _find(data: bytes, entry: Raw, start: int) -> int:
    """A search first studies all that it looks for, so a large entry is found by its head."""
    found = data.index(memoryview(entry)[:_HEAD], start)
    return found if data.startswith(entry, found) else data.index(entry, found)


def _read(data: bytes) -> Outline:
    check_depth(data)
    fields = decode_fields(data)
    with suppress(KeyError, msgspec.ValidationError):
        return Outline(fields, decode_items(fields["resources"]))
    return Outline(fields, None)
