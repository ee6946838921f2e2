"""A refactoring's result in words: the diff of its files, its verdict, and what comes next."""

from collections.abc import Iterator
from typing import Any

from statekit.errors import plural
from statekit.results import Result
from statekit.views.style import Pen
from statekit.views.verdict import verdict_lines

_COLOURS = {"+": "green", "-": "red", "@": "dim"}


def diff_lines(result: Result) -> Iterator[str]:
    for file in result.details["files"]:
        yield from _of_file(file)


def _of_file(file: dict[str, Any]) -> Iterator[str]:
    yield f"--- {'/dev/null' if file['action'] == 'create' else file['path']}"
    yield f"+++ {'/dev/null' if file['action'] == 'delete' else file['path']}"
    yield from file["diff"].split("\n") if file["diff"] else ()


def coloured(line: str, pen: Pen) -> str:
    return pen(line.expandtabs(), _COLOURS.get(line[:1]))


def totals(result: Result) -> str:
    moves = sum(change.action == "move" for state in result.states for change in state.changes)
    files = plural(len(result.details["files"]), "file")
    return f"{files}, with {plural(moves, 'move')}" if moves else files


def verdict(result: Result) -> list[str]:
    if not result.states:
        return ["Verdict: not verified.", "No plan was run."]
    return verdict_lines(result)


def advice(result: Result) -> str | None:
    """It stands above the commands that come next."""
    if "playbook_file" in result.details:
        return "The states do not fit the new code yet. Before any `terraform apply`, run:"
    has_blocks = any(command.endswith(("plan", "plan)")) for command in result.details["next"])
    if has_blocks:
        return "The next `terraform apply` makes the moves. To see them, run:"
    return "Next, run:" if result.details["next"] else None
