"""`history`: the runs and backups of a state."""

from collections.abc import Sequence
from typing import Any

from statekit.backends.base import Backend
from statekit.errors import note
from statekit.locate.targets import Selection, Target
from statekit.results import Listing, Result, StateResult
from statekit.store.effects import is_undone
from statekit.store.events import (
    NO_HISTORY,
    Event,
)
from statekit.store.history import StateHistory
from statekit.store.records import RUN_RECORD_KINDS, InEffect, RecordName
from statekit.transaction.context import Services
from statekit.transaction.outcomes import for_each_selected
from statekit.transaction.stored_state import missing


def require_known(backend: Backend, names: Sequence[RecordName]) -> None:
    """A location with neither a state nor a record is a mistake, and no empty history."""
    backend.reference()  # A location that is broken says so.
    if not names and not backend.exists():
        raise missing(backend, "The store has no record of it either.")


def history(services: Services, selection: Selection, limit: int | None = None) -> Result:
    def work(target: Target) -> StateResult:
        names = services.store.record_names(target.backend.identity)
        require_known(target.backend, names)
        entries = [name.transaction for name in names if name.kind in RUN_RECORD_KINDS]
        shown = set(entries[-limit:] if limit else entries)
        # Only a later record can undo a run, so those that are shown tell all that is needed.
        recent = StateHistory(services.store, [name for name in names if name.transaction in shown])
        rows = [_run_row(event, recent.latest.in_effect) for event in reversed(recent.events())]
        result = Listing(target.backend.location, details={"runs": rows})
        if not rows:
            text = f"the store {services.store.location} has no run for it"
            result.findings.append(note(text, NO_HISTORY))
        elif len(shown) < len(entries):
            text = f"these are the newest {len(shown):,} of {len(entries):,}"
            result.findings.append(note(text, "A higher --limit shows more."))
        return result

    return for_each_selected(services, selection, work, "Reading")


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
