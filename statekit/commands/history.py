"""`history`: the runs and backups of a state."""

import os
import re
from contextlib import suppress
from typing import Any

from statekit.diff.compare import compare
from statekit.diff.secrets import Values
from statekit.diff.sizes import sizes_of_sources
from statekit.errors import Diagnostic, StatekitError, note
from statekit.locate.targets import Among, Selection, Target
from statekit.outcomes import for_each
from statekit.results import RUN_ID, Change, Listing, Result, StateResult
from statekit.services import Services
from statekit.state import codec
from statekit.state.encryption import decrypt
from statekit.state.model import State
from statekit.store.effects import is_undone
from statekit.store.events import NO_HISTORY, Event, read_events
from statekit.store.history import StateHistory
from statekit.store.past_secrets import PastSecrets
from statekit.store.records import (
    InEffect,
    RunOutcome,
    StateSummary,
    state_key,
)
from statekit.store.stored_state import require_known
from statekit.store.timeline import StoredTimeline


def history(services: Services, selection: Selection, limit: int | None = None) -> Result:
    def work(target: Target) -> StateResult:
        timeline = StoredTimeline(StateHistory.of(services.store, target.identity))
        if not target.recorded_as:
            require_known(target.backend, timeline.history.names)
        runs, in_effect = timeline.runs(limit)
        rows = [_run_row(event, in_effect) for event in runs]
        result = Listing(target.backend.location, details={"runs": rows})
        if not rows:
            text = f"the store {services.store.location} has no run for it"
            result.findings.append(note(text, NO_HISTORY))
        elif limit and limit < timeline.count_runs():
            text = f"these are the newest {limit:,} of {timeline.count_runs():,}"
            result.findings.append(note(text, "A higher --limit shows more."))
        return result

    notes: list[Diagnostic] = []
    targets = services.targets(selection, notes, Among.BOTH_IF_POSSIBLE)
    return for_each(services.workers, targets, work, "Reading", notes)


def is_run_id(text: str) -> bool:
    return bool(re.fullmatch(RUN_ID, text)) and not os.path.lexists(text)


def history_of_run(services: Services, selection: Selection, run: str, values: Values) -> Result:
    """What one run did to each of its states, or to those of them that are named."""
    store, notes = services.store, list[Diagnostic]()
    named = {state_key(identity) for identity in services.named_targets(selection, notes)}
    names = [name for name in store.record_names() if not named or name.state in named]
    events = read_events(store, names, lambda name: name.run == run)
    if not events:
        hint = "`statekit history` lists the runs of a state. Check --state and --store too."
        raise StatekitError(f"the store {store.location} has no run {run}", hint)

    def work(event: Event) -> StateResult:
        own = StateHistory(store, [name for name in names if name.state == event.name.state])
        rows = [_run_row(event, own.latest.in_effect)]
        result = Listing(
            event.write.state.location, serial=event.result.serial, details={"runs": rows}
        )
        if event.write.after and event.outcome != RunOutcome.UNWRITTEN:
            result.status, result.changes = "changed", recorded_changes(event)
            _add_attributes(services, event, values, result)
            _add_sizes(services, event, result)
        return result

    states = services.workers.map(work, events, "Reading")
    return Result(sorted(states, key=lambda state: state.location), diagnostics=notes)


def recorded_changes(event: Event) -> list[Change]:
    """A record names the other state of a move by its identity."""
    names: dict[str | None, str] = {w.state.identity: w.state.location for w in event.record.writes}
    return [
        Change(
            c.action, c.address, c.source, c.target, names.get(c.from_state), names.get(c.to_state)
        )
        for c in event.write.changes
    ]


def _stored(services: Services, content: StateSummary) -> State:
    return codec.load(decrypt(services.store.blobs.read(content.sha256 or ""))[0])


def _add_sizes(services: Services, event: Event, result: Listing) -> None:
    if any(change.action == "move" for change in result.changes):
        with suppress(StatekitError):  # Without the snapshot, the moves just take more lines.
            result.sizes = sizes_of_sources(_stored(services, event.write.before), result.changes)


def _add_attributes(services: Services, event: Event, values: Values, result: StateResult) -> None:
    """A record holds only addresses, so what an update changed comes from the snapshots."""
    if all(change.action != "update" for change in result.changes):
        return
    try:
        old, new = (_stored(services, side) for side in (event.write.before, event.result))
    except StatekitError as error:
        cause = "its snapshot was deleted" if event.is_pruned else error.diagnostics[0].message
        result.findings.append(note(f"the attributes that it changed cannot be shown: {cause}"))
        return
    history = StateHistory.of(services.store, event.write.state.identity)
    PastSecrets(history).mask_in(old, new)
    found = compare(old, new, values, with_bookkeeping=True)
    updates = {change.address: change for change in found if change.action == "update"}
    result.changes = [
        updates.get(c.address, c) if c.action == "update" else c for c in result.changes
    ]


def _run_row(event: Event, in_effect: InEffect) -> dict[str, Any]:
    return {
        "run": event.record.run,
        "time": event.record.time,
        "command": event.record.command,
        "outcome": "undone" if event.is_edit and is_undone(event, in_effect) else event.outcome,
        "serial": event.result.serial,
        "changes": len(event.write.changes) or None,
        "snapshot": event.name.snapshot_id if event.has_snapshot else None,
        "who": event.record.who,
        "playbooks": [playbook.name for playbook in event.write.playbooks] or None,
        "tags": event.record.tags or None,
    }
