"""`history` and `snapshots`: reading and trimming the store."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from statekit.backends.base import Backend
from statekit.errors import Diagnostic, StatekitError, located, note, plural, some, warning
from statekit.locate.targets import Selection, Target
from statekit.results import Listing, Result, StateResult
from statekit.runs.live import missing
from statekit.runs.outcomes import for_each
from statekit.runs.session import Session
from statekit.store.effects import is_undone
from statekit.store.events import (
    ENTRY_KINDS,
    NO_HISTORY,
    Event,
    read_events,
    refuse_unfinished,
    require_snapshot,
)
from statekit.store.history import StateHistory
from statekit.store.records import InEffect, RecordName
from statekit.store.retention import Policy, Pruner
from statekit.store.store import DamagedSnapshotError


def require_known(backend: Backend, names: Sequence[RecordName]) -> None:
    """A location with neither a state nor a record is a mistake, and no empty history."""
    backend.reference()  # A location that is broken says so.
    if not names and not backend.exists():
        raise missing(backend, "The store has no record of it either.")


def history(session: Session, selection: Selection, limit: int | None = None) -> Result:
    def work(target: Target) -> StateResult:
        names = session.store.record_names(target.backend.identity)
        require_known(target.backend, names)
        entries = [name.transaction for name in names if name.kind in ENTRY_KINDS]
        shown = set(entries[-limit:] if limit else entries)
        # Only a later record can undo a run, so those that are shown tell all that is needed.
        recent = StateHistory(session.store, [name for name in names if name.transaction in shown])
        rows = [_run_row(event, recent.latest.in_effect) for event in reversed(recent.events())]
        result = Listing(target.backend.location, details={"runs": rows})
        if not rows:
            text = f"the store {session.store.location} has no run for it"
            result.findings.append(note(text, NO_HISTORY))
        elif len(shown) < len(entries):
            text = f"these are the newest {len(shown):,} of {len(entries):,}"
            result.findings.append(note(text, "A higher --limit shows more."))
        return result

    return for_each(session, session.targets(selection), work, "Reading")


def _run_row(event: Event, in_effect: InEffect) -> dict[str, Any]:
    is_edit = event.outcome == "written" and not event.write.restored
    return {
        "run": event.entry.run,
        "time": event.entry.time,
        "command": event.entry.command,
        "outcome": "undone" if is_edit and is_undone(event, in_effect) else event.outcome,
        "serial": event.result.serial,
        "changes": len(event.write.changes) or None,
        "snapshot": event.name.snapshot_id if event.has_snapshot else None,
        "who": event.entry.who,
        "playbooks": [playbook.name for playbook in event.write.playbooks] or None,
        "tags": event.entry.tags or None,
    }


def _record_names(session: Session, selection: Selection) -> list[RecordName]:
    """Of the named states, or of the whole store."""
    if not selection.is_given:
        return session.store.record_names()
    names = []
    for target in session.targets(selection):
        found = session.store.record_names(target.backend.identity)
        with located(target.backend.location):
            target.backend.reference()
            if not target.is_discovered:
                require_known(target.backend, found)
        names += found
    return names


def _snapshots(session: Session, selection: Selection) -> list[Event]:
    names = _record_names(session, selection)
    events = read_events(session.store, names, lambda name: name.kind != "mark")
    return [event for event in events if event.has_snapshot]


def _by_state(events: Iterable[Event]) -> list[Listing]:
    rows: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    locations: dict[str, str] = {}
    for event in sorted(events, key=lambda event: -event.name.stamp):
        locations.setdefault(event.name.state, event.write.state.location)
        rows[event.name.state].append(
            {
                "id": event.name.snapshot_id,
                "time": event.entry.time,
                "serial": event.write.before.serial,
                "size": event.write.before.size,
                "run": event.entry.run,
                "command": event.entry.command,
                "tags": event.entry.tags or None,
                "sha256": event.write.before.sha256,
            }
        )
    listings = [
        Listing(locations[key], details={"snapshots": found}) for key, found in rows.items()
    ]
    return sorted(listings, key=lambda listing: listing.location)


def list_snapshots(session: Session, selection: Selection) -> Result:
    events = _snapshots(session, selection)
    notes = [] if events else [note(f"the store {session.store.location} has no such snapshots")]
    return Result([*_by_state(events)], diagnostics=notes)


def verify_snapshots(session: Session, selection: Selection) -> Result:
    def check(digest: str) -> Diagnostic | None:
        try:
            session.store.check_blob(digest)
        except DamagedSnapshotError as error:
            hint = "Remove it with `statekit snapshots delete`."
            return Diagnostic(error.diagnostics[0].message, hint)
        except StatekitError as error:
            cause = error.diagnostics[0]
            problem = f"statekit could not read the snapshot, which may be sound: {cause.message}"
            return Diagnostic(problem, cause.hint)
        return None

    events = _snapshots(session, selection)
    digests = sorted({event.write.before.sha256 or "" for event in events})
    faults = dict(zip(digests, session.workers.map(check, digests, "Verifying"), strict=True))
    states: list[StateResult] = []
    for listing in _by_state(events):
        rows = listing.details["snapshots"]
        found = [
            Diagnostic(fault.message, fault.hint, row["id"])
            for row in rows
            if (fault := faults[row["sha256"]])
        ]
        sound = note(f"{len(rows) - len(found)} of {plural(len(rows), 'snapshot')} sound")
        states.append(
            StateResult(listing.location, "failed" if found else "ok", findings=[*found, sound])
        )
    notes = [] if events else [note(f"the store {session.store.location} has no such snapshots")]
    return Result(states, diagnostics=notes, exit_code=int(any(faults.values())))


def prune(session: Session, selection: Selection, policy: Policy) -> Result:
    named = set(_record_names(session, selection)) if selection.is_given else None
    pruner = Pruner(session.store, session.workers)
    events = [event for event in pruner.events if named is None or event.name in named]
    if unused := set(policy.keep_tags) - {tag for event in events for tag in event.entry.tags}:
        text = f"no snapshot has the tag {some(sorted(unused))}, so that rule keeps nothing"
        session.notes.append(warning(text, "Check its spelling."))
    return _delete(session, pruner, pruner.expired(policy, events))


def delete(session: Session, identifiers: Sequence[str]) -> Result:
    pruner = Pruner(session.store, session.workers)
    events = [require_snapshot(session.store, pruner.names, prefix) for prefix in identifiers]
    refuse_unfinished(event.name for event in events if event.outcome == "unfinished")
    return _delete(session, pruner, events)


def _delete(session: Session, pruner: Pruner, events: list[Event]) -> Result:
    states: list[StateResult] = [*_by_state(events)]
    if events and not session.dry_run:
        session.ask(states)
        pruner.delete(events)
    verb = "would delete" if session.dry_run else "deleted"
    done = note(f"{verb} {plural(len(events), 'snapshot')}")
    return Result(states, diagnostics=[*session.notes, done])
