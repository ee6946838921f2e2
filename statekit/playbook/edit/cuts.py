"""What a move between states tears apart: dependencies, and outputs from their objects."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from statekit.address.model import InstanceAddress
from statekit.errors import some
from statekit.playbook.edit.draft import Draft, Origin

MOST_NAMED = 100


def report_cuts(source: Draft, destinations: Sequence[Draft]) -> None:
    """After a playbook's steps, for all that `source` held when it began."""
    if not any(old.draft is source for each in destinations for old in each.recent.values()):
        return
    placed = list(_placed(source, destinations))
    homes: defaultdict[str, dict[Draft, None]] = defaultdict(dict)
    for draft, _, old in placed:
        homes[old.resource.in_configuration][draft] = None
    cuts: defaultdict[tuple[Draft, str, Draft], set[str]] = defaultdict(set)
    for draft, address, old in placed:
        for name in source.start[old].dependencies:
            for other in homes[name] if draft not in homes[name] else ():
                cuts[draft, str(address.resource), other].add(name)
    for (draft, dependant, other), names in sorted(cuts.items(), key=lambda cut: cut[0][1]):
        draft.warn(
            f"cut dependency: {dependant} depends on {some(sorted(names), MOST_NAMED)}, "
            f"now in {other.location}",
            "Terraform cannot order resources across states, so apply the other state first. "
            "Any value that it needs from there must come through an output.",
        )


def _placed(
    source: Draft, destinations: Sequence[Draft]
) -> Iterator[tuple[Draft, InstanceAddress, InstanceAddress]]:
    """Where each instance is now, and the address that it had."""
    for address, _ in source.state.instances():
        if address not in source.recent and source.start.get(address):
            yield source, address, address
    for draft in (source, *destinations):
        for address, origin in draft.recent.items():
            if origin.draft is source and source.start.get(origin.address):
                yield draft, address, origin.address


def report_outputs_left(draft: Draft, group: Sequence[Draft]) -> None:
    """Once nothing more will change them."""
    origins = (origin for other in group if other is not draft for origin in other.origins.values())
    has_given = any(isinstance(origin, Origin) and origin.draft is draft for origin in origins)
    if has_given and not draft.syncs_outputs and (names := draft.state.stored_outputs()):
        draft.warn(
            f"these outputs stay behind: {some((f'output.{n}' for n in names), MOST_NAMED)}",
            "If one of them describes a moved object, it keeps its old value until the next "
            "apply. A `sync_outputs` step brings them up to date in the same write.",
        )
