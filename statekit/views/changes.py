"""The before/after diff of one state. What forgets or changes an object comes last, and in full."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from statekit.address.parts import Parts
from statekit.errors import plural
from statekit.results import AttributeChange, Change, Sizes
from statekit.views.attributes import attribute_lines
from statekit.views.moves import move_lines
from statekit.views.style import MOST_LISTED, Pen
from statekit.views.totals import kind_of, wording

_WIDTH_IN_A_PIPE = 100
_Key = TypeVar("_Key", bound=Hashable)


def change_lines(
    changes: Sequence[Change], sizes: Sizes, pen: Pen, shown_states: Container[str] = ()
) -> Iterator[str]:
    """A move from one of the `shown_states` is listed there, so here it is only counted."""
    by_action = _grouped(changes, kind_of)
    for action in sorted(by_action, key=wording):
        match action:
            case "upgrade" | "downgrade" | "retype":
                for change in by_action[action]:
                    yield from _lines(change, _transition(change, pen), pen)
            case "move":
                yield from _moves(by_action[action], sizes, pen, shown_states)
            case "replace_provider":
                for alike in _grouped(by_action[action], lambda c: (c.source, c.target)).values():
                    yield from _provider_lines(alike, pen)
            case "remove":
                arriving = {c.address for c in changes if c.action in ("add", "import")}
                removals = [_marked(c) if c.address in arriving else c for c in by_action[action]]
                yield from _by_module(removals, pen, _resource_lines)
            case _:
                yield from _by_module(by_action[action], pen, _resource_lines)


def _marked(removal: Change) -> Change:
    remark = AttributeChange("(the old object, whose place the new one takes)")
    return replace(removal, attributes=(remark, *removal.attributes))


def _grouped(changes: Iterable[Change], key: Callable[[Change], _Key]) -> dict[_Key, list[Change]]:
    groups: defaultdict[_Key, list[Change]] = defaultdict(list)
    for change in changes:
        groups[key(change)].append(change)
    return groups


def _moves(
    moves: list[Change], sizes: Sizes, pen: Pen, shown_states: Container[str]
) -> Iterator[str]:
    routes = _grouped(moves, lambda move: (move.from_state, move.to_state))
    for (source, target), members in sorted(routes.items(), key=lambda route: any(route[0])):
        if source and source in shown_states:
            remark = f"({plural(len(members), 'move')}, shown there)"
            yield f"{pen('from', 'cyan')} {pen(source)}   {pen(remark, 'dim')}"
            continue
        if other := source or target:
            yield f"{pen('from' if source else 'into', 'cyan')} {pen(other)}"
        if pen.is_verbose:
            lines = (line for move in members for line in _lines(move, _arrow(move, pen), pen))
            yield from (f"  {line}" if other else line for line in lines)
        else:
            folded = move_lines(members, {} if source else sizes, pen)
            yield from (f"  {line}" if other else line for line in folded)


def _arrow(change: Change, pen: Pen) -> str:
    return f"{pen(change.source)} -> {pen(change.target, wording(kind_of(change)).colour)}"


def _transition(change: Change, pen: Pen) -> str:
    if change.source == change.target:  # Only the content changes, such as a provider's address.
        return f"within {pen(change.source)}"
    if other := change.from_state or change.to_state:
        word = "from" if change.from_state else "into"
        return f"{_arrow(change, pen)}   {pen(word, 'cyan')} {pen(other)}"
    return _arrow(change, pen)


def _provider_lines(changes: list[Change], pen: Pen) -> Iterator[str]:
    first = changes[0]
    label, old, new = pen("provider", "magenta"), pen(first.source), pen(first.target, "magenta")
    if pen.width and len(f"provider  {first.source} -> {first.target}") > pen.width:
        yield from (f"{label}  {old}", f"       -> {new}")
    else:
        yield f"{label}  {old} -> {new}"
    in_order = sorted(changes, key=lambda change: change.address or "")
    yield from (f"    {line}" for line in _by_module(in_order, pen, _names))


def _by_module(
    changes: list[Change], pen: Pen, lines_of: Callable[[list[Change], str, Pen], Iterable[str]]
) -> Iterator[str]:
    """`lines_of` gets the changes of one resource, and the name to show for it."""
    modules = _grouped(changes, lambda change: "" if pen.is_verbose else _parts(change).module)
    for module, members in sorted(modules.items(), key=lambda item: bool(item[0])):
        yield from [pen(module, "dim")] if module else ()
        inner = pen.indented(2) if module else pen
        for resource, alike in _grouped(members, lambda c: _parts(c).without_key).items():
            lines = lines_of(alike, resource.removeprefix(f"{module}."), inner)
            yield from (f"  {line}" if module else line for line in lines)


def _parts(change: Change) -> Parts:
    return Parts.of(change.address or "")


def _names(changes: list[Change], name: str, pen: Pen) -> Iterator[str]:
    return (pen(name + _parts(change).key) for change in changes)


def _resource_lines(changes: list[Change], name: str, pen: Pen) -> Iterator[str]:
    """Many instances with the same change share a line. Unless they are added, all keys follow."""
    first = changes[0]
    are_alike = all(change.attributes == first.attributes for change in changes)
    if pen.is_verbose or len(changes) <= MOST_LISTED or not are_alike:
        for change, subject in zip(changes, _names(changes, name, pen), strict=True):
            yield from _lines(change, subject, pen)
        return
    size = pen(f"({plural(len(changes), 'instance')})", "dim")
    heading, *attributes = _lines(first, f"{pen(name)}   {size}", pen)
    keys = " ".join(_parts(change).key or "(no key)" for change in changes)
    wrapped = replace(pen, width=pen.width or _WIDTH_IN_A_PIPE).indented(4).wrap(keys)
    yield heading
    yield from () if first.action == "add" else (f"    {line}" for line in wrapped)
    yield from attributes


def _lines(change: Change, subject: str, pen: Pen) -> Iterator[str]:
    words = wording(kind_of(change))
    remark = f"  {pen('(pending: apply runs it)', 'dim')}" if change.pending else ""
    yield f"{pen(words.label.ljust(6), words.colour)}  {subject}{remark}"
    yield from (f"    {line}" for line in attribute_lines(change.attributes, pen))
