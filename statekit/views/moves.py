"""Moves as few lines: a whole module or resource is one line, and a re-key is its keys."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from statekit.address.parts import Parts, enclosing
from statekit.errors import plural
from statekit.results import AttributeChange, Change, Sizes
from statekit.views.attributes import attribute_lines
from statekit.views.style import MOST_LISTED, Pen

MOST_LINES = 30  # For the moves within a state, and for those into each other state.
_ROOT = "the root module"


class _Move(NamedTuple):
    old: Parts
    new: Parts
    size: int | None = None  # The instances of a whole module or resource.
    attributes: tuple[AttributeChange, ...] = ()


class _Line(NamedTuple):
    text: str
    moves: int = 0  # How many it stands for.
    is_heading: bool = False


def move_lines(changes: Sequence[Change], sizes: Sizes, pen: Pen) -> Iterator[str]:
    """The moves all have the same destination state."""
    moves = [
        _Move(Parts.of(c.source or ""), Parts.of(c.target or ""), None, c.attributes)
        for c in changes
    ]
    if not any(move.attributes for move in moves):  # Or the user asked for each one's ID.
        moves = _whole_resources(_whole_modules(moves, sizes), sizes)
    lines = list(_sections(moves, pen))
    end = len(lines) if len(lines) <= MOST_LINES else MOST_LINES - 1
    while end < len(lines) and lines[end - 1].is_heading:
        end -= 1
    yield from (line.text for line in lines[:end])
    if rest := sum(line.moves for line in lines[end:]):
        yield pen.more(rest, "move")


def _whole_modules(moves: list[_Move], sizes: Sizes) -> list[_Move]:
    explanations = cache(_module_moves)
    options = [
        explanations(old.module, new.module) if old[1:] == new[1:] else []
        for old, new, _, _ in moves
    ]
    uses = Counter(pair for pairs in options for pair in pairs)
    folded: dict[object, _Move] = {}
    for move, pairs in zip(moves, options, strict=True):
        whole = next((pair for pair in pairs if uses[pair] == sizes.get(pair[0])), None)
        if whole is None:
            folded[move] = move
        elif whole not in folded:
            folded[whole] = _Move(Parts.of(whole[0]), Parts.of(whole[1]), uses[whole])
    return list(folded.values())


def _module_moves(old: str, new: str) -> list[tuple[str, str]]:
    """The moves of a module that would take an instance from `old` to `new`, outermost first."""
    targets = {new.removeprefix(outer): outer for outer in enclosing(new)}
    rests = ((outer, old.removeprefix(outer)) for outer in enclosing(old))
    return [(outer, targets[rest]) for outer, rest in rests if rest in targets]


def _whole_resources(moves: list[_Move], sizes: Sizes) -> list[_Move]:
    groups: defaultdict[tuple[str, str], list[_Move]] = defaultdict(list)
    for move in moves:
        groups[move.old.without_key, move.new.without_key].append(move)
    folded = []
    for (source, _), members in groups.items():
        keeps_keys = all(old.key == new.key != "" and not size for old, new, size, _ in members)
        if keeps_keys and len(members) == sizes.get(source):
            old, new = (side._replace(key="") for side in members[0][:2])
            folded.append(_Move(old, new, len(members)))
        else:
            folded += members
    return folded


def _sections(moves: list[_Move], pen: Pen) -> Iterator[_Line]:
    sections: dict[tuple[str, str], dict[tuple[str, str], list[_Move]]] = {("", ""): {}}
    for move in moves:
        groups = sections.setdefault((move.old.module, move.new.module), {})
        groups.setdefault((move.old.name, move.new.name), []).append(move)
    for (old, new), groups in sections.items():
        if old != new:
            yield _Line(pen(f"from {old or _ROOT} to {new or _ROOT}", "dim"), is_heading=True)
        elif old:
            yield _Line(pen(old, "dim"), is_heading=True)
        for members in groups.values():
            yield from _group(members, "  " if old or new else "", pen)


def _group(moves: list[_Move], indent: str, pen: Pen) -> Iterator[_Line]:
    """Moves that differ only in their keys."""
    old, new, _, _ = first = moves[0]
    if len(moves) == 1 and (old.name != new.name or old.key == new.key):
        yield from _move(old.name + old.key, new.name + new.key, first, indent, pen)
        return
    yield _Line(indent + _arrow(old.name, new.name, _instances(moves), pen), is_heading=True)
    shown = len(moves) if len(moves) <= MOST_LISTED else MOST_LISTED // 2
    for move in moves[:shown]:
        old_key, new_key = (side.key or "(no key)" for side in (move.old, move.new))
        yield from _move(old_key, new_key, move, f"{indent}  ", pen)
    if rest := _instances(moves[shown:]):
        yield _Line(f"{indent}  {pen.more(rest, 'move')}", rest)


def _move(old: str, new: str, move: _Move, indent: str, pen: Pen) -> Iterator[_Line]:
    yield _Line(indent + _arrow(old, new, move.size, pen), _instances([move]))
    for line in attribute_lines(move.attributes, pen):
        yield _Line(f"{indent}    {line}")


def _instances(moves: Sequence[_Move]) -> int:
    return sum(move.size or 1 for move in moves)


def _arrow(old: str, new: str, size: int | None, pen: Pen) -> str:
    names = pen(old) if old == new else f"{pen(old)} -> {pen(new, 'cyan')}"
    return f"{names}   {pen('(' + plural(size, 'instance') + ')', 'dim')}" if size else names
