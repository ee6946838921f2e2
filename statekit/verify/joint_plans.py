"""Planning several roots that may read one another, as `suggest` and `sync_outputs` do."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from statekit.diff.shapes import reshaping
from statekit.errors import Diagnostic, Problems, StatekitError, located, some
from statekit.ordering import without_cycles
from statekit.playbook.edit.draft import Draft
from statekit.playbook.edit.outputs import remove_outputs
from statekit.state import codec
from statekit.state.objects import flat_spelling, leaves, outputs_of
from statekit.state.text import Fields, decode_value
from statekit.store.stored_state import StoredState, to_stored
from statekit.terraform.plan import TerraformPlan
from statekit.verify.candidates import Candidates
from statekit.verify.scratch_workspace import ScratchWorkspace
from statekit.verify.scrubbing import scrubbing


class Root(Struct, eq=False):
    scratch: ScratchWorkspace
    live: StoredState
    draft: Draft
    plan: TerraformPlan | None = None  # The latest, unless it failed.
    failure: StatekitError | None = None
    inputs: object = None  # What that plan was made from.


def plan_together(candidates: Candidates, roots: Sequence[Root]) -> None:
    """Sources go first. One that fails, or a cycle, is planned again when what it reads changes."""
    numbers = {root.live.backend.identity: number for number, root in enumerate(roots)}
    reads = {
        number: [
            numbers[name] for name in candidates.sources_of(root.live.backend) if name in numbers
        ]
        for number, root in enumerate(roots)
    }
    order, _ = without_cycles(reads)
    for root in (root for root in roots if root.inputs is None):
        state = root.draft.state
        candidates.publish(root.live, state, state.stored_outputs(), is_settled=False)
    for _ in range(2 * len(roots) + 1):
        work = partial(_plan_if_due, candidates)
        planned = candidates.services.workers.map(work, roots, "Planning", order)
        if not any(planned):
            return
    names = some(root.draft.location for root, did in zip(roots, planned, strict=True) if did)
    raise StatekitError(
        f"the outputs of {names} change with every plan", "Look for outputs that feed each other."
    )


def _plan_if_due(candidates: Candidates, root: Root) -> bool:
    state, scratch = root.draft.state, root.scratch

    def inputs() -> object:
        sources = candidates.changed_sources(root.live.backend).values()
        return hash(codec.dump(state)), [(outputs_of(s.state), s.is_settled) for s in sources]

    if inputs() == root.inputs:
        return False
    root.plan, root.failure, root.inputs = None, None, inputs()
    try:
        with located(root.draft.location), scrubbing(root.draft, candidates, root.live.backend):
            candidates.services.workers.announce(f"Planning {root.draft.location}")
            root.plan = candidates.plan(scratch, to_stored(state, root.live.encryption))
    except StatekitError as error:
        root.failure = error
        return True
    known, unknown = root.plan.outputs_to_store(state)
    stale = {name: output for name, output in state.stored_outputs().items() if name in unknown}
    candidates.publish(root.live, state, known | stale, is_settled=not unknown)
    return True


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
        changing = (change.address for change in root.plan.changes if not change.is_empty)
        raise StatekitError(
            f"`sync_outputs` cannot set {some((f'output.{name}' for name in unknown), 30)}: the "
            "value is not known until an apply",
            f"It depends on an object that Terraform would create or change: {some(changing)}. "
            "Look for a missing move, or add the output after this run.",
        )
    old = outputs_of(draft.state)
    if draft.outputs_that_may_change is not None:
        _require_same_values(old, new, draft.outputs_that_may_change)
    remove_outputs(draft, [name for name in old if name not in new])
    changed = {name: each for name, each in new.items() if old.get(name) != decode_value(each)}
    for name in changed:
        draft.output_origins.pop(name, None)  # So that it is shown as a new value.
    draft.set_outputs(changed)


def _require_same_values(old: dict[str, Any], new: Fields, may_change: frozenset[str]) -> None:
    """As strings, which is all that Terraform 0.11 had. A set has no order."""

    def as_text(value: Any, *, is_a_set: bool) -> object:
        if is_a_set and isinstance(value, list):
            value = sorted(value, key=str)
        return {path: flat_spelling(leaf) for path, leaf in leaves(value)}

    problems = Problems()
    for name in sorted(old.keys() - may_change):
        before, after = old[name].get("value"), decode_value(new.get(name, b"{}"))
        is_a_set = isinstance(after.get("type"), list) and after["type"][0] == "set"
        if as_text(before, is_a_set=is_a_set) != as_text(after.get("value"), is_a_set=is_a_set):
            shape = reshaping(before, after.get("value")) if name in new else "since it is gone"
            problems.found.append(
                Diagnostic(
                    f"the value of output.{name} would change" + (f", {shape}" if shape else ""),
                    "Correct its expression, or name it under `except` in the `sync_outputs` step.",
                    code="plan-not-clean",
                    addresses=(f"output.{name}",),
                )
            )
    problems.raise_any()
