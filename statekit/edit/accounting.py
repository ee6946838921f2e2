"""The net changes of a group of drafts, and the proof that nothing else changed."""

from collections.abc import Iterator, Sequence

from statekit.address.model import (
    InstanceAddress,
    listing_order,
)
from statekit.diff.compare import provider_changes, upgrade_change
from statekit.edit.draft import Draft, ImportRequest, Origin
from statekit.errors import StatekitError, some
from statekit.results import Change
from statekit.state.model import Instance, State
from statekit.state.objects import identities, payload


def changes_of(draft: Draft, group: Sequence[Draft], *, imports_pending: bool) -> list[Change]:
    found: list[tuple[InstanceAddress, Change]] = []
    stayed: dict[InstanceAddress, InstanceAddress] = {}
    for address, origin in draft.origins.items():
        if isinstance(origin, ImportRequest):
            found.append((address, Change("import", str(address), pending=imports_pending)))
        elif origin.draft is not draft:
            found.append((address, _move(origin.address, address, origin.draft.location)))
        else:
            stayed[origin.address] = address
            if origin.address != address:
                found.append((origin.address, _move(origin.address, address)))
    for other in group:
        found += [(a, Change("remove", str(a))) for owner, a in other.removed if owner is draft]
        for address, origin in other.origins.items() if other is not draft else ():
            if isinstance(origin, Origin) and origin.draft is draft:
                found.append((origin.address, _move(origin.address, address, None, other.location)))
    found.sort(key=lambda item: (listing_order(item[0]), item[1].action == "import"))
    for resource, content in draft.state.resources.items():
        if content.edited:
            members = (InstanceAddress(resource, key) for key in content.instances)
            stayed |= {address: address for address in members if address not in draft.origins}
    rewired = provider_changes(draft.before, draft.state, stayed)
    upgrade = [upgrade_change(draft.before, draft.state)] if draft.upgraded else []
    return [*upgrade, *(change for _, change in found), *rewired]


def _move(
    old: InstanceAddress, new: InstanceAddress, giver: str | None = None, taker: str | None = None
) -> Change:
    return Change("move", source=str(old), target=str(new), from_state=giver, to_state=taker)


def account_for(draft: Draft, group: Sequence[Draft], after: State) -> None:
    """In the new bytes, read afresh, find each old object exactly where the changes put it."""
    claimed = [origin for other in group for origin in (*other.origins.values(), *other.removed)]
    gone = [o.address for o in claimed if isinstance(o, Origin) and o.draft is draft]
    left = set(gone)
    faults = [] if len(left) == len(gone) else ["an object is in two places"]
    expected = draft.before.count() - len(gone) + len(draft.origins)
    if after.count() != expected:
        faults.append(f"it holds {after.count():,} instances, not {expected:,}")
    for address, instance in _possibly_changed(draft.before, after, {*left, *draft.origins}):
        origin = draft.origins.get(address)
        if isinstance(origin, ImportRequest):
            continue
        source, was_at = origin or (draft, address)
        old = source.before.get(was_at)
        if old is None or (origin is None and address in left):
            faults.append(f"{address} comes from nowhere")
        elif draft.upgraded or source.upgraded:
            if identities(source.before, old) != identities(after, instance):
                faults.append(f"{address} is no longer the same object")
        elif old.entries != instance.entries and payload(old) != payload(instance):
            faults.append(f"{address} was altered")
    if faults:
        raise StatekitError(
            f"the new state does not account for every object: {some(faults, 3)}",
            "Nothing was written. This is a fault in statekit; please report it.",
        )


def _possibly_changed(
    before: State, after: State, touched: set[InstanceAddress]
) -> Iterator[tuple[InstanceAddress, Instance]]:
    resources = {address.resource for address in touched}
    for address, resource in after.resources.items():
        old = before.resources.get(address)
        if address in resources or old is not resource:  # Shared only where the bytes are equal.
            for key, instance in resource.instances.items():
                yield InstanceAddress(address, key), instance
