"""The before/after diff: grouped by module, one line a change, and a closing count."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from statekit.results import AttributeChange, Change
from statekit.views.style import Pen

_MODULE_STEP = re.compile(r'module\.([^.\[]+)(?:\[(?:[0-9]+|"(?:[^"\\]|\\.)*")\])?\.')
# For each action: its label, its colour, and how it is counted before and after a write.
_ACTIONS = {
    "upgrade": ("upgrade", "magenta", "state to upgrade", "state upgraded"),
    "move": ("move", "cyan", "to move", "moved"),
    "import": ("import", "green", "to import", "imported"),
    "add": ("add", "green", "to add", "added"),
    "update": ("update", "yellow", "to update", "updated"),
    "remove": ("remove", "red", "to remove", "removed"),
    "replace_provider": (
        "provider",
        "magenta",
        "to give another provider",
        "given another provider",
    ),
}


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
    label, colour, _, _ = _ACTIONS[change.action]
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
    yield from (f"{indent}    {_attribute(found, pen)}" for found in change.attributes)


def _attribute(change: AttributeChange, pen: Pen) -> str:
    if change.before is None and change.after is None:
        return pen(change.path)
    if change.before == change.after and change.path == "id":
        return f"id: {pen(change.after)}"
    before, after = (side or "(absent)" for side in (change.before, change.after))
    return f"{pen(change.path)}: {pen(before, 'red')} -> {pen(after, 'green')}"


def count(changes: Iterable[Change], *, is_done: bool) -> str:
    """A move between two states stands in both, and counts once."""
    counts = Counter[str](change.action for change in changes if not change.from_state)
    parts = [
        f"{counts[action]:,} {done if is_done else planned}"
        for action, (_, _, planned, done) in _ACTIONS.items()
        if action in counts
    ]
    return ", ".join(parts).replace(" state ", " states " if counts["upgrade"] > 1 else " state ")
