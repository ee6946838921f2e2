"""Judging the plan that Terraform made against a candidate state."""

from collections.abc import Iterator, Sequence

from statekit.address.model import InstanceAddress
from statekit.address.paths import format_path
from statekit.edit.draft import Draft, Restoration
from statekit.errors import Diagnostic, some, warning
from statekit.playbook.model import Allowance
from statekit.results import Change
from statekit.state.model import State
from statekit.state.objects import objects_of
from statekit.terraform.plan import Plan, PlannedChange

_VERBS = {"delete": "destroy"}
_ADVICE = (
    "Correct the change or the configuration. `--verify-out plan.txt` saves the whole plan. If an "
    "update or a creation is expected, a playbook can allow it under `verify:`."
)
_GONE = "A state cannot bring it back. Restore the others, and let Terraform create this one."
_KNOCK_ON = "The change may follow from replacing the tainted {}. Apply or untaint that first."


def judge(
    plan: Plan, draft: Draft, allowances: Sequence[Allowance], touched: Sequence[Change] | None
) -> Iterator[Diagnostic]:
    """With `touched`, changes at other addresses only warn."""
    state = draft.state
    names = {name for c in touched or () for name in (c.address, c.source, c.target) if name}
    is_total = touched is None or any(
        change.action in ("upgrade", "downgrade") for change in touched
    )
    replaced = (change.address for change in plan.changes if change.effect.action == "replace")
    tainted = dict.fromkeys(address for address in replaced if _is_tainted(state, address))
    advice = f"{_ADVICE}\n{_KNOCK_ON.format(some(tainted))}" if tainted else _ADVICE
    for change in plan.changes:
        action, address = change.effect.action, change.address
        if action in ("no-op", "read"):
            continue
        paths = list(plan.changed_paths(change)) if action == "update" else []
        what = f"a deposed object of {address}" if change.is_deposed else str(address)
        # Only the top of each path is named: the keys inside a secret are secret too.
        tops = dict.fromkeys(
            format_path(tuple(p[:1])) for p in change.effect.replace_paths or paths
        )
        detail = f" ({some(tops)})" if tops else ""
        message = f"Terraform would {_VERBS.get(action, action)} {what}{detail}"
        # 0.12 reports the destruction of x[0] with no index.
        spellings = {str(address), str(address.resource), f"{address}[0]"}
        spellings |= {str(change.moved_from)} if change.moved_from else set()
        if _is_allowed(change, list(map(format_path, paths)), allowances):
            yield Diagnostic(f"{message}, which the playbook allows", severity="info")
        elif change.is_deposed and action == "delete":
            yield warning(f"{message}, which a failed replacement left behind")
        elif action == "replace" and address in tainted:
            yield warning(
                f"{message}, which is tainted", "The next apply would have done so anyway."
            )
        elif action == "create" and isinstance(draft.origins.get(address), Restoration):
            message = f"the real object of {address} no longer exists, so Terraform would create it"
            yield Diagnostic(message, _GONE, code="plan-not-clean", addresses=(str(address),))
        elif is_total or spellings & names:
            yield Diagnostic(message, advice, code="plan-not-clean", addresses=(str(address),))
        else:
            yield warning(f"{message}, which the playbook did not touch")


def _is_tainted(state: State, address: InstanceAddress) -> bool:
    """Terraform takes an instance with no key for the first one, and the reverse."""
    keys = (address.key, None, 0) if address.key in (None, 0) else (address.key,)
    instance = next(filter(None, (state.get(address._replace(key=key)) for key in keys)), None)
    found = objects_of(state, instance) if instance else []
    return any(each.tainted and not each.deposed for each in found)


def _is_allowed(change: PlannedChange, paths: list[str], allowances: Sequence[Allowance]) -> bool:
    action = change.effect.action
    fitting = [a for a in allowances if a.action == action and a.address.covers(change.address)]
    if not fitting or action not in ("create", "update"):
        return False
    named = [name for allowance in fitting for name in allowance.attributes]
    return any(not allowance.attributes for allowance in fitting) or all(
        any(path == name or path.startswith((f"{name}.", f"{name}[")) for name in named)
        for path in paths
    )
