"""Rows as a table that fits the terminal. No cell is ever cut."""

from collections.abc import Mapping, Sequence

from statekit.views.style import Pen, printable

Row = Mapping[str, object]

# The least useful first. Each leaves the table while that is too wide, for a line under its row.
_FOLDED = (
    *("providers", "description", "tags", "playbooks", "who", "vars", "current", "archived"),
    *("key", "encrypted", "snapshot", "terraform_version", "format", "changes", "serial", "run"),
    "instances",
)
_TITLES = {"terraform_version": "terraform"}


def table_lines(rows: Sequence[Row], pen: Pen) -> list[str]:
    if not rows:
        return []
    columns = {
        name: [_title(name).upper(), *(printable(cell_text(row[name])) for row in rows)]
        for name in filled_columns(rows)
    }
    widths = {name: max(map(len, cells)) for name, cells in columns.items()}
    dropped = ["size", "time"] if "run" in columns else ["size"]  # A run's ID holds its time.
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


def filled_columns(rows: Sequence[Row]) -> list[str]:
    return [name for name in rows[0] if any(row[name] is not None for row in rows)]


def _title(name: str) -> str:
    return _TITLES.get(name, name.replace("_", " "))


def cell_text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else "yes" if value is True else str(value)
