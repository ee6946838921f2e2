"""A result as lines for a terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import msgspec

from statekit.errors import Diagnostic, plural
from statekit.results import Listing, Result, StateResult
from statekit.state.text import encode
from statekit.views.changes import change_lines, count
from statekit.views.graph import graph_lines
from statekit.views.log import log_lines
from statekit.views.style import Pen

MAX_DIAGNOSTICS = 50  # For one state. The JSON output has them all.
_COLOURS = {"error": "red", "warning": "yellow", "info": "dim"}
_UNSHOWN_COLUMNS = ("sha256",)


def diagnostic_lines(
    found: Sequence[Diagnostic], pen: Pen, place: str | None = None
) -> Iterator[str]:
    """Advice that several share is given once, after them."""
    for hint, group in groupby(found[:MAX_DIAGNOSTICS], key=lambda each: each.hint):
        for each in group:
            label = "note" if each.severity == "info" else each.severity
            where = "".join(f"{part}: " for part in dict.fromkeys((place, each.where)) if part)
            code = f" [{each.code}]" if each.code else ""
            yield f"{pen(label + code + ':', _COLOURS[each.severity])} {pen(where + each.message)}"
        yield from (f"  {pen(line)}" for line in (hint or "").splitlines())
    if len(found) > MAX_DIAGNOSTICS:
        yield f"... and {len(found) - MAX_DIAGNOSTICS:,} more; --json lists them all."


def state_lines(state: StateResult, findings: Sequence[Diagnostic], pen: Pen) -> list[str]:
    """Beneath the state's heading."""
    lines = []
    if isinstance(state, Listing):
        lines += [f"  {line}" for name in state.details for line in _detail_lines(state, name, pen)]
    lines += change_lines(state.changes, pen)
    return lines + [f"  {line}" for line in diagnostic_lines(findings, pen)]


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
    elif name not in ("inventory", "edges"):  # The inventory is part of the summary table.
        yield from pen.table(
            [{k: v for k, v in row.items() if k not in _UNSHOWN_COLUMNS} for row in rows]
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


def summary_rows(result: Result) -> list[dict[str, object]]:
    return [
        {
            "state": state.location,
            "status": state.status,
            "changes": len(state.changes) or None,
            "serial": state.serial,
            "snapshot": state.snapshot,
            **_inventory(state),
        }
        for state in result.states
    ]


def _inventory(state: StateResult) -> dict[str, object]:
    found = state.details.get("inventory", {}) if isinstance(state, Listing) else {}
    names = ("format", "terraform_version", "instances", "size", "providers")
    return {name: found.get(name) for name in names}


def tally(result: Result) -> str:
    statuses = Counter(state.status for state in result.states)
    parts = ", ".join(f"{number:,} {status}" for status, number in statuses.items())
    return f"{plural(len(result.states), 'state')}: {parts}."


def closing(result: Result, verb: str, *, is_done: bool) -> str | None:
    """`verb` is Plan, Applied and the like."""
    changed = [state for state in result.states if state.status == "changed"]
    if not changed:
        return None if result.exit_code else "No changes."
    counted = count((change for state in changed for change in state.changes), is_done=is_done)
    whole = f"{plural(len(changed), 'state')} {'written' if is_done else 'to write'}"
    return f"{verb}: {counted or whole}."
