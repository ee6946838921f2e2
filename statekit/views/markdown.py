"""A report for a merge request: folded by state, and short enough for one GitLab comment."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate

from statekit.errors import plural
from statekit.results import Result
from statekit.views.diagnostics import diagnostic_lines
from statekit.views.style import Pen, as_code, as_entities
from statekit.views.table import markdown_lines
from statekit.views.text import Section, sections
from statekit.views.totals import count, summary_rows, tally
from statekit.views.verdict import short_verdict

# GitLab takes a million characters in a comment. Bytes are counted, with room to spare.
MAX_BYTES = 900_000
MAX_TABLE_ROWS = 200
MAX_ARROWS = 30


def to_markdown(
    result: Result, title: str, closing: Iterable[str], pen: Pen, *, is_plan: bool
) -> str:
    if result.verdict:
        title += f": {short_verdict(result)}"
    parts = [f"### {title}", *map(_inline, closing)]
    if result.diagnostics:
        parts.append(_fenced(diagnostic_lines(result.diagnostics, pen), MAX_BYTES // 10))
    if len(result.states) > 1:
        parts += [tally(result, is_plan=is_plan), _table(summary_rows(result, is_plan=is_plan))]
    parts += _picture(result)
    shown = [each for each in sections(result.states, lambda s: s.findings, pen) if each.lines]
    shown.sort(key=lambda section: section.states[0].status != "failed")
    texts: dict[int, str] = {}
    room = MAX_BYTES - sum(len(part.encode()) + 2 for part in parts)
    # What failed and what can do harm get their room first, so that they are the last to be cut.
    urgency = [(each.states[0].status != "failed", -each.harm) for each in shown]
    for number in sorted(range(len(shown)), key=urgency.__getitem__):
        if room < 4_000:
            break
        share = max(room // (len(shown) - len(texts)), 2_000)
        texts[number] = _section(shown[number], share, pen, is_open=len(shown) == 1)
        room -= len(texts[number].encode()) + 2
    parts += [texts[number] for number in sorted(texts)]
    if cut := sum(len(each.states) for number, each in enumerate(shown) if number not in texts):
        parts.append(f"Cut here: {plural(cut, 'more state')}.")
    return "\n\n".join(parts)


def _section(section: Section, room: int, pen: Pen, *, is_open: bool) -> str:
    state, *others = section.states
    is_done = state.snapshot is not None
    outcome = count(state.changes, is_done=is_done, with_arrivals=True) or state.status
    if state.changes_left:
        outcome += f", and {plural(state.changes_left, 'change')} left for Terraform"
    opening = "<details open>" if is_open or state.status == "failed" else "<details>"
    subject = f"Each of {len(section.states):,} states" if others else as_code(state.location)
    summary = f"{opening}<summary>{subject}: {outcome}</summary>"
    lines = [*section.heading(pen), *(f"  {x}" for x in section.lines)] if others else section.lines
    return f"{summary}\n\n{_fenced(lines, room - len(summary.encode()) - 100)}\n\n</details>"


def _fenced(lines: Iterable[str], room: int) -> str:
    """A text that is too long loses its middle, since a diff ends with what it forgets."""
    kept = list(lines)
    sizes = [len(line.encode()) + 1 for line in kept]
    if sum(sizes) > room:
        head, tail = (bisect([*accumulate(s)], room // 2) for s in (sizes, reversed(sizes)))
        cut = len(kept) - head - tail
        kept[head : head + cut] = [f"Cut here: {plural(cut, 'more line')}."]
    text = "\n".join(kept)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _inline(line: str) -> str:
    words, found, command = line.partition("statekit rollback")
    return as_entities(words) + (as_code(found + command) if found else "")


def _table(rows: list[dict[str, object]]) -> str:
    rows = sorted(rows, key=lambda row: row["status"] in ("ok", "unchanged"))
    rest = f"\n\nAnd {len(rows) - MAX_TABLE_ROWS:,} more." if len(rows) > MAX_TABLE_ROWS else ""
    return "\n".join(markdown_lines(rows, MAX_TABLE_ROWS)) + rest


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
