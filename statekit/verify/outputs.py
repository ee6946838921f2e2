"""Warnings of the outputs that a plan would change. They show shapes, and never values."""

from collections.abc import Iterator
from typing import Any

from statekit.diff.shapes import reshaping
from statekit.errors import Diagnostic, some, warning
from statekit.state.model import State
from statekit.state.objects import flat_spelling, leaves, outputs_of
from statekit.terraform.plan import Plan

_RESHAPED = "Whatever reads this output gets another structure. Correct its expression."
_RETYPED = 'The values read the same: 3 takes the place of "3", say.'


def changed_outputs(plan: Plan, state: State) -> Iterator[Diagnostic]:
    """0.12 lists every output as new, so the values are compared."""
    stored, retyped, changed = outputs_of(state), list[str](), list[str]()
    for name, effect in plan.outputs.items():
        old, new = stored.get(name, {}).get("value"), effect.after
        if effect.action == "no-op" or (not effect.unknown and new == old):
            continue
        if effect.unknown or old is None or new is None:
            changed.append(name)
        elif _as_text(old) == _as_text(new):
            retyped.append(name)
        elif change := reshaping(old, new):
            text = f"the shape of the output {name}, {change}"
            yield warning(f"Terraform would change {text}", _RESHAPED)
        else:
            changed.append(name)
    if retyped:
        yield warning(
            f"Terraform would change only the type of the outputs {some(retyped)}", _RETYPED
        )
    if changed:
        hint = "The next apply updates them. A `sync_outputs` step does it in the same write."
        yield warning(f"Terraform would change the outputs {some(changed)}", hint)


def _as_text(value: Any) -> dict[Any, Any]:
    return {path: flat_spelling(leaf) for path, leaf in leaves(value)}
