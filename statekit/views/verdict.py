"""What the proof of a run comes to, in words."""

from typing import assert_never

from statekit.errors import plural
from statekit.results import Compared, Result, StateResult, Verdict

NAMES: dict[Verdict, str] = {
    "verified": "verified",
    "no-harm": "no harm",
    "code-only": "checked against the code only",
    "not-verified": "not verified",
}
_NOTHING_TO_PROVE = "There was nothing to write, so no plan was run."


def has_a_verdict(result: Result) -> bool:
    """A run in which every state failed has only its errors."""
    return result.verdict is not None and any(s.status != "failed" for s in result.states)


def changes_left(result: Result) -> int:
    return sum(state.changes_left or 0 for state in result.states)


def short_verdict(result: Result) -> str:
    assert result.verdict is not None
    match result.verdict:
        case "no-harm":
            return f"no harm, with {_what_is_left(result.states)}"
        case "verified" | "code-only" | "not-verified":
            return NAMES[result.verdict]
        case _:
            assert_never(result.verdict)


def verdict_lines(result: Result) -> list[str]:
    """The verdict, and then what it does not cover."""
    if not has_a_verdict(result):
        return []
    states, verdict = result.states, short_verdict(result)
    judged = [state for state in states if state.verdict]
    if result.verdict == "verified":
        verdict += ", since a real plan shows no changes"
    elif result.verdict != "no-harm" and changes_left(result):
        verdict += f". The plans that were run show {_what_is_left(states)}"
    reasons = [s.unchecked for s in judged if isinstance(s, Compared) and s.unchecked]
    if failed := sum(state.status == "failed" for state in states):
        reasons.append(f"{plural(failed, 'state')} failed.")
    elif not judged:
        reasons.append(_NOTHING_TO_PROVE)
    elif idle := len(states) - len(judged):
        reasons.append(f"No plan was run for {plural(idle, 'state')} with nothing to write.")
    return [f"Verdict: {verdict}.", *dict.fromkeys(reasons)]


def _what_is_left(states: list[StateResult]) -> str:
    count = sum(state.changes_left or 0 for state in states)
    left = f"{plural(count, 'change')} left for Terraform"
    destructions = sum(state.destructions_left for state in states if isinstance(state, Compared))
    return f"{left}, including {plural(destructions, 'destruction')}" if destructions else left
