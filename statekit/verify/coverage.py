"""Whether a plan looked at every address that a playbook touched."""

from collections.abc import Iterator, Sequence

from statekit.address.model import InstanceAddress
from statekit.errors import Diagnostic, some, warning
from statekit.playbook.edit.draft import Draft
from statekit.results import Change
from statekit.terraform.plan import TerraformPlan


def check_coverage(
    plan: TerraformPlan, draft: Draft, changes: Sequence[Change]
) -> Iterator[Diagnostic]:
    narrowing = plan.narrowing
    missed = [a for a in _touched(draft, changes) if not plan.mentions(a)]
    if narrowing.leaves_out_resources:
        planned = {change.address.resource.in_configuration for change in plan.changes}
        missed += [a for a in _vacated(draft) if not _would_show_creation(plan, planned, a)]
    cause = f"the plan was narrowed by {some(narrowing.flags)}"
    if missed:
        yield Diagnostic(
            f"not verified: the plan does not cover {some(missed)}"
            + (f", since {cause}" if narrowing.leaves_out_resources else ""),
            "Look for -target or -exclude in --tf-arg, TF_CLI_ARGS and `extra_arguments`.",
            code="plan-not-clean",
            addresses=tuple(map(str, missed)),
        )
    elif narrowing.flags:
        yield warning(cause, "It covers what the run touched, but a full plan may show more.")


def _touched(draft: Draft, changes: Sequence[Change]) -> Iterator[InstanceAddress]:
    names = {name for change in changes for name in (change.address, change.target)}
    is_total = draft.upgraded or draft.downgraded_to is not None
    for address, _ in draft.state.instances():
        is_named = is_total or not names.isdisjoint((str(address), str(address.resource)))
        if is_named and address.resource.mode == "managed":
            yield address


def _vacated(draft: Draft) -> Iterator[InstanceAddress]:
    for address, _ in draft.before.instances():
        if address.resource.mode == "managed" and not draft.state.get(address):
            yield address


def _would_show_creation(plan: TerraformPlan, planned: set[str], address: InstanceAddress) -> bool:
    """If the configuration still wants an object there, a full plan would create one."""
    narrowing = plan.narrowing
    if plan.mentions(address) or not plan.declares(address.resource):
        return True
    if narrowing.excludes:
        is_in_graph = address.resource.in_configuration in planned
        return is_in_graph and not any(_contains(text, address) for text in narrowing.excludes)
    return any(_contains(text, address) for text in narrowing.targets)


def _contains(target: str, address: InstanceAddress) -> bool:
    return f"{address}.".startswith((f"{target}.", f"{target}["))
