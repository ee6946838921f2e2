"""`plan --format hcl`: the planned changes as configuration blocks."""

from statekit.edit.blocks import as_blocks
from statekit.edit.draft import Draft
from statekit.errors import Diagnostic
from statekit.locate.targets import Target
from statekit.migrate.playbook_run import PlaybookRun, Request
from statekit.results import Result
from statekit.transaction.context import Session
from statekit.transaction.model import PlannedWrite


def export_blocks(
    session: Session, request: Request, targets: list[Target], shard: str | None
) -> tuple[Result, dict[str, list[str]]]:
    """The blocks are by location. What they cannot express is an error of that state."""
    blocks: dict[str, list[str]] = {}
    problems: list[Diagnostic] = []

    def observe(draft: Draft, proposal: PlannedWrite) -> None:
        blocks[draft.location], found = as_blocks(draft, proposal.result.changes)
        proposal.result.findings += found
        problems.extend(found)

    result = PlaybookRun(session, request, targets, shard, observe=observe).run()
    result.exit_code = result.exit_code or int(bool(problems))
    return result, blocks
