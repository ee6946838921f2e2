"""`snapshots`: listing, checking and deleting what the store holds."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import Any

from statekit.errors import Diagnostic, StatekitError, located, note, plural, some, warning
from statekit.locate.targets import Selection
from statekit.results import Listing, Result, StateResult
from statekit.services import Notes, Services
from statekit.state.encryption import is_envelope
from statekit.store.events import (
    Event,
    refuse_unfinished,
    require_snapshot,
)
from statekit.store.history import StateHistory
from statekit.store.records import RecordName, RunOutcome
from statekit.store.retention import Policy, Pruner
from statekit.store.store import DamagedSnapshotError, Store
from statekit.store.stored_state import require_known
from statekit.store.timeline import StoredTimeline


def _record_names(services: Services, selection: Selection, notes: Notes) -> list[RecordName]:
    """Of the named states, or of the whole store."""
    if not selection.is_given:
        return services.store.record_names()
    names = []
    for target in services.targets(selection, notes):
        found = services.store.record_names(target.backend.identity)
        with located(target.backend.location):
            target.backend.reference()
            if not target.is_discovered:
                require_known(target.backend, found)
        names += found
    return names


def _snapshots(services: Services, selection: Selection) -> list[Event]:
    by_state: defaultdict[str, list[RecordName]] = defaultdict(list)
    for name in _record_names(services, selection, []):
        by_state[name.state].append(name)
    timelines = [StoredTimeline(StateHistory(services.store, own)) for own in by_state.values()]
    found = services.workers.map(StoredTimeline.snapshots, timelines, "Reading")
    return [event for events in found for event in events]


def _by_state(events: Iterable[Event], encrypted: Container[Event] = ()) -> list[Listing]:
    rows: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    locations: dict[str, str] = {}
    for event in sorted(events, key=lambda event: -event.name.stamp):
        locations.setdefault(event.name.state, event.write.state.location)
        rows[event.name.state].append(
            {
                "id": event.name.snapshot_id,
                "time": event.record.time,
                "serial": event.write.before.serial,
                "size": event.write.before.size,
                "encrypted": event in encrypted or event.write.before.encrypted or None,
                "run": event.record.run,
                "command": event.record.command,
                "tags": event.record.tags or None,
                "sha256": event.write.before.sha256,
            }
        )
    listings = [
        Listing(locations[key], details={"snapshots": found}) for key, found in rows.items()
    ]
    return sorted(listings, key=lambda listing: listing.location)


def list_snapshots(services: Services, selection: Selection) -> Result:
    events = _snapshots(services, selection)
    notes = [] if events else [note(f"the store {services.store.location} has no such snapshots")]
    unknown = [event for event in events if event.write.before.encrypted is None]
    verdicts = services.workers.map(partial(_is_encrypted, services.store), unknown, "Reading")
    return Result([*_by_state(events, set(compress(unknown, verdicts)))], diagnostics=notes)


def _is_encrypted(store: Store, event: Event) -> bool:
    """For a record that does not say."""
    with suppress(StatekitError):
        return is_envelope(store.read_blob(event.write.before.sha256 or ""))
    return False


def verify_snapshots(services: Services, selection: Selection) -> Result:
    def check(digest: str) -> Diagnostic | None:
        try:
            services.store.check_blob(digest)
        except DamagedSnapshotError as error:
            hint = "Remove it with `statekit snapshots delete`."
            return Diagnostic(error.diagnostics[0].message, hint)
        except StatekitError as error:
            cause = error.diagnostics[0]
            problem = f"statekit could not read the snapshot, which may be sound: {cause.message}"
            return Diagnostic(problem, cause.hint)
        return None

    events = _snapshots(services, selection)
    digests = sorted({event.write.before.sha256 or "" for event in events})
    faults = dict(zip(digests, services.workers.map(check, digests, "Verifying"), strict=True))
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
    notes = [] if events else [note(f"the store {services.store.location} has no such snapshots")]
    return Result(states, diagnostics=notes, exit_code=int(any(faults.values())))


def prune(services: Services, selection: Selection, policy: Policy, *, dry_run: bool) -> Result:
    notes: Notes = []
    named = set(_record_names(services, selection, notes)) if selection.is_given else None
    pruner = Pruner(services.store, services.workers)
    events = [event for event in pruner.events if named is None or event.name in named]
    if unused := set(policy.keep_tags) - {tag for event in events for tag in event.record.tags}:
        text = f"no snapshot has the tag {some(sorted(unused))}, so that rule keeps nothing"
        notes.append(warning(text, "Check its spelling."))
    return _delete(services, pruner, pruner.expired(policy, events), notes, dry_run=dry_run)


def delete(services: Services, identifiers: Sequence[str]) -> Result:
    pruner = Pruner(services.store, services.workers)
    events = [require_snapshot(services.store, pruner.names, prefix) for prefix in identifiers]
    refuse_unfinished(event.name for event in events if event.outcome == RunOutcome.UNFINISHED)
    return _delete(services, pruner, events, [])


def _delete(
    services: Services, pruner: Pruner, events: list[Event], notes: Notes, *, dry_run: bool = False
) -> Result:
    states: list[StateResult] = [*_by_state(events)]
    if events and not dry_run:
        services.ask(states, notes)
        pruner.delete(events)
    verb = "would delete" if dry_run else "deleted"
    done = note(f"{verb} {plural(len(events), 'snapshot')}")
    return Result(states, diagnostics=[*notes, done])
