"""What every command returns. The JSON output is these, field for field."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Literal, get_args

from statekit.errors import Diagnostic

RUN_ID = "[0-9]{8}-[0-9]{6}-[0-9a-f]{6}"
Action = Literal[
    "move", "add", "remove", "update", "import", "replace_provider", "upgrade", "downgrade"
]
Status = Literal["ok", "changed", "unchanged", "failed", "skipped"]
# From the strongest proof to none.
Verdict = Literal["verified", "no-harm", "code-only", "not-verified"]
Sizes = Mapping[str, int]  # The number of instances in modules and resources, by address.


@dataclass(frozen=True, slots=True)
class AttributeChange:
    """`before` and `after` are JSON text with secrets masked, and are set only on request."""

    path: str
    before: str | None = None
    after: str | None = None
    # For a string that holds JSON, the changes inside it. Empty if only its white space changed.
    within: "tuple[AttributeChange, ...] | None" = None


@dataclass(frozen=True, slots=True)
class Change:
    """`source` and `target` are the JSON output's `from` and `to`."""

    action: Action
    address: str | None = None
    source: str | None = None
    target: str | None = None
    from_state: str | None = None
    to_state: str | None = None
    attributes: tuple[AttributeChange, ...] = ()
    pending: bool = False


@dataclass(slots=True)
class StateResult:
    location: str
    status: Status = "ok"
    snapshot: str | None = None
    serial: int | None = None
    changes: list[Change] = field(default_factory=list)
    findings: list[Diagnostic] = field(default_factory=list)
    verdict: Verdict | None = None  # None for a state that had nothing to prove.
    changes_left: int | None = None  # How many changes the real plan shows, if one was run.

    @property
    def details(self) -> Mapping[str, Any]:
        """The fields that a command which reads adds to the state's JSON object."""
        return {}


class Compared(StateResult):
    """These only shape the text, so they are no fields of the public result."""

    sizes: Sizes = MappingProxyType({})
    destructions_left: int = 0  # Among the changes that are left, replacements too.
    unchecked: str | None = None  # What the verdict does not cover and why, in sentences.


@dataclass(slots=True)
class Listing(Compared):
    """The result of a command that reads."""

    details: dict[str, Any] = field(default_factory=dict)
    lists_changes: bool = False  # For a log, whose text otherwise only counts them.


@dataclass(slots=True)
class Result:
    """`run` is the ID that `rollback` takes. It is None when nothing was stored."""

    states: list[StateResult] = field(default_factory=list)
    run: str | None = None
    diagnostics: list[Diagnostic] = field(default_factory=list)
    exit_code: int = 0
    verdict: Verdict | None = None  # The weakest of its states'. None if the command only reads.
    details: dict[str, Any] = field(default_factory=dict)  # What the command adds to the JSON.

    @property
    def changed(self) -> bool:
        return any(state.status == "changed" for state in self.states)


def weakest_verdict(states: list[StateResult]) -> Verdict:
    """A state that failed is not verified. One that had nothing to prove does not count."""
    found: list[Verdict] = [state.verdict for state in states if state.verdict]
    if not found or any(state.status == "failed" for state in states):
        return "not-verified"
    return max(found, key=get_args(Verdict).index)
