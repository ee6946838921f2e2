"""`snapshots`: listing, checking and deleting what the store holds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from statekit.commands.history import require_known
from statekit.errors import Diagnostic, StatekitError, located, note, plural, some, warning
from statekit.locate.targets import Selection
from statekit.results import Listing, Result, StateResult
from statekit.store.events import (
    Event,
    read_events,
    refuse_unfinished,
    require_snapshot,
)
from statekit.store.records import RecordName
from statekit.store.retention import Policy, Pruner
from statekit.store.store import DamagedSnapshotError
from statekit.transaction.context import Session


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
