"""`sync_outputs`: giving drafts the outputs that real plans of them give."""

from collections.abc import Sequence

from statekit.edit.outputs import remove_outputs
from statekit.errors import Problems, StatekitError, located, some
from statekit.state.objects import outputs_of
from statekit.state.text import decode_value
from statekit.verify.candidates import Candidates
from statekit.verify.joint_plans import Root, plan_together


def sync_outputs(candidates: Candidates, roots: Sequence[Root]) -> None:
    plan_together(candidates, roots)
    problems = Problems()
    for root in roots:
        with problems, located(root.draft.location):
            _take_outputs(root)
    problems.raise_any()


def _take_outputs(root: Root) -> None:
    if root.failure:
        raise root.failure
    assert root.plan is not None
    draft, narrowing = root.draft, root.plan.narrowing
    if narrowing.leaves_out_resources:
        raise StatekitError(
            f"`sync_outputs` needs a full plan, and {some(narrowing.flags)} narrowed this one",
            "Look for -target or -exclude in --tf-arg, TF_CLI_ARGS and `extra_arguments`.",
        )
    new, unknown = root.plan.outputs_to_store(draft.state)
    if unknown:
        raise StatekitError(
            f"`sync_outputs` cannot set {some((f'output.{name}' for name in unknown), 30)}: the "
            "value is not known until an apply",
            "It depends on an object that Terraform would create or change. Look for a missing "
            "move, or add the output after this run.",
        )
    old = outputs_of(draft.state)
    remove_outputs(draft, [name for name in old if name not in new])
    changed = {name: each for name, each in new.items() if old.get(name) != decode_value(each)}
    for name in changed:
        draft.output_origins.pop(name, None)  # So that it is shown as a new value.
    draft.set_outputs(changed)
