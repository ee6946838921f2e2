"""The suggested steps as `moved`, `removed` and `import` blocks."""

from collections.abc import Sequence

from statekit.commands.suggest.rehearsal import run_step
from statekit.errors import Diagnostic
from statekit.hcl.writing import moved_block
from statekit.playbook.edit.blocks import as_blocks
from statekit.playbook.edit.draft import Draft
from statekit.playbook.edit.import_stubs import place_requests
from statekit.playbook.edit.spec import Spec
from statekit.playbook.writer import DraftStep, comment_lines
from statekit.state.model import State


def blocks_for(
    state: State, steps: Sequence[DraftStep], choices: Sequence[DraftStep], comments: Sequence[str]
) -> tuple[list[str], list[Diagnostic]]:
    """With what no block can say. The apply that takes the blocks also sets the outputs."""
    draft, problems = Draft("", state), []
    for step in (each for each in steps if each.kind != "sync_outputs"):
        if step.kind in ("move", "rekey", "import", "reimport"):
            run_step(step, draft)
        else:
            hint = "Leave out --format hcl, and apply the playbook."
            problems.append(Diagnostic(f"blocks cannot express a `{step.kind}` step", hint))
    place_requests(draft)
    blocks, refusals = as_blocks(draft, [])
    for choice in choices:
        source, target = (Spec(choice.fields, {}).pattern(name) for name in ("from", "to"))
        lines = [f"# {line}" for line in moved_block(source, target).splitlines()]
        blocks.append("\n".join([*comment_lines(choice.comments), *lines, ""]))
    return [*blocks, *comment_lines(comments)], problems + refusals
