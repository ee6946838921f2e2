"""Which object to be destroyed is which object to be created. Only one-to-one matches count."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from statekit.address.model import InstanceAddress, ModulePath, listing_order
from statekit.address.paths import Path, format_path
from statekit.diff.secrets import is_under
from statekit.errors import some
from statekit.state.objects import leaves
from statekit.terraform.plan import Effect, Plan

Pairs = dict[InstanceAddress, InstanceAddress]
KnownValues = frozenset[tuple[Path, Any]]
MAX_COMPARED = 200  # For near misses, which take every pair.


@dataclass
class Matching:
    destroyed: dict[InstanceAddress, Effect] = field(default_factory=dict)
    new: dict[InstanceAddress, Effect] = field(default_factory=dict)
    existing: set[InstanceAddress] = field(default_factory=set)
    moves: Pairs = field(default_factory=dict)
    reimports: Pairs = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    def unpaired(self) -> tuple[list[InstanceAddress], list[InstanceAddress]]:
        paired = self.moves | self.reimports
        taken = set(paired.values())
        return [a for a in self.destroyed if a not in paired], [
            a for a in self.new if a not in taken
        ]


def match(plan: Plan, identities: Mapping[str, str]) -> Matching:
    found = _sort_changes(plan)
    candidates = _candidates(found, identities)
    found.moves = _one_to_one(candidates)
    _follow_modules(found)
    _pair_other_types(found)
    _explain(found, candidates)
    return found


def _sort_changes(plan: Plan) -> Matching:
    found = Matching()
    changes = sorted(
        (c for c in plan.changes if not c.is_deposed), key=lambda c: listing_order(c.address)
    )
    counted = {
        c.address.resource for c in changes if c.effect.before and isinstance(c.address.key, int)
    }
    for change in changes:
        address, action = change.address, change.effect.action
        if action == "create":
            found.new[address] = change.effect
            continue
        if address.key is None and address.resource in counted:
            address = address._replace(key=0)  # 0.12 reports the destruction of x[0] with no index.
        found.existing.add(address)
        if action == "delete":
            found.destroyed[address] = change.effect
    return found


def _known_values(
    values: Any, unknown: Iterable[Path] = (), identity: str | None = None
) -> KnownValues:
    """Providers store null, "", false, 0 or [] alike for an argument that was left out."""
    hidden = set(unknown)
    known = ((p, v) for p, v in leaves(values) if v and not is_under(p, hidden))
    if identity is None:
        return frozenset(known)
    prefixes = (f"{identity}.", f"{identity}[")
    return frozenset((p, v) for p, v in known if f"{format_path(p)}.".startswith(prefixes))


def _candidates(
    found: Matching, identities: Mapping[str, str]
) -> dict[InstanceAddress, list[InstanceAddress]]:
    """For each new object, the ones to be destroyed that agree with all that is known of it."""
    by_type: defaultdict[str, list[InstanceAddress]] = defaultdict(list)
    for address in found.destroyed:
        by_type[address.resource.type].append(address)
    indexes: dict[tuple[str, frozenset[Path]], defaultdict[KnownValues, list[InstanceAddress]]] = {}
    candidates = {}
    for address, effect in found.new.items():
        kind, unknown = address.resource.type, frozenset(effect.unknown)
        identity = identities.get(kind)
        if (kind, unknown) not in indexes:
            index = indexes[kind, unknown] = defaultdict(list)
            for old in by_type[kind]:
                index[_known_values(found.destroyed[old].before, unknown, identity)].append(old)
        facts = _known_values(effect.after, unknown, identity)
        candidates[address] = indexes[kind, unknown].get(facts, []) if facts or not identity else []
    return candidates


def _one_to_one(candidates: Mapping[InstanceAddress, list[InstanceAddress]]) -> Pairs:
    suitors: defaultdict[InstanceAddress, int] = defaultdict(int)
    for olds in {id(olds): olds for olds in candidates.values() if len(olds) > 1}.values():
        suitors |= dict.fromkeys(olds, 2)
    for olds in (olds for olds in candidates.values() if len(olds) == 1):
        suitors[olds[0]] += 1
    return {olds[0]: new for new, olds in candidates.items() if len(olds) == 1 == suitors[olds[0]]}


def module_pairs(moves: Pairs) -> dict[ModulePath, ModulePath]:
    """The module instances that went to one place, going by resources that kept their name."""
    forward: defaultdict[ModulePath, set[ModulePath]] = defaultdict(set)
    backward: defaultdict[ModulePath, set[ModulePath]] = defaultdict(set)
    for old, new in moves.items():
        source, target = old.resource.module, new.resource.module
        while len(source) > 1 and len(target) > 1 and source[-1] == target[-1]:
            source, target = source[:-1], target[:-1]
        if source and target and source != target and old.resource[1:] == new.resource[1:]:
            forward[source].add(target)
            backward[target].add(source)
    single = {
        source: next(iter(targets)) for source, targets in forward.items() if len(targets) == 1
    }
    return {source: target for source, target in single.items() if len(backward[target]) == 1}


def carried(
    address: InstanceAddress, modules: Mapping[ModulePath, ModulePath]
) -> InstanceAddress | None:
    """Where the innermost of those module moves takes it."""
    path = address.resource.module
    for depth in range(len(path), 0, -1):
        if path[:depth] in modules:
            moved = modules[path[:depth]] + path[depth:]
            return address._replace(resource=address.resource._replace(module=moved))
    return None


def _follow_modules(found: Matching) -> None:
    modules = module_pairs(found.moves)
    olds, news = found.unpaired()
    free = set(news)
    for old in olds:
        if (new := carried(old, modules)) and new in free:
            found.moves[old] = new
            free.remove(new)


def _pair_other_types(found: Matching) -> None:
    """The same name and provider, and agreement on every argument that both types have."""
    olds, news = found.unpaired()
    by_place: defaultdict[object, list[InstanceAddress]] = defaultdict(list)
    for old in olds:
        by_place[_place(old)].append(old)

    def agrees(old: InstanceAddress, new: InstanceAddress) -> bool:
        before, effect = found.destroyed[old].before or {}, found.new[new]
        shared = before.keys() & (effect.after or {}).keys()
        ours, theirs = (
            _known_values({name: side[name] for name in shared}, effect.unknown)
            for side in (before, effect.after)
        )
        return old.resource.type != new.resource.type and bool(ours) and ours == theirs

    found.reimports = _one_to_one(
        {new: [old for old in by_place[_place(new)] if agrees(old, new)] for new in news}
    )


def _place(address: InstanceAddress) -> object:
    module, _, kind, name = address.resource
    return module, kind.partition("_")[0], name, address.key


def _explain(found: Matching, candidates: Mapping[InstanceAddress, list[InstanceAddress]]) -> None:
    olds, news = found.unpaired()
    free, ties = set(olds), defaultdict[int, list[InstanceAddress]](list)
    for new in news:
        if candidates[new]:
            ties[id(candidates[new])].append(new)
    explained: set[InstanceAddress] = set()
    for alike in ties.values():
        if tied := [old for old in candidates[alike[0]] if old in free]:
            explained.update(tied)
            found.remarks.append(
                f"Tie: statekit cannot tell which of {some(tied)} is which of {some(alike)}, "
                "so none is paired. Add the moves yourself, or pass --identity TYPE=ATTRIBUTE."
            )
    for number, old in enumerate(old for old in olds if old not in explained):
        others = (new for new in news if new.resource.type == old.resource.type)
        compared = islice(others, MAX_COMPARED if number < MAX_COMPARED else 0)
        misses = [(_differences(found.destroyed[old], found.new[new]), new) for new in compared]
        if misses:
            names, new = min(misses, key=lambda miss: len(miss[0]))
            found.remarks.append(
                f"Near miss: {old} and {new} differ in {some(names) or 'what identifies them'}. "
                f"If they are one object, pass --identity {old.resource.type}=ATTRIBUTE."
            )
        else:
            found.remarks.append(f"Not paired: {old} will be destroyed.")


def _differences(old: Effect, new: Effect) -> list[str]:
    differing = _known_values(old.before, new.unknown) ^ _known_values(new.after, new.unknown)
    return sorted({format_path(path[:1]) for path, _ in differing})
