"""Warnings of the outputs that a plan would change. They show shapes, and never values."""

from collections.abc import Iterator
from typing import Any

from statekit.errors import Diagnostic, some, warning
from statekit.state.model import State
from statekit.state.objects import flat_spelling, leaves, outputs_of
from statekit.terraform.plan import Plan

_RESHAPED = "Whatever reads this output gets another structure. Correct its expression."
_RETYPED = 'The values read the same: 3 takes the place of "3", say.'
_SCALARS = ("string", "number", "bool", "value")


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
        elif _are_unlike(before := _shape(old), after := _shape(new)):
            text = f"the shape of the output {name}, from {_words(before)} to {_words(after)}"
            yield warning(f"Terraform would change {text}", _RESHAPED)
        else:
            changed.append(name)
    if retyped:
        yield warning(
            f"Terraform would change only the type of the outputs {some(retyped)}", _RETYPED
        )
    if changed:
        yield warning(f"Terraform would change the outputs {some(changed)}")


def _as_text(value: Any) -> dict[Any, Any]:
    return {path: flat_spelling(leaf) for path, leaf in leaves(value)}


def _shape(value: Any) -> list[str]:
    """Such as list, map, string. It stops where a collection is empty or its elements differ."""
    if not isinstance(value, list | dict):
        return [{str: "string", bool: "bool", type(None): "value"}.get(type(value), "number")]
    inner = [_shape(item) for item in (value.values() if isinstance(value, dict) else value)]
    shared = inner[0] if inner and inner.count(inner[0]) == len(inner) else []
    return ["list" if isinstance(value, list) else "map", *shared]


def _are_unlike(first: list[str], second: list[str]) -> bool:
    pairs = zip(first, second, strict=False)
    return any(a != b and not (a in _SCALARS and b in _SCALARS) for a, b in pairs)


def _words(shape: list[str]) -> str:
    return f"a {shape[0]}" + "".join(f" of {kind}s" for kind in shape[1:])
