"""Objects that no argument tells apart, such as passwords, and what else can vouch for a pair."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from statekit.address.model import InstanceAddress, Key, ResourceAddress
from statekit.address.paths import Path
from statekit.diff.secrets import is_under
from statekit.state.objects import leaves
from statekit.verify.matching import Goal, Matching, Pairs
from statekit.verify.pairing import Pair, one_to_one

_SHORTEST_TELLING = 6
_MOST_SOUGHT = 500  # Inside longer strings. Each is sought in each.
Tie = tuple[list[InstanceAddress], list[Goal]]
_Blocks = tuple[ResourceAddress, ResourceAddress, str | None]


def guesses(found: Matching) -> Pairs:
    """A pair is none if its arguments are its alone, and it keeps its name or has a string."""
    uses = Counter((goal.address.resource.type, found.facts(goal)) for goal in found.moves.values())
    in_block = Counter((old.resource, found.facts(goal)) for old, goal in found.moves.items())

    def is_singled_out(old: InstanceAddress, goal: Goal) -> bool:
        facts = found.facts(goal)
        if old.resource == goal.address.resource:
            return in_block[old.resource, facts] == 1
        keeps_its_name = old.resource.local == goal.address.resource.local
        is_telling = keeps_its_name or any(isinstance(value, str) for _, value in facts)
        return is_telling and uses[old.resource.type, facts] == 1

    pairs = (pair for pair in found.guesses().items() if pair not in found.backed)
    return dict(pair for pair in pairs if not is_singled_out(*pair))


def ties(found: Matching) -> list[Tie]:
    olds, goals = found.unpaired()
    candidates, alike = found.candidates(olds, goals), defaultdict[int, list[Goal]](list)
    for goal in (each for each in goals if candidates[each]):
        alike[id(candidates[goal])].append(goal)
    return [(candidates[each[0]], each) for each in alike.values()]


def pair_like_siblings(found: Matching) -> bool:
    """Blocks of one module that had the same indexes and get the same keys were counted alike."""
    doubted, maps = guesses(found), defaultdict[_Blocks, dict[Key, Key]](dict)
    for old, goal in found.moves.items():
        if old not in doubted and isinstance(old.key, int):
            maps[old.resource, goal.address.resource, goal.into][old.key] = goal.address.key
    orders = defaultdict[object, list[dict[Key, Key]]](list)
    for (source, target, into), keys in maps.items():
        place = source.module, target.module, into
        orders[place, frozenset(keys), frozenset(keys.values())].append(keys)
    added: Pairs = {}
    for olds, goals in ties(found):
        for resource in {old.resource for old in olds}:
            ours = [old for old in olds if old.resource == resource]
            theirs = {g.address.key: g for g in goals if g.address.resource[1:] == resource[1:]}
            places = {(resource.module, g.address.resource.module, g.into) for g in theirs.values()}
            shape = frozenset(old.key for old in ours), frozenset(theirs)
            first, *others = orders.get((*places, *shape)) or [{}]
            if len(first) > 1 and all(other == first for other in others):
                added |= {old: theirs[first[old.key]] for old in ours}
    added = one_to_one(pair for pair in added.items() if pair not in found.refused)
    found.moves |= added
    found.backed |= added.items()
    return bool(added)


class Consumers:
    """What reads an object has its value stored. With any object of the type at a new address,
    the plan shows which reader gets its value, and that reader's old value shows whose it was."""

    def __init__(self, found: Matching) -> None:
        self.found = found
        self._awaited: defaultdict[Goal, set[Path]] = defaultdict(set)  # Once unknown in a plan.
        self._probes: Pairs = {}
        self._probed: set[InstanceAddress] = set()

    def look(self) -> bool:
        """At the latest plans. True if they were of probes, and so must be made again."""
        found = self.found
        for goal, change in found.changes():
            if change.effect.before and change.effect.unknown:
                self._awaited[goal] |= change.effect.unknown
        probes, self._probes = self._probes, {}
        told = self._told([*guesses(found), *(self._probed if probes else ())])
        for old in probes:
            del found.moves[old]
        taken = set(found.moves.values())
        free = {o: g for o, g in told.items() if o not in found.moves and g not in taken}
        found.moves |= {o: g for o, g in free.items() if o in found.candidates([o], [g])[g]}
        found.backed |= told.items()
        return bool(probes)

    def probe(self) -> bool:
        """Pairs the tied objects in any order, for one plan."""
        for olds, goals in ties(self.found) if self._awaited else ():
            if not self._probed.issuperset(olds):
                self._probes |= dict(zip(olds, goals, strict=False))
                self._probed.update(olds)
        self.found.moves |= self._probes
        return bool(self._probes)

    def _told(self, olds: list[InstanceAddress]) -> Pairs:
        found, holders = self.found, defaultdict[str, set[InstanceAddress]](set)
        for old in olds:
            values = (value for _, value in leaves(found.destroyed[old].before))
            given = (
                {value for _, value in found.facts(found.moves[old])} if old in found.moves else ()
            )
            for value in values:
                if (
                    isinstance(value, str)
                    and len(value) >= _SHORTEST_TELLING
                    and value not in given
                ):
                    holders[value].add(old)
        owners = {value: each.pop() for value, each in holders.items() if len(each) == 1}
        return one_to_one(self._evidence(owners)) if owners else {}

    def _evidence(self, owners: dict[str, InstanceAddress]) -> Iterator[Pair]:
        def owners_in(text: object) -> list[InstanceAddress]:
            """In the order in which their values stand there."""
            if not isinstance(text, str) or text in owners or len(owners) > _MOST_SOUGHT:
                return [owners[text]] if isinstance(text, str) and text in owners else []
            return [owners[v] for v in sorted((v for v in owners if v in text), key=text.index)]

        for goal, change in self.found.changes():
            if goal not in self._awaited:
                continue
            before = dict(leaves(change.effect.before))
            for path, value in leaves(change.effect.after):
                if is_under(path, self._awaited[goal]):
                    was, now = owners_in(before.get(path)), owners_in(value)
                    for old, stand_in in zip(was, now, strict=True) if len(was) == len(now) else ():
                        if (place := self.found.moves.get(stand_in)) and place != goal:
                            yield old, place
