"""What the plans so far would destroy and create, and which of those have been paired."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from msgspec import Struct, field

from statekit.address.model import InstanceAddress, listing_order
from statekit.address.paths import Path, format_path
from statekit.diff.secrets import is_under
from statekit.state.objects import leaves
from statekit.terraform.plan import Effect, PlannedChange, TerraformPlan

KnownValues = frozenset[tuple[Path, Any]]


class Goal(NamedTuple):
    """An address that a configuration wants an object at."""

    address: InstanceAddress
    into: str | None = None  # The other root that has it.

    def __str__(self) -> str:
        return f"{self.address} (in {self.into})" if self.into else str(self.address)


Pairs = dict[InstanceAddress, Goal]
Candidates = dict[Goal, list[InstanceAddress]]  # Goals that agree with one another share a list.


def own_name(address: InstanceAddress) -> object:
    """All of an address that stays when its modules are only renamed."""
    keys = [key for _, key in address.resource.module if key is not None]
    return keys, address.resource.local, address.key


def known_values(
    values: Any, unknown: Iterable[Path] = (), identity: str | None = None
) -> KnownValues:
    """Providers store null, "", false, 0 or [] alike for an argument that was left out."""
    hidden = set(unknown)
    known = ((p, v) for p, v in leaves(values) if v and not is_under(p, hidden))
    if identity is None:
        return frozenset(known)
    prefixes = (f"{identity}.", f"{identity}[")
    return frozenset((p, v) for p, v in known if f"{format_path(p)}.".startswith(prefixes))


class Matching(Struct):
    """For one state. Its objects go by the addresses that they have in the real state."""

    identities: Mapping[str, str]  # For a type, the one attribute to pair it by.
    is_a_split: bool = False  # Then another root may take what a `removed` block lets go.
    destroyed: dict[InstanceAddress, Effect] = field(default_factory=dict)
    kept: dict[InstanceAddress, Effect] = field(default_factory=dict)
    new: dict[Goal, Effect] = field(default_factory=dict)
    moves: Pairs = field(default_factory=dict)
    made: Pairs = field(default_factory=dict)  # Moves that the state has had already.
    reimports: Pairs = field(default_factory=dict)
    actions: dict[Goal, str] = field(default_factory=dict)  # In the latest plan of each root.
    # Pairs that stand only if the next plan changes none of these.
    on_trial: dict[InstanceAddress, list[Goal]] = field(default_factory=dict)
    refused: set[tuple[InstanceAddress, Goal]] = field(default_factory=set)
    contested: dict[InstanceAddress, list[Goal]] = field(default_factory=dict)
    # Pairs that another object vouches for: their module, a sibling, or what reads them.
    backed: set[tuple[InstanceAddress, Goal]] = field(default_factory=set)
    plans: dict[str | None, TerraformPlan] = field(default_factory=dict)  # The latest of each.

    def changes(self) -> Iterator[tuple[Goal, PlannedChange]]:
        for into, plan in self.plans.items():
            yield from ((Goal(c.address, into), c) for c in plan.changes if not c.is_deposed)

    def take(self, plan: TerraformPlan, into: str | None) -> None:
        """A plan of one root, made after all the moves so far."""
        arrived, self.plans[into] = set(self.moves.values()), plan
        self.new = {g: e for g, e in self.new.items() if g.into != into or g in arrived}
        self.actions = {goal: action for goal, action in self.actions.items() if goal.into != into}
        if into is None:
            self.destroyed = {a: e for a, e in self.destroyed.items() if a in self.moves}
        changes = sorted(
            (c for c in plan.changes if not c.is_deposed), key=lambda c: listing_order(c.address)
        )
        counted = {
            c.address.resource
            for c in changes
            if c.effect.before and isinstance(c.address.key, int)
        }
        for change in changes:
            address, action = change.address, change.effect.action
            if action == "delete" and address.key is None and address.resource in counted:
                address = address._replace(
                    key=0
                )  # 0.12 reports the destruction of x[0] with no index.
            self.actions[goal := Goal(address, into)] = action
            if action == "create" and goal not in arrived:
                self.new[goal] = change.effect
            elif into is None and goal not in arrived:
                is_going = action == "delete" or (action == "forget" and self.is_a_split)
                side = self.destroyed if is_going else self.kept
                side[change.moved_from or address] = change.effect

    def unpair(self, old: InstanceAddress) -> None:
        self.refused.add((old, self.moves.pop(old)))
        self.on_trial.pop(old, None)

    def unpaired(self) -> tuple[list[InstanceAddress], list[Goal]]:
        paired = self.moves | self.reimports
        taken = set(paired.values())
        olds = [old for old in self.destroyed if old not in paired and old not in self.contested]
        return olds, [goal for goal in self.new if goal not in taken]

    def guesses(self) -> Pairs:
        """Pairs that change a name or a key, although no argument singles the object out."""
        marks = {
            goal: (goal.address.resource.type, self.facts(goal), frozenset(self.new[goal].unknown))
            for goal in self.moves.values()
        }
        uses = Counter(marks.values())

        def is_named(goal: Goal) -> bool:
            return any(isinstance(value, str) and len(value) > 1 for _, value in marks[goal][1])

        return {
            old: goal
            for old, goal in self.moves.items()
            if own_name(old) != own_name(goal.address)
            if uses[marks[goal]] > 1 or not is_named(goal)
        }

    def facts(self, goal: Goal) -> KnownValues:
        effect = self.new[goal]
        return known_values(
            effect.after, effect.unknown, self.identities.get(goal.address.resource.type)
        )

    def candidates(self, olds: Iterable[InstanceAddress], goals: Iterable[Goal]) -> Candidates:
        """For each goal, those of the objects that agree with all that is known of it."""
        by_type: defaultdict[str, list[InstanceAddress]] = defaultdict(list)
        for address in olds:
            by_type[address.resource.type].append(address)
        indexes: dict[
            tuple[str, frozenset[Path]], defaultdict[KnownValues, list[InstanceAddress]]
        ] = {}
        candidates: Candidates = {}
        for goal in goals:
            kind, unknown = goal.address.resource.type, frozenset(self.new[goal].unknown)
            identity = self.identities.get(kind)
            if (kind, unknown) not in indexes:
                index = indexes[kind, unknown] = defaultdict(list)
                for old in by_type[kind]:
                    before = (self.destroyed.get(old) or self.kept[old]).before
                    index[known_values(before, unknown, identity)].append(old)
            facts = self.facts(goal)
            candidates[goal] = (
                indexes[kind, unknown].get(facts, []) if facts or not identity else []
            )
        return candidates
