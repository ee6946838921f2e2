"""The JSON output. `schemas/output.schema.json` describes it, and programs depend on it."""

from typing import Any

import msgspec

from statekit.errors import Diagnostic
from statekit.results import AttributeChange, Change, Result, StateResult
from statekit.state.text import encode
from statekit.views.style import printable

FORMAT_VERSION = 1


def to_json(result: Result) -> str:
    envelope = {
        "format_version": FORMAT_VERSION,
        **_present(run=result.run, verdict=result.verdict),
        "diagnostics": [_diagnostic(found) for found in result.diagnostics],
        "states": [_state(state) for state in result.states],
        **result.details,
    }
    try:
        data = encode(envelope)
    except UnicodeEncodeError:  # A file's name need not be UTF-8.
        data = encode(_printable(envelope))
    return msgspec.json.format(data).decode()


def _printable(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _printable(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_printable(inner) for inner in value]
    return printable(value) if isinstance(value, str) else value


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _diagnostic(found: Diagnostic) -> dict[str, Any]:
    return _present(
        code=found.code,
        severity=found.severity,
        message=found.message,
        hint=found.hint,
        where=found.where,
        addresses=found.addresses or None,
    )


def _attribute(change: AttributeChange) -> dict[str, Any]:
    within = None if change.within is None else [_attribute(inner) for inner in change.within]
    return _present(path=change.path, before=change.before, after=change.after, within=within)


def _change(change: Change) -> dict[str, Any]:
    attributes = [_attribute(found) for found in change.attributes]
    return _present(
        action=change.action,
        address=change.address,
        **{"from": change.source, "to": change.target},
        from_state=change.from_state,
        to_state=change.to_state,
        attributes=attributes or None,
        pending=change.pending or None,
    )


def _log_entry(row: dict[str, Any]) -> dict[str, Any]:
    always = {"serial": row["serial"], "time": row["time"]}  # Null where they are not known.
    changes = [_change(change) for change in row["changes"]]
    return always | _present(**row | {"changes": changes, "sizes": None})


def _state(state: StateResult) -> dict[str, Any]:
    could_change = state.status in ("changed", "unchanged")
    fields = _present(
        location=state.location,
        status=state.status,
        snapshot=state.snapshot,
        serial=state.serial,
        verdict=state.verdict,
        changes_left=state.changes_left,
        changes=[_change(change) for change in state.changes] if could_change else None,
        findings=[_diagnostic(found) for found in state.findings],
    )
    for name, rows in state.details.items():
        if name == "log":
            fields[name] = [_log_entry(row) for row in rows]
        elif isinstance(rows, dict):
            fields[name] = _present(**rows)
        else:
            fields[name] = [_present(**row) if isinstance(row, dict) else row for row in rows]
    return fields
