"""From a state's timeline to the entries that were asked for."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from statekit.address.pattern import Pattern, parse_pattern
from statekit.backends.urls import scheme_of, without_secrets
from statekit.commands.history import require_known
from statekit.commands.log.entries import Entry, entries
from statekit.commands.log.following import Follower
from statekit.commands.log.timeline import Timeline
from statekit.diff.secrets import Values
from statekit.edit.selection import nearest
from statekit.errors import Diagnostic, StatekitError, note, some, warning
from statekit.locate.targets import Selection, Target
from statekit.results import Change, Listing, Result, StateResult
from statekit.state.model import State
from statekit.store.history import StateHistory
from statekit.transaction.context import Services
from statekit.transaction.outcomes import for_each_selected

Row = dict[str, Any]
_COUNTED_AS = {"add": "added", "remove": "removed", "move": "moved"}


@dataclass(frozen=True)
class LogOptions:
    pattern: str | None = None
    since: str = ""  # A timestamp.
    limit: int | None = None
    values: Values = Values.HIDDEN


def log(services: Services, selection: Selection, options: LogOptions) -> Result:
    pattern = None if options.pattern is None else _pattern(options.pattern)
    misses: list[str] = []  # Advice from each state in which the pattern never matched.
    work = partial(_log_of, services, options, pattern, misses)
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
    options: LogOptions,
    pattern: Pattern | None,
    misses: list[str],
    target: Target,
) -> StateResult:
    backend, limit = target.backend, options.limit
    history = StateHistory.of(services.store, backend.identity)
    backend.reference()  # A location that is broken says so.
    timeline = Timeline(backend, history, services.workers)
    follower = None if pattern is None else Follower(pattern)
    rows: list[Row] = []
    problems: defaultdict[Diagnostic, list[str]] = defaultdict(list)
    newest: State | None = None
    is_cut = False
    with closing(timeline.contents(limit and limit + 1, options.since)) as contents:
        for entry in entries(timeline, contents, options.values, options.since):
            content = entry.content
            if content.problem:
                problems[content.problem].append(_name(entry))
            else:
                newest = newest or content.stored.state
            if follower is not None and not content.problem:
                follower.take(len(rows), entry)
            rows.append(_row(entry, entry.changes if follower is None else []))
            if is_cut := len(rows if follower is None else follower) >= (limit or len(rows) + 1):
                break
    if not rows:
        require_known(backend, history.names)
    result = Listing(
        backend.location, serial=newest.serial if newest else None, findings=timeline.notes
    )
    result.findings += [
        warning(f"{some(names)}: {cause.message}", cause.hint) for cause, names in problems.items()
    ]
    if options.since and any(row["time"] is None for row in rows):
        text = "the backend gives no times, so --since leaves in the versions whose time is unknown"
        result.findings.append(warning(text, "--limit shows only the newest."))
    if follower is not None and pattern:
        if newest and not follower.has_matched:
            misses.append(nearest(newest, pattern))
        rows = list(_touching(rows, follower))[:limit]
        result.findings += _way_back(rows, pattern, newest)
    if is_cut:
        result.findings.append(note("--limit ended the log here"))
    elif not rows:
        result.findings.append(
            note(f"no write {f'touched {pattern}' if pattern else 'is that recent'}")
        )
    result.details["log"] = rows
    result.lists_changes = bool(pattern) or options.values is not Values.HIDDEN
    return result


def _name(entry: Entry) -> str:
    content = entry.content
    if content.version:
        return f"version {content.version}"
    return f"snapshot {content.snapshot}" if content.snapshot else "one content"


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
        "gap": entry.has_gap or None,
        "problem": content.problem and content.problem.message,
        **_changes(changes),
    }


def _changes(changes: list[Change]) -> Row:
    counts = Counter(_COUNTED_AS.get(change.action, "updated") for change in changes)
    return {
        "counts": {n: counts[n] for n in (*_COUNTED_AS.values(), "updated")},
        "changes": changes,
    }


def _touching(rows: list[Row], follower: Follower) -> Iterator[Row]:
    for number, row in enumerate(rows):
        if changes := follower.changes_in(number):
            yield row | _changes(changes)


def _way_back(rows: list[Row], pattern: Pattern, newest: State | None) -> Iterator[Diagnostic]:
    """For an object that is gone, the last content that held it."""
    if rows and newest and not newest.select(pattern) and rows[0]["counts"]["removed"]:
        source = f"@{rows[0]['previous_serial']}"
        command = shlex.join(["statekit", "restore", str(pattern), "--from", source])
        yield note(
            f"{source} is the last content that has {pattern}", f"To bring it back: {command}"
        )
