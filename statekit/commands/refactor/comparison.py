"""Whether the plans of the new code show just what the plan of the old code shows."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from statekit.address.model import InstanceAddress
from statekit.address.paths import format_path
from statekit.errors import Diagnostic, some
from statekit.state.objects import leaves
from statekit.terraform.plan import Effect, PlannedChange, TerraformPlan

# Where the old state has the object that a new one has at this address.
OriginOf = Callable[[InstanceAddress], InstanceAddress]
Planned = tuple[TerraformPlan, OriginOf]

_HINT = "Nothing was written. This code must be refactored by hand; `statekit suggest` then helps."
_VERBS = {"delete": "destroy", "no-op": "keep"}


def is_a_change(change: PlannedChange) -> bool:
    return change.effect.action != "no-op" or change.effect.importing is not None


def differences(
    old: TerraformPlan, new: Sequence[Planned], outputs: Mapping[str, str], added: set[str]
) -> Iterator[Diagnostic]:
    """`outputs` has the new names of those that were renamed."""
    before = [(_signature(old, c, lambda address: address), c) for c in old.changes]
    expected = Counter(signature for signature, _ in before)
    is_different = False
    for plan, origin_of in new:
        for change in plan.changes:
            signature = _signature(plan, change, origin_of)
            expected[signature] -= 1
            if expected[signature] < 0:
                is_different = True
                text = f"with the new code, Terraform would {_described(plan, change)}"
                yield _difference(f"{text}, and the old plan shows something else", change)
    for change in (c for signature, c in before if expected[signature] > 0 and not is_different):
        yield _difference(f"only the old code would {_described(old, change)}", change)
    was = {outputs.get(name, name): _of_output(effect) for name, effect in old.outputs.items()}
    now = {name: _of_output(e) for plan, _ in new for name, e in plan.outputs.items()}
    for name in sorted((was.keys() | now.keys()) - added):
        if was.get(name) != now.get(name):
            text = f"with the new code, the output {name} would not be what it is now"
            yield Diagnostic(text, _HINT, code="plan-differs", addresses=(f"output.{name}",))


def _signature(plan: TerraformPlan, change: PlannedChange, origin_of: OriginOf) -> str:
    """An object that is not stored yet is known only by what it is to be."""
    effect = change.effect
    is_stored = effect.action != "create" and effect.importing is None
    identity = origin_of(change.stored_at) if is_stored else change.address.resource.type
    values: dict[Any, Any] = dict(leaves(effect.after))
    if effect.action in ("no-op", "update"):  # What is only read may differ between two plans.
        values = {path: values.get(path) for path in plan.changed_paths(change)}
    parts = sorted(map(repr, values.items())), sorted(map(repr, effect.unknown))
    return repr((identity, change.is_deposed, effect.actions, effect.importing, parts))


def _of_output(effect: Effect) -> object:
    """The action tells a list from a tuple, which look the same here."""
    return effect.action == "no-op", effect.after, effect.unknown, bool(effect.after_sensitive)


def _described(plan: TerraformPlan, change: PlannedChange) -> str:
    action = change.effect.action
    paths = change.effect.replace_paths or (
        plan.changed_paths(change) if action == "update" else ()
    )
    # Only the top of each path is named: the keys inside a secret are secret too.
    tops = dict.fromkeys(format_path(tuple(path[:1])) for path in paths)
    return f"{_VERBS.get(action, action)} {change.address}" + (f" ({some(tops)})" if tops else "")


def _difference(message: str, change: PlannedChange) -> Diagnostic:
    return Diagnostic(message, _HINT, code="plan-differs", addresses=(str(change.address),))


def shifted_keys(
    new: Sequence[Planned], is_rekeyed: Callable[[InstanceAddress], bool]
) -> list[str]:
    """The instances that show that their list has lost an element, or has a new order, since the
    last apply. Keys by position would give such an object to another element for good."""
    changes = [
        c for plan, _ in new for c in plan.changes if is_rekeyed(c.address) and c.effect.before
    ]
    owners = Counter(
        (change.address.resource.in_configuration, path, repr(value))
        for change in changes
        for path, value in leaves(change.effect.before)
    )
    found = []
    for change in (each for each in changes if not each.is_deposed):
        address, before = change.address, dict(leaves(change.effect.before))
        keys = [
            key
            for key in (address.key, *(s.key for s in address.resource.module))
            if isinstance(key, str)
        ]
        takes_anothers_value = (
            owners[address.resource.in_configuration, path, repr(value)] == 1
            or any(key in str(value) and key not in str(before.get(path)) for key in keys)
            for path, value in leaves(change.effect.after)
            if value is not None and value != before.get(path)
        )
        if change.reason == "delete_because_wrong_repetition" or any(takes_anothers_value):
            found.append(str(change.stored_at))
    return found
