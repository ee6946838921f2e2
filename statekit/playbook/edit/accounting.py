"""The net changes of a group of drafts, and the proof that nothing else changed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from statekit.address.model import (
    InstanceAddress,
    listing_order,
)
from statekit.diff.compare import provider_changes, updates_of, upgrade_change
from statekit.diff.secrets import Values
from statekit.diff.top_level import top_level_changes
from statekit.errors import StatekitError, some
from statekit.playbook.edit.draft import Draft, EarlierOrigin, EditKind, ImportRequest, Origin
from statekit.playbook.edit.outputs import changes_of_outputs
from statekit.results import AttributeChange, Change
from statekit.state.identity import identities_by_key
from statekit.state.model import Instance, State
from statekit.state.objects import have_same_payload, identities, outputs_of
from statekit.state.remote_state import is_remote_state
from statekit.state.text import NULL, compact


def changes_of(
    draft: Draft, group: Sequence[Draft], values: Values = Values.HIDDEN, *, imports_pending: bool
) -> list[Change]:
    found: list[tuple[InstanceAddress, Change]] = []
    stayed: dict[InstanceAddress, InstanceAddress] = {}
    for address, origin in draft.origins.items():
        if isinstance(origin, ImportRequest):
            found.append((address, Change("import", str(address), pending=imports_pending)))
        elif isinstance(origin, EarlierOrigin):
            found.append((address, Change("add", str(address))))
        elif origin.draft is not draft:
            found.append((address, _move(origin.address, address, origin.draft.location)))
        else:
            stayed[origin.address] = address
            if origin.address != address:
                found.append((origin.address, _move(origin.address, address)))
    for other in group:
        found += [(a, _removal(draft.before, a)) for owner, a in other.removed if owner is draft]
        for address, origin in other.origins.items() if other is not draft else ():
            if isinstance(origin, Origin) and origin.draft is draft:
                found.append((origin.address, _move(origin.address, address, None, other.location)))
    found.sort(key=lambda item: (listing_order(item[0]), item[1].action in ("import", "add")))
    for resource, content in draft.state.resources.items():
        if content.edited:
            members = (InstanceAddress(resource, key) for key in content.instances)
            stayed |= {address: address for address in members if address not in draft.origins}
    rewired = provider_changes(draft.before, draft.state, stayed)
    upgrade = [upgrade_change(draft.before, draft.state)] if draft.upgraded else []
    outputs = changes_of_outputs(draft, group, values) if draft.edited_outputs else ()
    changes = (change for _, change in found)
    return [*upgrade, *_downgrade(draft), *changes, *_updates(draft, values), *outputs, *rewired]


def _downgrade(draft: Draft) -> Iterator[Change]:
    if draft.downgraded_to:
        old, new = draft.before, draft.state
        fields = tuple(top_level_changes(old, new)) if old.format == new.format else ()
        writer = old.terraform_version or "unknown writer"
        yield Change("downgrade", source=writer, target=draft.downgraded_to, attributes=fields)


def _removal(state: State, address: InstanceAddress) -> Change:
    """Where deposed objects go too, it lists each object."""
    keys = identities_by_key(state, address)
    objects = (AttributeChange(f"(deposed {key})" if key else "(current object)") for key in keys)
    return Change("remove", str(address), attributes=tuple(objects) if any(keys) else ())


def _updates(draft: Draft, values: Values) -> Iterator[Change]:
    """One that ends as it began is none."""
    by_source: defaultdict[Draft, dict[InstanceAddress, InstanceAddress]] = defaultdict(dict)
    for address, edit in draft.edits.items():
        origin = draft.origins.get(address, Origin(draft, address))
        if EditKind.UPDATED in edit and isinstance(origin, Origin):
            by_source[origin.draft][origin.address] = address
    for source, pairs in by_source.items():
        yield from updates_of(source.before, draft.state, pairs, values, source.typed_keys)


def _move(
    old: InstanceAddress,
    new: InstanceAddress,
    from_state: str | None = None,
    to_state: str | None = None,
) -> Change:
    return Change(
        "move", source=str(old), target=str(new), from_state=from_state, to_state=to_state
    )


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
        if isinstance(origin, ImportRequest | EarlierOrigin):
            continue
        source, was_at = origin or (draft, address)
        old, edit = source.before.get(was_at), draft.edits.get(address)
        if old is None or (origin is None and address in left):
            faults.append(f"{address} comes from nowhere")
        elif edit and EditKind.UPDATED in edit:
            continue
        elif draft.upgraded or source.upgraded:
            # A remote state's ID was the time of its reading, and its typed form has none.
            is_same = identities(source.before, old) == identities(after, instance)
            if not is_same and not is_remote_state(address.resource):
                faults.append(f"{address} is no longer the same object")
        elif old.entries != instance.entries and not have_same_payload(old, instance):
            faults.append(f"{address} was altered")
        elif not edit and (old.dependencies, old.depends_on) != (
            instance.dependencies,
            instance.depends_on,
        ):
            faults.append(f"the dependencies of {address} were altered")
    faults += _unrecorded_at_the_top(draft, after)
    if faults:
        raise StatekitError(
            f"the new state does not account for every object: {some(faults, 3)}",
            "Nothing was written. This is a fault in statekit; please report it.",
        )


def _unrecorded_at_the_top(draft: Draft, after: State) -> Iterator[str]:
    before = draft.before
    old, new = outputs_of(before), outputs_of(after)
    if before.format != after.format:  # An upgrade types the outputs, and has fields of its own.
        old, new = ({n: {"value": o.get("value")} for n, o in side.items()} for side in (old, new))
    for name in sorted((old.keys() | new.keys()) - draft.edited_outputs):
        if old.get(name) != new.get(name):
            yield f"output.{name} was altered"
    if draft.upgraded and before.format != after.format:
        return
    accounted = {"serial", "outputs", "resources", "modules"}
    accounted |= {"terraform_version"} if draft.upgraded or draft.is_restamped else set()
    accounted |= {"terraform_version", "check_results"} if draft.downgraded_to else set()
    for name in sorted((before.fields.keys() | after.fields.keys()) - accounted):
        if compact(before.fields.get(name, NULL)) != compact(after.fields.get(name, NULL)):
            yield f"the field {name} was altered"


def _possibly_changed(
    before: State, after: State, touched: set[InstanceAddress]
) -> Iterator[tuple[InstanceAddress, Instance]]:
    resources = {address.resource for address in touched}
    for address, resource in after.resources.items():
        old = before.resources.get(address)
        if address in resources or old is not resource:  # Shared only where the bytes are equal.
            for key, instance in resource.instances.items():
                yield InstanceAddress(address, key), instance
