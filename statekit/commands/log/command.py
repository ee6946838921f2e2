"""From a state's timeline to the entries that were asked for."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

from msgspec import Struct

from statekit.address.pattern import Pattern, parse_pattern
from statekit.backends.urls import scheme_of, without_secrets
from statekit.commands.log.advice import flags_for, hint_for_no_match, way_back
from statekit.commands.log.entries import Entry, entries, masked_again
from statekit.commands.log.filtering import ChangeFilter
from statekit.diff.secrets import SecretFinder, Values
from statekit.diff.sizes import sizes_of_sources
from statekit.errors import Diagnostic, StatekitError, note, some, warning
from statekit.locate.targets import Selection, Target
from statekit.outcomes import for_each_selected
from statekit.results import Change, Listing, Result, StateResult
from statekit.services import Services
from statekit.state.model import State
from statekit.store.stored_state import require_known
from statekit.store.timeline import Timeline
from statekit.workers import Workers

Row = dict[str, Any]
_COUNTED_AS = {"add": "added", "remove": "removed", "move": "moved"}


class LogOptions(Struct, frozen=True):
    pattern: str | None = None
    since: str = ""  # A timestamp.
    limit: int | None = None
    values: Values = Values.HIDDEN


def log(services: Services, selection: Selection, options: LogOptions) -> Result:
    pattern = None if options.pattern is None else _pattern(options.pattern)
    misses: list[str] = []  # Advice from each state in which the pattern never matched.
    work = partial(_log_of, services, selection, options, pattern, misses)
    result = for_each_selected(services, selection, work, "Reading the log")
    if misses and len(misses) == len(result.states):
        raise StatekitError(f"nothing matches {pattern}, in any content that was read", misses[0])
    return result


def _pattern(text: str) -> Pattern:
    if scheme_of(text) or (os.path.exists(text) and not text.startswith("module.")):
        raise StatekitError(
            f"{without_secrets(text)} is a location, and the argument of `log` is an address",
            "Name the state with --state.",
        )
    return parse_pattern(text, bare_keys=True)


def _log_of(
    services: Services,
    selection: Selection,
    options: LogOptions,
    pattern: Pattern | None,
    misses: list[str],
    target: Target,
) -> StateResult:
    backend, timeline = target.backend, Timeline.of(services.store, target.backend)
    backend.reference()  # A location that is broken says so.
    read = _Reading(timeline, services.workers, options, pattern)
    if not read.rows:
        require_known(backend, timeline.history.names)
    rows, newest, findings = read.chosen_rows(), read.newest, list(read.findings())
    if pattern and newest and read.filter is not None:
        if not read.filter.has_matched:
            misses.append(hint_for_no_match(newest, pattern, backend))
        else:
            flags = flags_for(selection, target, services.store)
            findings += _advice(rows, read, pattern, flags)
    if not rows and (newest or not read.rows):
        since = f" since {options.since}" if options.since else ""
        findings.append(note(f"no write{since} touched {pattern or 'the state'}"))
    result = Listing(backend.location, serial=newest.serial if newest else None, findings=findings)
    result.details["log"] = rows
    result.lists_changes = bool(pattern) or options.values is not Values.HIDDEN
    return result


class _Reading:
    """Goes down a timeline until it has the entries that were asked for."""

    def __init__(
        self, timeline: Timeline, workers: Workers, options: LogOptions, pattern: Pattern | None
    ) -> None:
        self.timeline, self.options, self.secrets = timeline, options, SecretFinder()
        self.filter = None if pattern is None else ChangeFilter(pattern)
        self.rows: list[Row] = []
        self.problems: defaultdict[Diagnostic, list[str]] = defaultdict(list)
        self.newest: State | None = None
        self.is_cut, limit = False, options.limit
        with closing(timeline.revisions(workers, limit and limit + 1, options.since)) as contents:
            for entry in entries(timeline, contents, options.values, options.since, self.secrets):
                self._take(entry)
                if limit and len(self.rows if self.filter is None else self.filter) >= limit:
                    self.is_cut = entry.older is not None
                    break

    def _take(self, entry: Entry) -> None:
        if entry.content.problem:
            self.problems[entry.content.problem].append(_name(entry))
        else:
            self.newest = self.newest or entry.content.stored.state
            if self.filter is not None:
                self.filter.take(len(self.rows), entry)
        self.rows.append(_row(entry, entry.changes if self.filter is None else []))

    def chosen_rows(self) -> list[Row]:
        rows = self.rows if self.filter is None else list(_touching(self.rows, self.filter))
        if self.options.values is not Values.PLAIN:
            secrets = self.secrets.with_those_of()
            rows = [row | {"changes": masked_again(row["changes"], secrets)} for row in rows]
        return rows[: self.options.limit]

    def findings(self) -> Iterator[Diagnostic]:
        yield from self.timeline.notes
        for cause, names in self.problems.items():
            yield warning(f"{some(names)}: {cause.message}", cause.hint)
        if self.options.since and any(row["time"] is None for row in self.rows):
            text = "the backend gives no times, so --since leaves in the versions that have none"
            yield warning(text, "--limit shows only the newest.")
        if self.is_cut:
            yield note("--limit ended the log here")


def _name(entry: Entry) -> str:
    content = entry.content
    if content.version:
        return f"version {content.version}"
    return f"snapshot {content.snapshot}" if content.snapshot else "the state"


def _row(entry: Entry, changes: list[Change]) -> Row:
    content, record = entry.content, entry.run and entry.run.record
    return {
        "serial": content.serial,
        "time": content.time,
        "time_is_first_seen": content.is_time_late or None,
        "terraform_version": None if content.problem else content.stored.state.terraform_version,
        "version": content.version,
        "snapshot": content.snapshot,
        "run": record and record.run,
        "command": record and record.command,
        "who": record and record.who,
        "previous_serial": entry.older and entry.older.serial,
        "other_lineage": entry.has_other_lineage or None,
        "gap": entry.has_gap or None,
        "problem": content.problem and content.problem.message,
        "sizes": sizes_of_sources(entry.older, entry.changes) if entry.older else {},
        **_changes(changes),
    }


def _changes(changes: list[Change]) -> Row:
    counts = Counter(_COUNTED_AS.get(change.action, "updated") for change in changes)
    return {
        "counts": {n: counts[n] for n in (*_COUNTED_AS.values(), "updated")},
        "changes": changes,
    }


def _touching(rows: list[Row], chosen: ChangeFilter) -> Iterator[Row]:
    for number, row in enumerate(rows):
        if changes := chosen.changes_in(number):
            yield row | _changes(changes)


def _advice(
    rows: list[Row], read: _Reading, pattern: Pattern, flags: list[str]
) -> list[Diagnostic]:
    """For a removal that is the newest entry, or that only a new creation has followed."""
    assert read.filter is not None
    was_created_again = len(rows) > 1 and not rows[0]["run"] and _only_adds(rows[0])
    removal = rows[was_created_again] if rows else None
    if removal is None or not (gone := _what_is_gone(removal, pattern, read.filter)):
        return []
    return list(way_back(removal, read.rows, gone, flags, is_replaced=was_created_again))


def _only_adds(row: Row) -> bool:
    return all(change.action == "add" for change in row["changes"])


def _what_is_gone(row: Row, pattern: Pattern, chosen: ChangeFilter) -> list[str]:
    """An object may have left the pattern before it was removed."""
    removed = [change.address for change in row["changes"] if change.action == "remove"]
    return [str(pattern)] if removed and chosen.named.issuperset(removed) else removed
