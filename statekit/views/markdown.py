"""A report for a merge request: folded by state, and short enough for one GitLab comment."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from statekit.errors import plural
from statekit.results import Result, StateResult
from statekit.views.changes import count
from statekit.views.style import Pen, as_entities, cell_text
from statekit.views.text import diagnostic_lines, state_lines, summary_rows, tally

# GitLab takes a million characters in a comment. Bytes are counted, with room to spare.
MAX_BYTES = 900_000
MAX_TABLE_ROWS = 200
MAX_ARROWS = 30
_PLAIN = Pen()


def to_markdown(result: Result, title: str, closing: Iterable[str]) -> str:
    parts = [f"### {title}", *map(_inline, closing)]
    if result.diagnostics:
        parts.append(_fenced(diagnostic_lines(result.diagnostics, _PLAIN), MAX_BYTES // 10))
    if len(result.states) > 1:
        parts += [tally(result), _table(result)]
    parts += _picture(result)
    sections = [(s, state_lines(s, s.findings, _PLAIN)) for s in result.states]
    # What failed comes first, so that it is never what gets cut.
    sections = sorted((s for s in sections if s[1]), key=lambda s: s[0].status != "failed")
    room = MAX_BYTES - sum(len(part.encode()) + 2 for part in parts)
    for number, (state, lines) in enumerate(sections):
        if room < 4_000:
            parts.append(f"Cut here: {plural(len(sections) - number, 'more state')}.")
            break
        share = max(room // (len(sections) - number), 2_000)
        parts.append(_section(state, lines, share, is_open=len(sections) == 1))
        room -= len(parts[-1].encode()) + 2
    return "\n\n".join(parts)


def _section(state: StateResult, lines: list[str], room: int, *, is_open: bool) -> str:
    outcome = count(state.changes, is_done=state.snapshot is not None) or state.status
    opening = "<details open>" if is_open or state.status == "failed" else "<details>"
    summary = f"{opening}<summary>{_code(state.location)}: {outcome}</summary>"
    body = _fenced((line.removeprefix("  ") for line in lines), room - len(summary.encode()) - 100)
    return f"{summary}\n\n{body}\n\n</details>"


def _fenced(lines: Iterable[str], room: int) -> str:
    everything, kept = list(lines), list[str]()
    for line in everything:
        room -= len(line.encode()) + 1
        if room < 0:
            kept.append(f"Cut here: {plural(len(everything) - len(kept), 'more line')}.")
            break
        kept.append(line)
    text = "\n".join(kept)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _code(text: str) -> str:
    return f"<code>{as_entities(text)}</code>"


def _inline(line: str) -> str:
    words, found, command = line.partition("statekit rollback")
    return as_entities(words) + (_code(found + command) if found else "")


def _table(result: Result) -> str:
    rows = sorted(summary_rows(result), key=lambda row: row["status"] in ("ok", "unchanged"))
    names = [name for name in rows[0] if any(row[name] is not None for row in rows)]
    lines = [[name.replace("_", " ") for name in names], ["---"] * len(names)]
    for row in rows[:MAX_TABLE_ROWS]:
        lines.append([(_code if n == "state" else as_entities)(cell_text(row[n])) for n in names])
    rest = f"\n\nAnd {len(rows) - MAX_TABLE_ROWS:,} more." if len(rows) > MAX_TABLE_ROWS else ""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines) + rest


def _picture(result: Result) -> Iterator[str]:
    moves = Counter(
        (s.location, c.to_state) for s in result.states for c in s.changes if c.to_state
    )
    arrows = moves.most_common(MAX_ARROWS)
    names = dict.fromkeys(name for pair, _ in arrows for name in pair)
    nodes = {name: f"s{number}" for number, name in enumerate(names)}
    lines = [f'  {node}["{as_entities(name, "#{};")}"]' for name, node in nodes.items()]
    lines += [f'  {nodes[a]} -->|"{plural(n, "instance")}"| {nodes[b]}' for (a, b), n in arrows]
    if lines:
        yield "\n".join(["```mermaid", "flowchart LR", *lines, "```"])
