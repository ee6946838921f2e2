"""The before/after diff: grouped by module, one line a change, and a closing count."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, assert_never

from statekit.address.tokens import QUOTED
from statekit.results import Action, AttributeChange, Change
from statekit.views.style import Pen

_MODULE_STEP = re.compile(rf"module\.([^.\[]+)(?:\[(?:[0-9]+|{QUOTED})\])?\.")


class _Wording(NamedTuple):
    rank: int  # Its place in the closing count.
    label: str
    colour: str
    planned: str
    done: str


def _wording(action: Action) -> _Wording:
    match action:
        case "upgrade":
            return _Wording(0, "upgrade", "magenta", "state to upgrade", "state upgraded")
        case "downgrade":
            return _Wording(0, "downgrade", "magenta", "state to downgrade", "state downgraded")
        case "move":
            return _Wording(1, "move", "cyan", "to move", "moved")
        case "import":
            return _Wording(2, "import", "green", "to import", "imported")
        case "add":
            return _Wording(3, "add", "green", "to add", "added")
        case "update":
            return _Wording(4, "update", "yellow", "to update", "updated")
        case "remove":
            return _Wording(5, "remove", "red", "to remove", "removed")
        case "replace_provider":
            words = "to give another provider", "given another provider"
            return _Wording(6, "provider", "magenta", *words)
        case _:
            assert_never(action)


def change_lines(changes: Sequence[Change], pen: Pen) -> Iterator[str]:
    by_module: defaultdict[str, list[Change]] = defaultdict(list)
    providers: defaultdict[tuple[str | None, str | None], list[str]] = defaultdict(list)
    for change in changes:
        if change.action == "replace_provider":
            providers[change.source, change.target].append(change.address or "")
        else:
            by_module[_module_of(change)].append(change)
    for module, members in sorted(by_module.items()):
        if module:
            yield f"  {pen(module, 'dim')}"
        for change in members:
            yield from _lines(change, "    " if module else "  ", pen)
    for (source, target), addresses in providers.items():
        yield from _lines(Change("replace_provider", None, source, target), "  ", pen)
        yield from (f"      {pen(address)}" for address in sorted(addresses))


def _module_of(change: Change) -> str:
    address = (change.target if change.from_state else change.source) or change.address or ""
    # Not parsed whole: a state may hold a resource whose name no address can spell.
    names, position = [], 0
    while step := _MODULE_STEP.match(address, position):
        names.append(f"module.{step[1]}")
        position = step.end()
    return ".".join(names)


def _lines(change: Change, indent: str, pen: Pen) -> Iterator[str]:
    _, label, colour, _, _ = _wording(change.action)
    text = (
        pen(change.address)
        if change.address
        else f"{pen(change.source)} -> {pen(change.target, colour)}"
    )
    remarks = {
        f"from {change.from_state}": change.from_state,
        f"into {change.to_state}": change.to_state,
        "pending: apply or --verify runs it": change.pending,
    }
    remark = "".join(f"  {pen(f'({words})', 'dim')}" for words, holds in remarks.items() if holds)
    yield f"{indent}{pen(label.ljust(6), colour)}  {text}{remark}"
    for found in change.attributes:
        yield from (f"{indent}    {line}" for line in _attribute_lines(found, pen))


def _attribute_lines(change: AttributeChange, pen: Pen) -> Iterator[str]:
    if change.within is None:
        yield _attribute(change, pen)
    elif not change.within:
        yield f"{pen(change.path)}  {pen('(only white space changed)', 'dim')}"
    else:
        yield f"{pen(change.path)}  {pen('(as JSON)', 'dim')}"
        for inner in change.within:
            yield from (f"  {line}" for line in _attribute_lines(inner, pen))


def _attribute(change: AttributeChange, pen: Pen) -> str:
    if change.before is None and change.after is None:
        return pen(change.path)
    if change.before == change.after and change.path == "id":
        return f"id: {pen(change.after)}"
    before, after = (side or "(absent)" for side in (change.before, change.after))
    return f"{pen(change.path)}: {pen(before, 'red')} -> {pen(after, 'green')}"


def count(changes: Iterable[Change], *, is_done: bool, with_arrivals: bool = False) -> str:
    """A move between two states stands in both, and counts only where it leaves, unless asked."""
    counts = Counter[Action](
        change.action for change in changes if with_arrivals or not change.from_state
    )
    parts = [
        f"{number:,} {words.done if is_done else words.planned}"
        for words, number in sorted((_wording(action), number) for action, number in counts.items())
    ]
    return ", ".join(p if p.startswith("1 ") else p.replace(" state ", " states ") for p in parts)
