"""The changes between any two states. An object that moved is one move."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Set

from statekit.address.model import InstanceAddress, listing_order
from statekit.diff.content import ContentDiff
from statekit.diff.secrets import SecretFinder, Values
from statekit.diff.top_level import changes_beside_objects, top_level_changes
from statekit.errors import StatekitError
from statekit.results import Change
from statekit.state.identity import PLACEHOLDER_IDS, stored_alike
from statekit.state.model import Instance, State
from statekit.state.objects import (
    have_same_payload,
    main_object,
    payload,
)

WHOLE_STATE = "state"  # The address of a change that belongs to no object.
Pairs = dict[InstanceAddress, InstanceAddress]


def compare(
    before: State,
    after: State,
    values: Values = Values.HIDDEN,
    *,
    with_bookkeeping: bool = False,
    secrets: SecretFinder | None = None,
) -> list[Change]:
    """The bookkeeping is dependencies, check results and the version stamp. Never the serial."""
    alike = stored_alike(before, after)
    same = {
        address: address
        for address, instance in before.instances(but=alike)
        if _is_same(instance, after.get(address), with_bookkeeping)
    }
    old = [address for address, _ in before.instances(but=alike) if address not in same]
    new = [address for address, _ in after.instances(but=alike) if address not in same]
    pairs = _pair(before, after, old, new)
    content = ContentDiff(
        before, after, values, pairs, with_every_field=with_bookkeeping, finder=secrets
    )
    changes = [upgrade_change(before, after)] if before.format != after.format else []
    for source in sorted(old, key=listing_order):
        target = pairs.get(source)
        if target is None:
            changes.append(Change("remove", str(source)))
            continue
        if target != source:
            changes.append(Change("move", source=str(source), target=str(target)))
        if differences := content.of_instance(source):
            changes.append(Change("update", str(target), attributes=differences))
    added = sorted(set(new) - set(pairs.values()), key=listing_order)
    changes += [Change("add", str(address)) for address in added]
    changes += [*provider_changes(before, after, same | pairs), *content.of_outputs()]
    if with_bookkeeping and (
        fields := (*top_level_changes(before, after), *changes_beside_objects(before, after))
    ):
        changes.append(Change("update", WHOLE_STATE, attributes=fields))
    return changes


def updates_of(
    before: State, after: State, pairs: Pairs, values: Values, typed_keys: Set[str]
) -> Iterator[Change]:
    """For instances that a step edited. Every field counts, bookkeeping too."""
    content = ContentDiff(
        before, after, values, pairs, with_every_field=True, typed_keys=typed_keys
    )
    for source in sorted(pairs, key=listing_order):
        if differences := content.of_instance(source):
            yield Change("update", str(pairs[source]), attributes=differences)


def output_changes(before: State, after: State, values: Values, names: Set[str]) -> list[Change]:
    return list(ContentDiff(before, after, values, {}, with_every_field=True).of_outputs(names))


def real_id(state: State, address: InstanceAddress) -> str | None:
    found = main_object(state, state[address]).id
    return None if found in PLACEHOLDER_IDS else found


def provider_changes(before: State, after: State, pairs: Pairs) -> list[Change]:
    """One change for each resource, unless its instances name their providers one by one."""
    changes: dict[Change, None] = {}
    for old, new in pairs.items():
        if before.provider_text(old) == after.provider_text(new):
            continue
        source, target = _provider(before, old), _provider(after, new)
        if source != target:
            address = new if after.format == 4 and after[new].provider else new.resource
            changes[Change("replace_provider", str(address), str(source), str(target))] = None
    return list(changes)


def _provider(state: State, address: InstanceAddress) -> object:
    try:
        return state.provider(address)
    except StatekitError:  # In an invalid state that is being repaired.
        return state.provider_text(address) or "(none)"


def upgrade_change(before: State, after: State) -> Change:
    source, target = (
        f"format {state.format} ({state.terraform_version or 'unknown writer'})"
        for state in (before, after)
    )
    return Change("upgrade", source=source, target=target)


def _is_same(old: Instance, new: Instance | None, with_bookkeeping: bool) -> bool:
    if new is None or old.entries == new.entries:
        return new is not None
    needs_differ = (old.dependencies, old.depends_on) != (new.dependencies, new.depends_on)
    return have_same_payload(old, new) and not (with_bookkeeping and needs_differ)


def _pair(
    before: State, after: State, old: list[InstanceAddress], new: list[InstanceAddress]
) -> Pairs:
    """From the surest evidence to the weakest, and only ever one to one."""
    evidence: list[Callable[[State, InstanceAddress], Hashable]] = [
        lambda state, address: payload(state[address]),
        lambda state, address: (address, real_id(state, address)),
        real_id,
        lambda _, address: address,
    ]
    pairs: Pairs = {}
    for mark in evidence:
        sides: defaultdict[Hashable, tuple[list[InstanceAddress], list[InstanceAddress]]]
        sides = defaultdict(lambda: ([], []))
        for side, (state, addresses) in enumerate([(before, old), (after, new)]):
            for address in addresses:
                if (found := mark(state, address)) is not None:
                    sides[address.resource[1:3], found][side].append(address)
        pairs |= {a[0]: b[0] for a, b in sides.values() if len(a) == len(b) == 1}
        taken = set(pairs.values())
        old, new = [a for a in old if a not in pairs], [a for a in new if a not in taken]
    return pairs
