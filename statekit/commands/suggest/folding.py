"""Turns pairs into steps that hold for every state: rules where it can, and lists as a last resort.

A module is given its new keys first, and moved last. In between, its resources are put right where
they are, since a step cannot follow them into another state.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from statekit.address.model import InstanceAddress, ModulePath, format_module
from statekit.address.pattern import Pattern, StepPattern
from statekit.address.tokens import ANY_KEY
from statekit.commands.suggest.key_rules import Member, key_fields, listed_keys
from statekit.commands.suggest.move_rules import any_keys, joined_keys, keys_of, move_targets
from statekit.commands.suggest.rehearsal import Environment, Expectation, at_its_goal, rehearse
from statekit.errors import some
from statekit.playbook.writer import DraftStep, literal_address, literal_text
from statekit.verify.matching import Goal


class Home(NamedTuple):
    """Where a whole module instance goes."""

    module: ModulePath
    into: str | None


Homes = dict[Environment, dict[ModulePath, Home]]


class _Relocation(NamedTuple):
    call: Pattern
    homes: Homes
    goals: dict[Environment, dict[InstanceAddress, Goal]]  # As they are once it has been made.


class Folder:
    def __init__(self, environments: Sequence[Environment], new_states: set[str]) -> None:
        self.environments, self.new_states = environments, new_states
        self.steps: list[DraftStep] = []
        self.differences: list[str] = []  # What no one step can do in all the states.

    def fold(self) -> None:
        relocations, visited = list[_Relocation](), set[Pattern]()
        while calls := self._calls() - visited:
            depth = min(len(call.steps) for call in calls)
            for call in sorted((c for c in calls if len(c.steps) == depth), key=str):
                visited.add(call)
                relocations += self._rekey_module(call)
        for family in self._families():
            self._rekey_resource(family)
        self._move_resources()
        for relocation in reversed(relocations):
            self._relocate(relocation)
        self._list_the_rest(is_last=True)

    def _try(
        self, kind: str, fields: dict[str, object], is_expected: Expectation, *comments: str
    ) -> bool:
        step = DraftStep(kind, fields, list(comments))
        if holds := rehearse(self.environments, step, is_expected):
            self.steps.append(step)
        return holds

    def _move(self, pairs: Mapping[str, str], into: str | None, *comments: str) -> bool:
        fields: dict[str, object] = {"pairs": dict(pairs)}
        if len(pairs) == 1:
            fields = dict(zip(("from", "to"), *pairs.items(), strict=True))
        fields |= {"into": literal_text(into)} if into else {}
        fields |= {"create": True} if into in self.new_states else {}
        return self._try("move", fields, at_its_goal, *comments)

    @property
    def _warning_of_a_list(self) -> str:
        whom = "this state" if len(self.environments) == 1 else "these states"
        return f"No rule gives these keys, so they hold for {whom} alone."

    def _pending(self) -> Iterator[tuple[Environment, InstanceAddress, Goal]]:
        for each in self.environments:
            yield from ((each, at, goal) for at, goal in each.members() if goal != Goal(at))

    def _calls(self) -> set[Pattern]:
        paths = {address.resource.module for _, address, _ in self._pending()}
        return {_call(path[:depth]) for path in paths for depth in range(1, len(path) + 1)}

    def _families(self) -> list[Pattern]:
        """Each is a resource, in all the instances of its module."""
        return sorted({any_keys(at).without_last_key() for _, at, _ in self._pending()}, key=str)

    def _rekey(self, pattern: Pattern, members: list[Member], *, may_list: bool = True) -> bool:
        def place(member: Member) -> object:
            return member.draft, member.match.module if member.is_module else member.match.address

        keys, depth = {place(member): member.key for member in members}, len(pattern.steps)
        if all(member.subject.key == member.key for member in members):
            return False
        now_at = {
            (e, e.origin(m.address)): m
            for e in self.environments
            for m in e.draft.state.select(pattern)
        }

        def has_its_key(environment: Environment, origin: InstanceAddress, new: Goal) -> bool:
            match = now_at[environment, origin]
            if pattern.resource:
                return keys[environment.draft, match.address] == new.address.key
            return (
                keys[environment.draft, match.module] == new.address.resource.module[depth - 1].key
            )

        head = {"address": literal_address(pattern)}
        if any(self._try("rekey", head | fields, has_its_key) for fields in key_fields(members)):
            return True
        listed = listed_keys(members) if may_list and len(members) > 1 else None
        return bool(
            listed and self._try("rekey", head | listed, has_its_key, self._warning_of_a_list)
        )

    def _rekey_module(self, call: Pattern) -> Iterator[_Relocation]:
        found = {each: _homes(each, call) for each in self.environments}
        if _is_one_call(home for homes in found.values() for home in homes.values()):
            members = [
                Member(each.draft, match, home.module[-1].key, is_module=True)
                for each, homes in found.items()
                for module, match in {m.module: m for m in each.draft.state.select(call)}.items()
                if (home := homes.get(module)) and home.module
            ]
            if members and self._rekey(call, members):
                found = {each: _homes(each, call) for each in self.environments}
        leaving: Homes = {
            each: {old: home for old, home in homes.items() if home and home != (old, None)}
            for each, homes in found.items()
        }
        if any(leaving.values()):
            yield _Relocation(call, leaving, {each: dict(each.goals) for each in leaving})
            for each, homes in leaving.items():
                _aim_inside(each, homes, len(call.steps))

    def _relocate(self, relocation: _Relocation) -> None:
        for each, goals in relocation.goals.items():
            each.goals = goals
        moves = [pair for homes in relocation.homes.values() for pair in homes.items()]
        module, into = moves[0][1]
        whole = {
            literal_address(relocation.call): literal_address(_call(module)) if module else "root"
        }
        if _is_one_call(home for _, home in moves) and self._move(whole, into):
            return
        for into in dict.fromkeys(home.into for _, home in moves):
            chosen = [(old, home.module) for old, home in moves if home.into == into]
            pairs = {
                literal_address(format_module(old)): literal_address(format_module(new) or "root")
                for old, new in chosen
            }
            changes_keys = any(new and old[-1].key != new[-1].key for old, new in chosen)
            self._move(pairs, into, *[self._warning_of_a_list] * changes_keys)
        self._list_the_rest(is_last=False)

    def _members(self, family: Pattern) -> list[tuple[Member, Goal]]:
        return [
            (Member(each.draft, match, goal.address.key), goal)
            for each in self.environments
            for match in each.draft.state.select(family)
            if (goal := each.goal(match.address))
        ]

    def _rekey_resource(self, family: Pattern) -> None:
        members = self._members(family)
        if len({(any_keys(goal.address), goal.into) for _, goal in members}) > 1:
            return
        if all(
            keys_of(m.match.address.resource) == keys_of(g.address.resource) for m, g in members
        ):
            self._rekey(family, [member for member, _ in members])
        elif not any(move_targets(members)) and (joined := joined_keys(members)):
            # A move cannot read another resource, so the keys come first, joined into one.
            self._rekey(family, joined, may_list=False)

    def _move_resources(self) -> None:
        plain: defaultdict[str | None, dict[str, str]] = defaultdict(dict)
        for family in self._families():
            members = self._members(family)
            if len({(any_keys(goal.address), goal.into) for _, goal in members}) > 1:
                continue
            first, into = members[0][1]
            if all(
                (keys_of(m.match.address.resource), m.match.address.key)
                == (keys_of(goal.address.resource), goal.address.key)
                for m, goal in members
            ):
                plain[into][literal_address(family)] = literal_address(
                    any_keys(first).without_last_key()
                )
            else:
                any(self._move({source: target}, into) for source, target in move_targets(members))
        for into, pairs in plain.items():
            if not self._move(pairs, into):
                for source, target in pairs.items():
                    self._move({source: target}, into)
        self._list_the_rest(is_last=False)

    def _list_the_rest(self, *, is_last: bool) -> None:
        rest: defaultdict[object, list[tuple[Environment, InstanceAddress, Goal]]] = defaultdict(
            list
        )
        for each, address, goal in self._pending():
            rest[address.resource.in_configuration, goal.into].append((each, address, goal))
        for moves in rest.values():
            pairs = {literal_address(at): literal_address(goal.address) for _, at, goal in moves}
            changes_keys = any(
                (*keys_of(at.resource), at.key)
                != (*keys_of(goal.address.resource), goal.address.key)
                and isinstance(at.key, int)
                for _, at, goal in moves
            )
            comments = [self._warning_of_a_list] * changes_keys
            if not self._move(pairs, moves[0][2].into, *comments) and is_last:
                self.differences.append(self._difference(moves))

    def _difference(self, moves: list[tuple[Environment, InstanceAddress, Goal]]) -> str:
        needs = []
        for each in self.environments:
            own = some((f"{at} -> {goal}" for found, at, goal in moves if found is each), 4)
            needs.append(f"{each.name} needs {own or 'no move'}")
        resource = moves[0][1].resource.in_configuration
        return f"no one step can move {resource} in every state: {'; '.join(needs)}"


def _call(path: ModulePath) -> Pattern:
    """Every instance of that module, in every instance of its parents."""
    parents = (StepPattern(name, None if key is None else ANY_KEY) for name, key in path[:-1])
    return Pattern(False, (*parents, StepPattern(path[-1].name, None)), None, None)


def _is_one_call(homes: Iterable[Home | None]) -> bool:
    found = {home and (home.module and _call(home.module), home.into) for home in homes}
    return len(found) == 1 and None not in found


def _homes(environment: Environment, call: Pattern) -> dict[ModulePath, Home | None]:
    """None for a module instance whose objects go different ways."""
    inside: defaultdict[ModulePath, list[tuple[InstanceAddress, Goal]]] = defaultdict(list)
    for match in environment.draft.state.select(call):
        if goal := environment.goal(match.address):
            inside[match.module].append((match.address, goal))
    homes = {module: _home(module, members) for module, members in inside.items()}
    uses = Counter(homes.values())
    return {module: home if uses[home] == 1 else None for module, home in homes.items()}


def _home(module: ModulePath, members: list[tuple[InstanceAddress, Goal]]) -> Home | None:
    depth, names = len(module), _names(module)
    if all(not g.into and _names(g.address.resource.module[:depth]) == names for _, g in members):
        found = {Home(goal.address.resource.module[:depth], None) for _, goal in members}
        return found.pop() if len(found) == 1 else None
    # Another name: it is where the resources that kept their own names went.
    votes: list[Home | None] = []
    for old, (new, into) in members:
        inner, path = old.resource.module[depth:], new.resource.module
        cut = len(path) - len(inner)
        is_alike = (
            cut >= 0
            and _names(path[cut:]) == _names(inner)
            and old.resource[1:] == new.resource[1:]
        )
        votes.append(Home(path[:cut], into) if is_alike else None)
    found = set(filter(None, votes))
    if len(found) != 1 or (None in votes and len(next(iter(found)).module) < depth):
        return None
    home = found.pop()
    places = {Home(g.address.resource.module[: len(home.module)], g.into) for _, g in members}
    return home if places == {home} else None


def _names(path: ModulePath) -> list[str]:
    return [step.name for step in path]


def _aim_inside(environment: Environment, homes: Mapping[ModulePath, Home], depth: int) -> None:
    """Until the module itself moves, each goal is the same place inside it as it is now."""
    for address, goal in list(environment.members()):
        if home := homes.get(module := address.resource.module[:depth]):
            resource = goal.address.resource
            inside = resource._replace(module=module + resource.module[len(home.module) :])
            environment.goals[environment.origin(address)] = Goal(
                InstanceAddress(inside, goal.address.key)
            )
