"""`versions`: the earlier contents that a backend has kept."""

from typing import Any

from statekit.backends.base import versions_of
from statekit.errors import note, warning
from statekit.locate.targets import Selection, Target
from statekit.outcomes import for_each_selected
from statekit.results import Listing, Result, StateResult
from statekit.services import Services
from statekit.store.stored_state import StoredState
from statekit.store.timeline import Timeline


def versions(services: Services, selection: Selection, limit: int) -> Result:
    def work(target: Target) -> StateResult:
        backend, rows = target.backend, list[dict[str, Any]]()
        kept, current = versions_of(backend), backend.read()
        for version, data, error in Timeline.of(services.store, backend).versions(limit):
            live = StoredState(backend, data)
            rows.append(
                {
                    "version": version.id,
                    "time": version.time,
                    "serial": live.summary.serial,
                    "terraform_version": live.sound_state and live.state.terraform_version,
                    "size": version.size if data is None else len(data),
                    "archived": error is not None or None,
                    "current": (not rows and bool(current) and data == current) or None,
                }
            )
        if not rows:
            StoredState(backend, current).require()
        result = Listing(backend.location, details={"versions": rows})
        if kept.are_enabled() is False:
            hint = f"{backend.kind.hint_to_keep_versions}."
            result.findings.append(warning("the bucket does not keep versions", hint))
        if len(rows) == limit:
            result.findings.append(note(f"these are the newest {limit}", "--limit shows more."))
        return result

    return for_each_selected(services, selection, work, "Reading")
