"""`snapshots`: listing and deleting what the store holds."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from typing import Any

from statekit.errors import Diagnostic, StatekitError, located, note, plural, some, warning
from statekit.locate.targets import Among, Selection
from statekit.results import Listing, Result, StateResult
from statekit.services import Notes, Services
from statekit.state.encryption import is_envelope
from statekit.store.blobs import BlobName
from statekit.store.events import (
    Event,
    refuse_unfinished,
    require_snapshot,
)
from statekit.store.history import StateHistory
from statekit.store.records import RecordName, RunOutcome, names_by_state
from statekit.store.retention import Policy, Pruner
from statekit.store.store import Store
from statekit.store.stored_state import require_known
from statekit.store.timeline import StoredTimeline
from statekit.store.timeline.recorded import recorded_contents


def _record_names(services: Services, selection: Selection, notes: Notes) -> list[RecordName]:
    """Of the named states, or of the whole store."""
    if not selection.is_given:
        return services.store.record_names()
    names = []
    for target in services.targets(selection, notes, Among.BOTH_IF_POSSIBLE):
        found = services.store.record_names(target.identity)
        with located(target.backend.location):
            if not target.recorded_as:
                target.backend.reference()
            if not target.is_discovered:
                require_known(target.backend, found)
        names += found
    return names


def _snapshots(services: Services, selection: Selection) -> list[Event]:
    by_state = names_by_state(_record_names(services, selection, []))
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
                "encrypted": event in encrypted or _is_known_encrypted(event) or None,
                "key": None if event.write.before.encrypted else event.write.protection,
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


def _is_known_encrypted(event: Event) -> bool:
    return bool(event.write.before.encrypted or event.write.protection)


def list_snapshots(services: Services, selection: Selection) -> Result:
    events = _snapshots(services, selection)
    notes = [] if events else [note(f"the store {services.store.location} has no such snapshots")]
    unknown = [event for event in events if event.write.before.encrypted is None]
    verdicts = services.workers.map(partial(_is_encrypted, services.store), unknown, "Reading")
    return Result([*_by_state(events, set(compress(unknown, verdicts)))], diagnostics=notes)


def _is_encrypted(store: Store, event: Event) -> bool:
    """For a record that does not say."""
    with suppress(StatekitError):
        return is_envelope(store.blobs.read(event.write.before.sha256 or ""))
    return False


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
    result = _delete(services, pruner, events, [])
    result.diagnostics += _what_remains(services, pruner, events)
    return result


def _what_remains(services: Services, pruner: Pruner, deleted: list[Event]) -> Iterator[Diagnostic]:
    """Of the contents of the deleted snapshots."""
    digests = {event.write.before.sha256 for event in deleted}
    others = recorded_contents(event for event in pruner.events if event not in deleted)
    places = [e.name for e in others if e.summary.sha256 in digests and not e.is_pruned]
    try:
        blobs = (BlobName.parse(copy.name) for copy in services.store.blobs.old_copies())
        if versions := sum(bool(blob and blob.digest in digests) for blob in blobs):
            places.append(f"{plural(versions, 'old version')} in the store's bucket")
    except StatekitError:
        places.append("any old versions in the store's bucket, which cannot be listed")
    hint = "To remove a secret from every copy, run `statekit purge`."
    if places:
        yield warning(f"the same content remains in {some(places)}", hint)
    if any("path" not in event.write.state.reference for event in deleted):
        yield note("the versions that the state's own backend keeps were not touched", hint)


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
