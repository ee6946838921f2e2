"""What a result comes to, in a few words: the counts of its changes and of its states."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple, assert_never

from statekit.address.parts import Parts
from statekit.errors import plural
from statekit.results import Action, Change, Listing, Result, StateResult
from statekit.views.verdict import NAMES, changes_left

Kind = Action | Literal["retype"]
HARMFUL = {"replace_provider", "retype", "update", "remove"}  # These change or forget an object.


class Wording(NamedTuple):
    rank: int  # Its place in the diff and in the totals. What can do the most harm comes last.
    label: str
    colour: str
    planned: str
    done: str
    noun: str | None = None  # What is counted, if not instances.


def wording(action: Kind) -> Wording:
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
        case "retype":
            words = "to give another type", "given another type"
            return Wording(5, "retype", "yellow", *words, "instance")
        case "update":
            return Wording(6, "update", "yellow", "to update", "updated")
        case "remove":
            return Wording(7, "remove", "red", "to remove", "removed")
        case _:
            assert_never(action)


def kind_of(change: Change) -> Kind:
    """In JSON, going back to format 3 is an `upgrade` too, and a change of type is a `move`."""
    source, target = change.source or "", change.target or ""
    if change.action == "upgrade" and target.startswith("format 3"):
        return "downgrade"
    if change.action == "move":
        old, new = Parts.of(source), Parts.of(target)
        return "move" if old.name == new.name or old.type == new.type else "retype"
    return change.action


def count(changes: Iterable[Change], *, is_done: bool, with_arrivals: bool = False) -> str:
    """A move between two states stands in both, and counts only where it leaves, unless asked."""
    counted = [change for change in changes if with_arrivals or not change.from_state]
    counts = Counter(map(kind_of, counted))
    counts += Counter(
        "move" for c in counted if (c.from_state or c.to_state) and kind_of(c) == "retype"
    )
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
    if result.exit_code:
        return None
    return "Nothing to write." if changes_left(result) else "No changes."


def what_is_asked(result: Result) -> tuple[str, str]:
    """The states and the totals that a question is about."""
    names = [state.location for state in result.states if state.status == "changed"]
    if not names:  # It is about a lock or a snapshot.
        names = [state.location for state in result.states if state.status == "ok"]
    subject = " and ".join(names) if len(names) in (1, 2) else plural(len(names), "state")
    counted = totals(result, is_done=False)
    listings = (state.details for state in result.states if isinstance(state, Listing))
    if snapshots := sum(len(details.get("snapshots", ())) for details in listings):
        counted = f"{plural(snapshots, 'snapshot')} to delete"
    rows = ((s.location, row) for s in result.states for row in s.details.get("copies", ()))
    if copies := {(location, row["place"]) for location, row in rows if not row["stays"]}:
        counted = f"{plural(len(copies), 'copy')} to delete for good"
    return (f"{subject}:", f"{counted}.") if counted else ("This applies to", f"{subject}.")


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
            "verdict": state.verdict and NAMES[state.verdict],
            "serial": state.serial,
            "snapshot": state.snapshot,
        }
        for state in result.states
    ]
