"""A state's log as lines: a heading for each write, and what is known of it beneath."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from statekit.views.changes import change_lines
from statekit.views.style import Pen
from statekit.views.totals import count

_INDENT = "    "


def log_lines(rows: list[dict[str, Any]], pen: Pen, *, with_changes: bool) -> Iterator[str]:
    width = max((len(_serial(row)) for row in rows), default=0)
    uses = Counter(row["serial"] for row in rows)
    for row in rows:
        time = f"before {row['time']}" if row["time_is_first_seen"] else row["time"]
        writer = row["terraform_version"] and f"v{row['terraform_version'].removeprefix('v')}"
        counts = count(row["changes"], is_done=True, with_arrivals=True) or "no changes"
        serial, rest = _serial(row).ljust(width), "".join(f"  {p}" for p in (time, writer) if p)
        outcome = pen.wrap(row["problem"] or counts, _INDENT, after=len(serial + rest) + 2)
        first, *more = (pen(line, "red" if row["problem"] else None) for line in outcome)
        yield from (f"{pen(serial, 'bold')}{pen(rest)}  {first}", *more)
        inner = pen.indented(len(_INDENT))
        for remark in _remarks(row, uses[row["serial"]] > 1):
            yield from (_INDENT + pen(line, "dim") for line in inner.wrap(remark))
        if with_changes:
            yield from (
                _INDENT + line for line in change_lines(row["changes"], row["sizes"], inner)
            )


def _serial(row: dict[str, Any]) -> str:
    return "@?" if row["serial"] is None else f"@{row['serial']}"


def _remarks(row: dict[str, Any], shares_its_serial: bool) -> Iterator[str]:
    serial, previous = row["serial"], row["previous_serial"]
    if row["run"]:
        yield f"statekit {row['command']}, run {row['run']}, by {row['who']}"
    if (row["problem"] or shares_its_serial) and row["version"]:
        yield f"This is ?version={row['version']}"
    elif shares_its_serial and row["snapshot"]:
        yield f"This is snapshot:{row['snapshot']}"
    if row["other_lineage"]:
        yield "The lineage changed: a different state was put in this one's place."
    elif previous is not None and serial < previous:
        yield f"The serial went back from {previous}: an older content was put in its place."
    if row["gap"] and previous is None:
        yield "Nothing earlier is kept, so earlier writes may have made these changes."
    elif row["gap"]:
        yield f"Versions are missing: any write after @{previous} may have made these changes."
