"""A state's log as lines: a heading for each write, and what is known of it beneath."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from statekit.views.changes import change_lines, count
from statekit.views.style import Pen

_INDENT = "    "


def log_lines(rows: list[dict[str, Any]], pen: Pen, *, with_changes: bool) -> Iterator[str]:
    width = max((len(_serial(row)) for row in rows), default=0)
    uses = Counter(row["serial"] for row in rows)
    for row in rows:
        time = f"by {row['time']}" if row["time_is_first_seen"] else row["time"]
        writer = row["terraform_version"] and f"v{row['terraform_version'].removeprefix('v')}"
        counts = count(row["changes"], is_done=True, with_arrivals=True) or "no changes"
        outcome = pen(row["problem"], "red") if row["problem"] else counts
        parts = [pen(_serial(row).ljust(width), "bold"), *(pen(p) for p in (time, writer) if p)]
        yield "  ".join([*parts, outcome])
        yield from (_INDENT + pen(line, "dim") for line in _remarks(row, uses[row["serial"]] > 1))
        if with_changes:
            yield from (f"  {line}" for line in change_lines(row["changes"], pen))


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
