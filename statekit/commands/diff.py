"""`diff`: the changes between two states."""

from statekit.diff.compare import compare
from statekit.diff.secrets import Values
from statekit.errors import located, note
from statekit.locate.locator import Locator
from statekit.results import Result, StateResult
from statekit.transaction.stored_state import StoredState


def diff(
    locator: Locator, first: str, second: str, values: Values, *, with_bookkeeping: bool
) -> Result:
    backends, states = [locator.open(text) for text in (first, second)], []
    for backend in backends:
        with located(backend.location):
            states.append(StoredState.read(backend).state)
    before, after = states
    changes = compare(before, after, values, with_bookkeeping=with_bookkeeping)
    result = StateResult(backends[1].location, "changed" if changes else "unchanged")
    result.serial, result.changes = after.serial, changes
    if before.lineage != after.lineage:
        result.findings.append(note("the two states have different lineages"))
    return Result([result])
