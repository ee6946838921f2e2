"""The states of a result as lines. States with the same changes are shown once."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from statekit.errors import Diagnostic
from statekit.results import Change, Compared, Listing, StateResult
from statekit.state.text import encode
from statekit.views.changes import change_lines
from statekit.views.diagnostics import diagnostic_lines
from statekit.views.graph import graph_lines
from statekit.views.log import log_lines
from statekit.views.style import Pen
from statekit.views.table import table_lines
from statekit.views.totals import HARMFUL, kind_of, wording

_UNSHOWN_COLUMNS = ("sha256",)


class Section(NamedTuple):
    states: list[StateResult]
    lines: list[str]  # Beneath their heading, and not yet indented.

    @property
    def harm(self) -> int:
        """0 unless it forgets or changes an object."""
        kinds = {kind_of(change) for change in self.states[0].changes}
        return max((wording(kind).rank for kind in kinds if kind in HARMFUL), default=0)

    def heading(self, pen: Pen) -> list[str]:
        names = [state.location for state in self.states]
        lines = [pen(n, "bold") for n in names] if self.harm else pen.listed(names, "state", "bold")
        if len(names) > 1:
            lines.append(pen(f"  Each of these {len(names):,} states has the same changes:", "dim"))
        return lines


def sections(
    states: Sequence[StateResult],
    findings_of: Callable[[StateResult], Sequence[Diagnostic]],
    pen: Pen,
) -> list[Section]:
    """Those that forget or change an object come last."""
    found: dict[object, Section] = {}
    senders = {s.location for s in states if any(change.to_state for change in s.changes)}
    for number, (state, changes) in enumerate(zip(states, _with_ids(states), strict=True)):
        lines = list(_state_lines(state, changes, findings_of(state), pen, senders))
        is_shared = changes and not pen.is_verbose
        key = (state.status, *lines, *changes) if is_shared else number
        found.setdefault(key, Section([], lines)).states.append(state)
    return sorted(found.values(), key=lambda section: section.harm)


def _with_ids(states: Sequence[StateResult]) -> Iterator[list[Change]]:
    """A move between states is listed where it leaves, but its ID is known where it arrives."""
    ids = {
        (change.from_state, change.source): change.attributes
        for state in states
        for change in state.changes
        if change.from_state
    }
    for state in states:
        yield [
            replace(c, attributes=ids.get((state.location, c.source), ())) if c.to_state else c
            for c in state.changes
        ]


def _state_lines(
    state: StateResult,
    changes: list[Change],
    findings: Sequence[Diagnostic],
    pen: Pen,
    senders: Container[str],
) -> Iterator[str]:
    if isinstance(state, Listing):
        yield from (line for name in state.details for line in _detail_lines(state, name, pen))
    yield from diagnostic_lines(findings, pen)
    yield from change_lines(
        changes, state.sizes if isinstance(state, Compared) else {}, pen, senders
    )


def _detail_lines(state: Listing, name: str, pen: Pen) -> Iterator[str]:
    rows = state.details[name]
    if name == "addresses":
        yield from map(pen, rows)
    elif name == "objects":
        for found in rows:
            yield from _object_lines(found, pen)
    elif name == "outputs":
        for found in rows:
            yield pen(found["address"], "bold")
            yield from _json_lines(found["value"], pen)
    elif name == "log":
        yield from log_lines(rows, pen, with_changes=state.lists_changes)
    elif name == "nodes":
        yield from graph_lines(rows, state.details["edges"], pen)
    elif name not in ("inventory", "edges"):  # Only the JSON of `doctor` has the first.
        yield from table_lines(
            [{k: v for k, v in row.items() if k not in _UNSHOWN_COLUMNS} for row in rows], pen
        )


def _object_lines(found: dict[str, Any], pen: Pen) -> Iterator[str]:
    marks = [found["provider"], found["deposed"] and f"deposed {found['deposed']}"]
    marks.append(found["tainted"] and "tainted")
    yield f"{pen(found['address'], 'bold')}  {pen(', '.join(filter(None, marks)), 'dim')}"
    yield from _json_lines(found["attributes"], pen)
    for name, value in found["fields"].items():
        text = msgspec.json.format(encode(value), indent=0).decode()
        yield f"{pen(f'({name})', 'dim')} {pen(text)}"


def _json_lines(value: Any, pen: Pen) -> Iterator[str]:
    return map(pen, msgspec.json.format(encode(value)).decode().split("\n"))
