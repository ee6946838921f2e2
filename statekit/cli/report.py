"""A result on the terminal: states on standard output, warnings and errors on standard error."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TextIO

from statekit.errors import Diagnostic, plural
from statekit.results import Result, StateResult
from statekit.views.diagnostics import diagnostic_lines
from statekit.views.style import Pen
from statekit.views.table import table_lines
from statekit.views.totals import summary_rows, tally


def write(lines: Iterable[str], stream: TextIO) -> None:
    stream.write("".join(f"{line}\n" for line in lines))
    stream.flush()


class Report:
    """It remembers what it has said, so that the result does not repeat the preview."""

    def __init__(self, *, is_verbose: bool) -> None:
        self.is_verbose = is_verbose
        self.findings_are_results = False  # Then warnings and errors go to standard output too.
        self.shows_only_hits = False  # Then the text leaves out the states that have none.
        self.has_previewed = False
        self._said: set[tuple[str | None, Diagnostic]] = set()

    def pen(self, stream: TextIO) -> Pen:
        return Pen.for_stream(stream, is_verbose=self.is_verbose)

    def _unsaid(self, place: str | None, found: Iterable[Diagnostic]) -> list[Diagnostic]:
        new = [each for each in dict.fromkeys(found) if (place, each) not in self._said]
        self._said.update((place, each) for each in new)
        return new

    def warn(self, found: Iterable[Diagnostic], place: str | None = None) -> None:
        if new := self._unsaid(place, found):
            write(diagnostic_lines(new, self.pen(sys.stderr), place), sys.stderr)

    def warn_of_shared_errors(self, result: Result) -> None:
        """An error of the program in code that several states share is said once."""
        shared = defaultdict[Diagnostic, list[tuple[str, Diagnostic]]](list)
        for state in result.states:
            for found in state.findings:
                if " line " in (found.hint or "") and (state.location, found) not in self._said:
                    shared[replace(found, where=None)].append((state.location, found))
        for found, places in (pair for pair in shared.items() if len(pair[1]) > 1):
            self._said.update(places)
            names = tuple(location for location, _ in places)
            self.warn([replace(found, addresses=names)], plural(len(names), "state"))

    def show_states(self, result: Result, stream: TextIO) -> None:
        from statekit.views.text import sections

        def findings_of(state: StateResult) -> list[Diagnostic]:
            here = (f for f in state.findings if f.severity == "info" or self.findings_are_results)
            return self._unsaid(state.location, here)

        self.warn_of_shared_errors(result)
        pen, states = self.pen(stream), result.states
        if self.has_previewed:
            states = [StateResult(s.location, s.status, findings=s.findings) for s in states]
        is_alone = len(states) == 1 and not (self.has_previewed or self.shows_only_hits)
        for section in sections(states, findings_of, pen.indented(2)):
            if section.lines or (is_alone and states[0].status != "failed"):
                write([*section.heading(pen), *(f"  {line}" for line in section.lines)], stream)
            for state in section.states:
                self.warn(state.findings, state.location)
        self.warn(result.diagnostics)

    def show(self, result: Result, closing: Sequence[str], *, is_plan: bool) -> None:
        self.show_states(result, sys.stdout)
        pen = self.pen(sys.stdout)
        is_fleet = len(result.states) > 1 and not self.shows_only_hits
        if is_fleet and not self.findings_are_results:
            write(["", *table_lines(summary_rows(result, is_plan=is_plan), pen)], sys.stdout)
        closing = [tally(result, is_plan=is_plan), *closing] if is_fleet else closing
        self.close(closing, sys.stdout)

    def close(self, lines: Sequence[str], stream: TextIO) -> None:
        """A line that ends in a command is never broken, so that it can be pasted."""
        pen = self.pen(stream)
        parts = (
            [pen(line)]
            if line.startswith(("To undo:", "To restore:")) or "statekit rollback" in line
            else pen.wrap(line)
            for line in lines
        )
        if lines:
            write(["", *(part for wrapped in parts for part in wrapped)], stream)
