"""The attributes that a change alters, with their values if those were asked for."""

from collections.abc import Iterable, Iterator

from statekit.results import AttributeChange
from statekit.views.style import Pen

LONGEST_VALUE = 200
_CONTEXT = 30  # The characters that are shown before the first difference of two long values.


def attribute_lines(changes: Iterable[AttributeChange], pen: Pen) -> Iterator[str]:
    for change in changes:
        if change.within is None:
            yield _attribute(change, pen)
        elif not change.within:
            yield f"{pen(change.path)}  {pen('(only white space changed)', 'dim')}"
        else:
            yield f"{pen(change.path)}  {pen('(as JSON)', 'dim')}"
            yield from (f"  {line}" for line in attribute_lines(change.within, pen))


def _attribute(change: AttributeChange, pen: Pen) -> str:
    if change.before is None and change.after is None:
        return pen(change.path)
    if change.before == change.after and change.path == "id":
        return f"id: {pen(change.after)}"
    before, after = (side or "(absent)" for side in (change.before, change.after))
    if not pen.is_verbose and max(len(before), len(after)) > LONGEST_VALUE:
        start = max(_shared_length(before, after) - _CONTEXT, 0)
        before, after = _excerpt(before, start), _excerpt(after, start)
    return f"{pen(change.path)}: {pen(before, 'red')} -> {pen(after, 'green')}"


def _shared_length(first: str, second: str) -> int:
    length, most = 0, min(len(first), len(second))
    for step in (4096, 1):  # In blocks first, since a value may be megabytes long.
        while length + step <= most and first.startswith(second[length : length + step], length):
            length += step
    return length


def _excerpt(value: str, start: int) -> str:
    if len(value) <= LONGEST_VALUE:
        return value
    end = start + LONGEST_VALUE // 2
    shown = f"{'...' * bool(start)}{value[start:end]}{'...' * (end < len(value))}"
    return f"{shown} ({len(value):,} characters)"
