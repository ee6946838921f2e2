"""`plan --format hcl`: the planned changes as configuration blocks."""

from functools import partial

from msgspec.structs import replace

from statekit.edit.blocks import as_blocks
from statekit.errors import Diagnostic
from statekit.migrate.playbook_run import transactions_of
from statekit.migrate.request import BoundRequest
from statekit.results import Result
from statekit.transaction.context import Run, Services, WriteOptions
from statekit.transaction.execute import execute
from statekit.transaction.model import PlannedWrite, Transaction
from statekit.transaction.stored_state import CurrentState


def export_blocks(
    services: Services, options: WriteOptions, run: Run, bound: BoundRequest
) -> tuple[Result, dict[str, list[str]]]:
    """The blocks are by location. What they cannot express is an error of that state."""
    blocks: dict[str, list[str]] = {}
    problems: list[Diagnostic] = []

    def with_blocks(transaction: Transaction, states: list[CurrentState]) -> list[PlannedWrite]:
        writes = transaction.compute(states)
        for planned in writes:
            if draft := planned.draft:
                blocks[draft.location], found = as_blocks(draft, planned.result.changes)
                planned.result.findings += found
                problems.extend(found)
        return writes

    plain = transactions_of(services, options, run, bound)
    exporting = [replace(each, compute=partial(with_blocks, each)) for each in plain]
    result = execute(services, options, run, exporting)
    result.exit_code = result.exit_code or int(bool(problems))
    return result, blocks
