"""Objects whose `provider` block is gone from the code, which stops every plan."""

import re
from collections import defaultdict
from collections.abc import Callable

from statekit.address.provider import Provider, parse_provider
from statekit.errors import StatekitError
from statekit.playbook.edit.draft import Draft
from statekit.playbook.writer import DraftStep, literal_text
from statekit.state.model import State
from statekit.terraform.binary import BinaryError
from statekit.terraform.plan import TerraformPlan

_LOST = re.compile(r"original provider (?:configuration|instance) at (.+?) is required")


def lost_providers(error: StatekitError) -> set[Provider]:
    said = " ".join(word for found in error.diagnostics for word in (found.hint or "").split())
    return set(map(parse_provider, _LOST.findall(said)))


def steps_to_successors(
    state: State, error: StatekitError, plan_of: Callable[[State], TerraformPlan]
) -> list[DraftStep]:
    """Each such object gets the provider of the new resources of its type. Nothing if that is in
    doubt for any, since another provider may reach another region or account."""
    lost, plan = set[Provider](), None
    while plan is None:
        if (more := lost_providers(error)) <= lost:
            return []
        lost |= more
        rest = Draft("", state)
        rest.remove(
            [address for address, _ in state.instances() if state.provider(address) in lost]
        )
        rest.close()
        try:
            plan = plan_of(rest.state)
        except BinaryError as later:
            error = later
    successors = defaultdict[str, set[tuple[str, str]]](set)
    for change in (each for each in plan.changes if each.effect.action == "create"):
        successors[change.address.resource.type].add(plan.provider_of(change.address.resource))
    steps = []
    for old in sorted(lost, key=str):
        users = {a.resource for a, _ in state.instances() if state.provider(a) == old}
        found = [successors[each.type] for each in users if each.mode == "managed"]
        if old.key is not None or not all(found) or len(set().union(*found)) != 1:
            return []
        ((module, alias),) = found[0]
        fields = {"from": literal_text(str(old)), "alias": alias}
        fields |= {"module": module} if module or old.module else {}
        steps.append(DraftStep("replace_provider", fields, ["The code no longer has this one."]))
    return steps
