"""Judging what a plan does to the outputs. The findings show shapes, and never values."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from statekit.address.model import InstanceAddress, ResourceAddress
from statekit.diff.shapes import reshaping
from statekit.errors import Diagnostic, Severity, some
from statekit.state.objects import flat_spelling, leaves, outputs_of
from statekit.terraform.plan import Effect
from statekit.verify.mixups import replaced_values
from statekit.verify.options import Level
from statekit.verify.verdict import Judge, advice_on_allowing

_RESHAPED = "Whatever reads this output gets another structure. Correct its expression."
_RETYPED = 'The values read the same: 3 takes the place of "3", say.'
_CHANGED = "The next apply updates them. A `sync_outputs` step does it in the same write."
_PASSED_ON = (
    "Whatever reads this root would change after its next apply. If that is meant, leave this "
    "--reader out."
)


def judge_outputs(judge: Judge, *, reads_new_outputs: bool) -> Iterator[Diagnostic]:
    case = judge.case
    is_passed_on = case.is_a_reader and reads_new_outputs
    swapped = dict(_with_values_swapped(judge))
    for name, cause in swapped.items():
        hint = "Two objects may have each other's address. Check the keys."
        hint += f" {advice_on_allowing(case, f'the update of output.{name}')}"
        message = f"the values of output.{name} would change places: {cause}"
        yield _finding([name], "values-change-places", message, hint, "error")

    def left(names: list[str], message: str, hint: str, *, is_slight: bool = False) -> Diagnostic:
        if is_passed_on:
            return _finding(names, "plan-not-clean", message, _PASSED_ON, "error")
        if judge.level is Level.ALL and not is_slight:
            hint += f" {advice_on_allowing(case, f'the update of output.{names[0]}')}"
            return _finding(names, "plan-not-clean", message, hint, "error")
        return _finding(names, "change-left", message, hint, "warning")

    stored, retyped, changed, allowed = outputs_of(case.draft.state), [], [], []
    for name, effect in judge.plan.outputs.items():
        old, new = stored.get(name, {}).get("value"), effect.after
        # 0.12 lists every output as new, so the values are compared.
        is_same = not effect.unknown and new == old and effect.action != "update"
        if effect.action == "no-op" or is_same or name in swapped:
            continue
        if _is_allowed(judge, name):
            allowed.append(name)
        elif effect.unknown or old is None or new is None:
            changed.append(name)
        elif _as_text(old) == _as_text(new):
            retyped.append(name)
        elif change := reshaping(old, new):
            message = f"Terraform would change the shape of output.{name}, {change}"
            yield left([name], message, _RESHAPED)
        else:
            changed.append(name)
    if allowed:
        message = f"Terraform would change {_listed(allowed)}, which is allowed"
        yield _finding(allowed, "change-left", message, None, "info")
    if retyped:
        message = f"Terraform would change only the type of {_listed(retyped)}"
        yield left(retyped, message, _RETYPED, is_slight=True)
    if changed:
        yield left(changed, f"Terraform would change {_listed(changed)}", _CHANGED)


def _with_values_swapped(judge: Judge) -> Iterator[tuple[str, str]]:
    """Each output with the cause. One that the code changes in the same way anyway is left out."""
    case, planned = judge.case, judge.plan.outputs
    stored = {name: output.get("value") for name, output in case.outputs_before_sync.items()}
    names = sorted(stored.keys() & planned.keys()) if case.changes else []
    replaced = {name: list(replaced_values(stored[name], planned[name].after)) for name in names}
    displaced = {before for pairs in replaced.values() for before, _ in pairs if before}
    for name, pairs in replaced.items():
        cause = judge.owners.mixup(stored[name], planned[name].after)
        if cause is None and any(after in displaced for _, after in pairs):
            cause = "it would get a value that stands elsewhere in the outputs today"
        old = partial(_in_old_plan, judge, name)
        cause = cause or judge.owners.untraceable(stored[name], planned[name], old)
        if cause and not _is_allowed(judge, name) and not _is_in_old_plan(judge, name):
            yield name, cause


def _in_old_plan(judge: Judge, name: str) -> Effect | None:
    plan = judge.old_plan()
    return plan.outputs.get(name) if plan else None


def _is_in_old_plan(judge: Judge, name: str) -> bool:
    old = _in_old_plan(judge, name)
    return old is not None and old.after == judge.plan.outputs[name].after


def _is_allowed(judge: Judge, name: str) -> bool:
    address = InstanceAddress(ResourceAddress((), "managed", "output", name))
    is_new = name not in judge.case.outputs_before_sync
    return any(
        allowance.address.names_outputs
        for action in (("update", "create") if is_new else ("update",))
        for allowance in judge.case.allows(address, action)
    )


def _finding(
    names: list[str], code: str, message: str, hint: str | None, severity: Severity
) -> Diagnostic:
    return Diagnostic(message, hint, None, severity, code, tuple(f"output.{n}" for n in names))


def _listed(names: list[str]) -> str:
    return some(f"output.{name}" for name in names)


def _as_text(value: Any) -> dict[Any, Any]:
    return {path: flat_spelling(leaf) for path, leaf in leaves(value)}
