"""Errors, warnings and notes as lines. One that repeats for many instances is said once."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from statekit.address.parts import KEY, Parts
from statekit.errors import Diagnostic
from statekit.views.style import Pen

MOST_DIAGNOSTICS = 50  # For one state.
FEWEST_FOLDED = 4
_COLOURS = {"error": "red", "warning": "yellow", "info": "dim"}
# A resource's type has an underscore, which tells it from a file's name or an attribute's path.
_INSTANCE = re.compile(
    rf"(?<![\w./-])(?:module\.[\w-]+(?:{KEY})?\.)*(?:data\.)?[^\W_]+_[\w-]+\.[\w-]+(?:{KEY})?"
)
_VALUES = re.compile(r" \((\w+)[.[].* from .* to .*\)")  # The entries of a map that differ.
# Advice that ends in a command stays on one line. Half of it might run, and on another state.
_COMMAND = re.compile(r"(^ *|: )(\w+=\S+ )*statekit ")


def diagnostic_lines(
    found: Sequence[Diagnostic], pen: Pen, place: str | None = None
) -> Iterator[str]:
    """Advice that several share is given once, after them."""
    groups = [[each] for each in found] if pen.is_verbose else _alike(found)
    shown = groups if pen.is_verbose else groups[:MOST_DIAGNOSTICS]
    for hint, neighbours in groupby(shown, key=lambda group: group[0].hint):
        for first, *others in neighbours:
            yield from _statement(first, pen, place)
            if others:
                differ = ", with their own values" * bool(_VALUES.search(first.message))
                yield f"  The same holds for {len(others):,} more{differ}:"
                names = [_instance_in(each) or "" for each in others]
                yield from (f"    {line}" for line in pen.listed(names, "instance"))
        for advice in (hint or "").splitlines():
            lines = [pen(advice)] if _COMMAND.search(advice) else pen.indented(2).wrap(advice)
            yield from (f"  {line}" for line in lines)
    if rest := sum(map(len, groups[len(shown) :])):
        yield pen.more(rest, "message")


def _statement(found: Diagnostic, pen: Pen, place: str | None) -> Iterator[str]:
    kind = "note" if found.severity == "info" else found.severity
    label = f"{kind} [{found.code}]:" if found.code else f"{kind}:"
    where = "".join(f"{part}: " for part in dict.fromkeys((place, found.where)) if part)
    first, *rest = pen.wrap(where + found.message, "  ", after=len(label) + 1)
    yield from (f"{pen(label, _COLOURS[found.severity])} {first}", *rest)
    if found.addresses and found.addresses[0] not in found.message:
        yield from (f"    {line}" for line in pen.listed(found.addresses, "address"))


def _instance_in(found: Diagnostic) -> str | None:
    named = _INSTANCE.search(found.message)
    return named[0] if named else None


def _apart_from_its_instance(found: Diagnostic) -> object:
    """The instance's key may stand in other addresses too, such as that of its destination."""
    instance = _instance_in(found)
    if instance is None or len(found.addresses) > 1:
        return found
    key = Parts.of(instance).key or instance
    return found.severity, _INSTANCE.sub(
        lambda each: "" if each[0] == instance else each[0].replace(key, "[]"),
        _VALUES.sub(r" \1", found.message) + str(replace(found, message="")),
    )


def _alike(found: Sequence[Diagnostic]) -> list[list[Diagnostic]]:
    """Those that differ only in the instance that they are about."""
    if len(found) < FEWEST_FOLDED:
        return [[each] for each in found]
    kinds: defaultdict[object, list[Diagnostic]] = defaultdict(list)
    for each in found:
        kinds[_apart_from_its_instance(each)].append(each)
    many = [group for group in kinds.values() if len(group) >= FEWEST_FOLDED]
    folded = {each: group if each is group[0] else [] for group in many for each in group}
    return [group for each in found if (group := folded.get(each, [each]))]
