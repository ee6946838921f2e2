"""What a result comes to, in a few words: the counts of its changes and of its states."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, assert_never

from statekit.errors import plural
from statekit.results import Action, Change, Listing, Result, StateResult


class Wording(NamedTuple):
    rank: int  # Its place in the diff and in the totals. What can do the most harm comes last.
    label: str
    colour: str
    planned: str
    done: str
    noun: str | None = None  # What is counted, if not instances.


def wording(action: Action) -> Wording:
    match action:
        case "upgrade":
            return Wording(0, "upgrade", "magenta", "to upgrade", "upgraded", "state")
        case "downgrade":
            return Wording(0, "downgrade", "magenta", "to downgrade", "downgraded", "state")
        case "move":
            return Wording(1, "move", "cyan", "to move", "moved")
        case "import":
            return Wording(2, "import", "green", "to import", "imported")
        case "add":
            return Wording(3, "add", "green", "to add", "added")
        case "replace_provider":
            words = "to give another provider", "given another provider"
            return Wording(4, "provider", "magenta", *words, "resource")
        case "update":
            return Wording(5, "update", "yellow", "to update", "updated")
        case "remove":
            return Wording(6, "remove", "red", "to remove", "removed")
        case _:
            assert_never(action)


def action_of(change: Change) -> Action:
    """In JSON every change of format is an `upgrade`, even a rollback to format 3."""
    if change.action == "upgrade" and (change.target or "").startswith("format 3"):
        return "downgrade"
    return change.action


def count(changes: Iterable[Change], *, is_done: bool, with_arrivals: bool = False) -> str:
    """A move between two states stands in both, and counts only where it leaves, unless asked."""
    counts = Counter(action_of(c) for c in changes if with_arrivals or not c.from_state)
    parts = []
    for words, number in sorted((wording(action), number) for action, number in counts.items()):
        subject = plural(number, words.noun) if words.noun else f"{number:,}"
        parts.append(f"{subject} {words.done if is_done else words.planned}")
    return ", ".join(parts)


def totals(result: Result, *, is_done: bool) -> str | None:
    changed = [state for state in result.states if state.status == "changed"]
    if not changed:
        return None
    counted = count((change for state in changed for change in state.changes), is_done=is_done)
    return counted or f"{plural(len(changed), 'state')} {'written' if is_done else 'to write'}"


def closing(result: Result, verb: str, *, is_done: bool) -> str | None:
    """`verb` is Plan, Done and the like."""
    if found := totals(result, is_done=is_done):
        return f"{verb}: {found}."
    return None if result.exit_code else "No changes."


def what_is_asked(result: Result) -> str:
    """The states and the totals that a question is about."""
    names = [state.location for state in result.states if state.status == "changed"]
    if not names:  # It is about a lock or a snapshot.
        names = [state.location for state in result.states if state.status == "ok"]
    subject = " and ".join(names) if len(names) in (1, 2) else plural(len(names), "state")
    counted = totals(result, is_done=False)
    return f"{subject}: {counted}." if counted else f"This concerns {subject}."


def _status(state: StateResult, is_plan: bool) -> str:
    return "to change" if is_plan and state.status == "changed" else state.status


def tally(result: Result, *, is_plan: bool) -> str:
    statuses = Counter(_status(state, is_plan) for state in result.states)
    parts = ", ".join(f"{number:,} {status}" for status, number in statuses.items())
    return f"{plural(len(result.states), 'state')}: {parts}."


def summary_rows(result: Result, *, is_plan: bool) -> list[dict[str, object]]:
    return [
        {
            "state": state.location,
            "status": _status(state, is_plan),
            "changes": len(state.changes) or None,
            "serial": state.serial,
            "snapshot": state.snapshot,
            **_inventory(state),
        }
        for state in result.states
    ]


def _inventory(state: StateResult) -> dict[str, object]:
    found = state.details.get("inventory", {}) if isinstance(state, Listing) else {}
    names = ("format", "terraform_version", "instances", "size", "providers")
    return {name: found.get(name) for name in names}
