"""Rows as a table that fits the terminal, as Markdown or as CSV. No cell is ever cut."""

import csv
import re
from collections.abc import Mapping, Sequence
from io import StringIO

from statekit.views.style import Pen, as_code, as_entities, printable

Row = Mapping[str, object]

# The least useful first. Each leaves the table while that is too wide, for a line under its row.
_FOLDED = (
    *("providers", "description", "tags", "playbooks", "who", "vars", "current", "archived"),
    *("key", "encrypted", "snapshot", "terraform_version", "format", "changes", "serial", "run"),
    *("instances", "last_write", "objects"),
)
_TITLES = {"terraform_version": "terraform"}


def table_lines(rows: Sequence[Row], pen: Pen, *, needs_sizes: bool = False) -> list[str]:
    if not rows:
        return []
    columns = {
        name: [_title(name).upper(), *(printable(cell_text(row[name])) for row in rows)]
        for name in filled_columns(rows)
    }
    widths = {name: max(map(len, cells)) for name, cells in columns.items()}
    dropped = [] if needs_sizes else ["size"]
    if "run" in columns:  # A run's ID holds its time.
        dropped.append("time")
    for name in () if pen.is_verbose or pen.width is None else (*dropped, *_FOLDED):
        if sum(widths.values()) + 2 * (len(widths) - 1) > (pen.width or 0):
            widths.pop(name, None)
    folded = [name for name in columns if name not in widths and name not in dropped]

    def line(number: int) -> str:
        return "  ".join(columns[name][number].ljust(w) for name, w in widths.items()).rstrip()

    lines = [pen(line(0), "dim")]
    for number in range(1, len(rows) + 1):
        rest = "; ".join(f"{_title(n)}: {columns[n][number]}" for n in folded if columns[n][number])
        under = pen.wrap(rest, "    ", after=4) if rest else []
        lines += [line(number), *(pen(f"    {text.lstrip()}", "dim") for text in under)]
    return lines


def markdown_lines(rows: Sequence[Row], most: int | None = None) -> list[str]:
    """The rows beyond `most` still decide which columns there are."""
    names = filled_columns(rows) if rows else []
    lines = [[name.replace("_", " ") for name in names], ["---"] * len(names)]
    lines += [[_markdown_cell(name, cell_text(row[name])) for name in names] for row in rows[:most]]
    return [f"| {' | '.join(cells)} |" for cells in lines if cells]


def _markdown_cell(column: str, text: str) -> str:
    return as_code(text) if column == "state" else as_entities(text)


def csv_lines(rows: Sequence[Row]) -> list[str]:
    """A spreadsheet runs a cell that begins like a formula, unless a quote comes first. Some split
    a line at semicolons, so every cell is quoted."""
    stream = StringIO()
    writer = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in [list(rows[0]), *(each.values() for each in rows)] if rows else ():
        cells = (printable(cell_text(value)) for value in row)
        writer.writerow(re.sub(r"(^|;)(?=\s*[=+@-])", r"\1'", cell) for cell in cells)
    return stream.getvalue().splitlines()


def filled_columns(rows: Sequence[Row]) -> list[str]:
    return [name for name in rows[0] if any(row[name] is not None for row in rows)]


def _title(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " "))


def cell_text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else "yes" if value is True else str(value)
