"""Which object to be destroyed is which object to be created. Only one-to-one matches count."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping

from statekit.address.model import InstanceAddress, ModulePath, ResourceAddress
from statekit.state.model import State
from statekit.verify.matching import (
    Candidates,
    Goal,
    KnownValues,
    Matching,
    Pairs,
    known_values,
)

Pair = tuple[InstanceAddress, Goal]
ModuleGoal = tuple[ModulePath, str | None]


def pair_by_values(found: Matching) -> bool:
    """Whether anything changed. An address decides between objects that agree in all else."""
    before = dict(found.moves)
    _note_contests(found)
    _add(found, _by_mark(found.candidates(*found.unpaired()), lambda address: address))
    _add(found, _agreeing(found, found.candidates(*found.unpaired())))
    found.backed |= _add(found, _with_their_modules(found)).items()
    return found.moves != before


def pair_with_imports(found: Matching) -> bool:
    """An `import` block may ask for the very object that is to be destroyed at its old address."""
    imported = {g: c.effect for g, c in found.changes() if c.effect.importing is not None}
    holders = defaultdict[object, list[InstanceAddress]](list)
    for old in found.unpaired()[0] if imported else ():
        if identifier := (found.destroyed[old].before or {}).get("id"):
            holders[old.resource.type, identifier].append(old)
    pairs = (
        (old, goal)
        for goal, effect in imported.items()
        for old in holders[goal.address.resource.type, (effect.before or {}).get("id")]
    )
    added = _add(found, pairs)
    found.new |= {goal: imported[goal] for goal in added.values()}
    found.backed |= added.items()
    return bool(added)


def pair_by_weaker_signs(found: Matching, state: State | None) -> bool:
    """Once values pair no more. With the state, further plans can put pairs to the test."""
    if _retract(found) or _add(found, _by_mark(found.candidates(*found.unpaired()), _name)):
        return True
    if state is None:
        return False
    olds, goals = found.unpaired()
    same_address = _by_mark(dict.fromkeys(goals, olds), lambda address: address)
    trials: dict[Pair, list[Goal]] = {pair: [] for pair in same_address}
    trials |= dict(_like_their_dependants(found, state))
    added = _add(found, trials)
    found.backed |= {pair for pair in added.items() if trials[pair]}
    found.on_trial |= {old: [goal, *trials[old, goal]] for old, goal in added.items()}
    return bool(added)


def _name(address: InstanceAddress) -> Hashable:
    return address.resource.local, address.key


def one_to_one(pairs: Iterable[Pair]) -> Pairs:
    listed = list(dict.fromkeys(pairs))
    uses = Counter(side for pair in listed for side in pair)
    return {old: goal for old, goal in listed if uses[old] == uses[goal] == 1}


def _add(found: Matching, pairs: Iterable[Pair]) -> Pairs:
    added = one_to_one(pair for pair in pairs if pair not in found.refused)
    found.moves |= added
    return added


def _by_mark(candidates: Candidates, mark: Callable[[InstanceAddress], Hashable]) -> Iterator[Pair]:
    indexes: dict[int, defaultdict[Hashable, list[InstanceAddress]]] = {}
    for goal, olds in candidates.items():
        if id(olds) not in indexes:
            indexes[id(olds)] = defaultdict(list)
            for old in olds:
                indexes[id(olds)][mark(old)].append(old)
        # Two are enough to show that there is no single one.
        yield from ((old, goal) for old in indexes[id(olds)][mark(goal.address)][:2])


def _agreeing(found: Matching, candidates: Candidates) -> Iterator[Pair]:
    """A goal of which less is known does not stand in the way of one that fits in more."""
    groups: defaultdict[int, list[Goal]] = defaultdict(list)
    for goal, olds in candidates.items():
        groups[id(olds)] += [goal] if olds else []
    suitors: defaultdict[InstanceAddress, list[KnownValues]] = defaultdict(list)
    for first, *_ in filter(None, groups.values()):
        facts = found.facts(first)
        for old in candidates[first]:
            suitors[old].append(facts)
    for goals in groups.values():
        if len(goals) == 1 == len(olds := candidates[goals[0]]):
            facts = found.facts(goals[0])
            if sum(not other < facts for other in suitors[olds[0]]) == 1:
                yield olds[0], goals[0]


def _with_their_modules(found: Matching) -> Iterator[Pair]:
    """If some resources of a module instance are paired, its other resources move with them."""
    modules = _module_pairs(found.made | found.moves)
    olds, goals = found.unpaired()
    free = set(goals)
    for old in olds:
        path = old.resource.module
        depth = max((n for n in range(1, len(path) + 1) if path[:n] in modules), default=0)
        if depth:
            target, into = modules[path[:depth]]
            resource = old.resource._replace(module=target + path[depth:])
            if (goal := Goal(InstanceAddress(resource, old.key), into)) in free:
                yield old, goal


def _module_pairs(moves: Pairs) -> dict[ModulePath, ModuleGoal]:
    """The module instances that went to one place, going by resources that kept their name."""
    links: set[tuple[ModulePath, ModuleGoal]] = set()
    for old, (new, into) in moves.items():
        source, target = old.resource.module, new.resource.module
        while len(source) > 1 and len(target) > 1 and source[-1] == target[-1]:
            source, target = source[:-1], target[:-1]
        is_moved = into or source != target
        if source and target and is_moved and old.resource[1:] == new.resource[1:]:
            links.add((source, (target, into)))
    uses = Counter(side for link in links for side in link)
    return {source: target for source, target in links if uses[source] == uses[target] == 1}


def _like_their_dependants(found: Matching, state: State) -> Iterator[tuple[Pair, list[Goal]]]:
    """Passwords look alike, but each goes with the instance of the same index that uses it."""
    guides: defaultdict[tuple[ModulePath, str, object], list[Goal]] = defaultdict(list)
    for old, goal in (found.made | found.moves).items():
        for name in set(state[old].dependencies) if state.get(old) else ():
            guides[old.resource.module, name, old.key].append(goal)
    candidates = found.candidates(*found.unpaired())
    agreeing = {id(olds): set(olds) for olds in candidates.values()}
    for old in found.unpaired()[0]:
        users = guides[old.resource.module, old.resource.in_configuration, old.key]
        for user, into in users:
            resource = ResourceAddress(user.resource.module, *old.resource[1:])
            goal = Goal(InstanceAddress(resource, user.key), into)
            if goal in candidates and old in agreeing[id(candidates[goal])]:
                yield (old, goal), users


def _retract(found: Matching) -> bool:
    """A pair goes if it failed its trial, or if its object is replaced and fits elsewhere."""
    wrong = {
        old
        for old, goals in found.on_trial.items()
        if any(found.actions.get(goal, "no-op") != "no-op" for goal in goals)
    }
    found.on_trial = {}
    wrong |= {old for old, goal in found.moves.items() if found.actions.get(goal) == "delete"}
    replaced = [old for old, goal in found.moves.items() if found.actions.get(goal) == "replace"]
    others = found.candidates(replaced, found.unpaired()[1])
    wrong |= {olds[0] for goal, olds in others.items() if len(olds) == 1 and found.facts(goal)}
    for old in wrong:
        found.unpair(old)
    return bool(wrong)


def _note_contests(found: Matching) -> None:
    """Two roots claim an object if both declare it under its own name, or alone fit it alike."""
    olds, goals = found.unpaired()
    free = found.candidates(olds, goals)
    holders = {old: Goal(old) for old in found.kept} | found.moves
    claims: defaultdict[InstanceAddress, list[Goal]] = defaultdict(list)
    lacking = [goal for goal in goals if not free[goal]]
    for old, goal in _by_mark(found.candidates(holders, lacking), _name):
        claims[old] += [holders[old], goal]
    for old, goal in _by_mark(free, lambda address: address):
        claims[old].append(goal)
    named = set(claims)
    for goal, fitting in free.items():
        if len(fitting) == 1 and fitting[0] not in named and found.facts(goal):
            claims[fitting[0]].append(goal)
    for old, rivals in claims.items():
        are_alike = old in named or len(set(map(found.facts, rivals))) == 1
        if are_alike and len({goal.into for goal in rivals}) > 1:
            found.contested[old] = list(dict.fromkeys(rivals))
            found.moves.pop(old, None)


def pair_other_types(found: Matching) -> None:
    """The same name and provider, and agreement on every argument that both types have."""

    def place(address: InstanceAddress) -> Hashable:
        module, _, kind, name = address.resource
        return module, kind.partition("_")[0], name, address.key

    def agrees(old: InstanceAddress, goal: Goal) -> bool:
        before, effect = found.destroyed[old].before or {}, found.new[goal]
        shared = before.keys() & (effect.after or {}).keys()
        sides: tuple[Mapping[str, object], ...] = before, effect.after
        ours, theirs = (
            known_values({n: side[n] for n in shared}, effect.unknown) for side in sides
        )
        return old.resource.type != goal.address.resource.type and bool(ours) and ours == theirs

    olds, goals = found.unpaired()
    pairs = _by_mark({goal: olds for goal in goals if not goal.into}, place)
    found.reimports = one_to_one(pair for pair in pairs if agrees(*pair))
