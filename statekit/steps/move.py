"""`move`: instances, resources or modules to new addresses, in this state or another."""

from collections import defaultdict
from dataclasses import dataclass

from statekit.address.model import InstanceAddress, ModulePath, ModuleStep, format_module
from statekit.address.pattern import Match, Pattern
from statekit.edit.draft import Draft
from statekit.edit.module_moves import InstanceMoves, ModuleMoves, move_with_modules, moves_under
from statekit.edit.selection import Filter
from statekit.edit.spec import Scope, Spec
from statekit.edit.subject import Subject
from statekit.edit.templates import Template
from statekit.errors import Problems, StatekitError, some
from statekit.state.model import State


@dataclass(frozen=True, slots=True)
class Move:
    pairs: list[tuple[Pattern, Template]]
    filter: Filter
    into: str | None
    create: bool

    @classmethod
    def of(cls, spec: Spec) -> "Move":
        given = spec.fields.get("pairs") or {spec.fields["from"]: spec.fields["to"]}
        pairs = [(spec.wrap(old).pattern(), spec.target(new)) for old, new in given.items()]
        for source, target in pairs:
            if shape := target.shape():
                _check_kinds(source, shape)
        return cls(pairs, Filter.of(spec), spec.text("into"), spec.flag("create"))

    def run(self, scope: Scope) -> None:
        draft = scope.draft
        destination = scope.destination(self.into) if self.into else draft
        moves: InstanceMoves = {}
        modules: ModuleMoves = {}
        problems = Problems()
        for source, target in self.pairs:
            with problems:
                found = self._resolve(scope, destination, source, target, modules)
                if twice := [address for address in found if address in moves]:
                    problems.add(f"two pairs move {some(twice)}", "Name each source once.")
                moves |= found
        problems.raise_any()
        if destination is not draft and moves:
            _check_compatible(draft, destination, moves)
        move_with_modules(draft, moves, modules, destination)

    def _resolve(
        self,
        scope: Scope,
        destination: Draft,
        source: Pattern,
        target: Template,
        modules: ModuleMoves,
    ) -> InstanceMoves:
        state = scope.draft.state
        matches = self.filter.select(state, source)
        if not matches:
            shape = target.shape()
            if shape and destination.state.select(shape):
                scope.already_applied(f"nothing matches {source}, and {shape} exists")
            else:
                self.filter.nothing_matched(scope, source)
            return {}
        if source.resource:
            moves = _resource_moves(state, source, target, matches)
        else:
            found = _module_moves(state, source, target, matches)
            modules |= found
            moves = moves_under(matches, found)
        if destination is scope.draft and all(old == new for old, new in moves.items()):
            scope.already_applied(f"all that {source} matches is in its new place")
        return moves


def _check_kinds(source: Pattern, target: Pattern) -> None:
    if bool(source.resource) != bool(target.resource):
        raise StatekitError(
            f"cannot move {source} to {target}: only one of them is a module",
            "To move a resource into a module, give its whole new address: module.m.TYPE.NAME.",
        )


def _resource_moves(
    state: State, source: Pattern, target: Template, matches: list[Match]
) -> InstanceMoves:
    moves: InstanceMoves = {}
    problems = Problems()
    keyed_targets: defaultdict[object, list[InstanceAddress]] = defaultdict(list)
    for match in matches:
        old = match.address
        siblings = state.resources[old.resource].instances
        if source.key is None and old.key is not None and None in siblings:
            continue  # As in Terraform, the bare name then means the instance with no key.
        with problems:
            pattern = target.pattern(Subject.of(state, match))
            _check_kinds(source, pattern)
            new = pattern.fill(match.captures)[1]
            assert new is not None
            if source.key is None and new.key is None:
                new = InstanceAddress(new.resource, old.key)
            elif source.key is None:
                keyed_targets[old.resource, new].append(old)
            moves[old] = new
    for instances in keyed_targets.values():
        if len(instances) > 1 and moves[instances[0]] in instances:
            # Already moved, and it has gained instances since.
            moves |= {old: old for old in instances}
        elif len(instances) > 1:
            problems.add(
                f"cannot move the {len(instances)} instances of {instances[0].resource} "
                f"to the one address {moves[instances[0]]}",
                "Name one instance, or use a `rekey` step to give each a key.",
            )
    problems.raise_any()
    return moves


def _module_moves(
    state: State, source: Pattern, target: Template, matches: list[Match]
) -> ModuleMoves:
    moves: ModuleMoves = {}
    taken: dict[ModulePath, ModulePath] = {}
    problems = Problems()
    for old, match in {match.module: match for match in matches}.items():
        with problems:
            subject = Subject(format_module(old), old[-1].key, match.captures, state, None)
            pattern = target.pattern(subject)
            _check_kinds(source, pattern)
            new = pattern.fill(match.captures)[0]
            if source.last_key is None and new[-1].key is None:
                new = (*new[:-1], ModuleStep(new[-1].name, old[-1].key))
            if taken.setdefault(new, old) != old:
                problems.add(
                    f"{format_module(taken[new])} and {format_module(old)} "
                    f"would collide at {format_module(new)}",
                    "Name one instance of the module, or use a `rekey` step.",
                )
            moves[old] = new
    problems.raise_any()
    return moves


def _check_compatible(source_draft: Draft, destination: Draft, moves: InstanceMoves) -> None:
    """The destination's Terraform silently drops a resource whose provider it cannot read."""
    if source_draft.state.format != destination.state.format:
        raise StatekitError(
            f"this state is in format {source_draft.state.format}, "
            f"and {destination.location} in format {destination.state.format}",
            "Both states must have the same format. Run `statekit upgrade` on the older one.",
        )
    given = {source_draft.state.provider(address) for address in moves}
    used = destination.state.providers()
    is_short = {provider.is_short for provider in used} or {destination.state.writer < (0, 13)}
    registries = {p.source.host for p in used if (p.source.host or "").startswith("registry.")}
    for provider in given - used:
        host = provider.source.host or ""
        other_registry = registries and host.startswith("registry.") and host not in registries
        new_state = destination.state.serial == 0 and not used
        if (provider.is_short not in is_short and not new_state) or other_registry:
            raise StatekitError(
                f"{destination.location} does not spell providers as this state does: {provider}",
                "Both states must name providers in the same way. Run `statekit upgrade` on one.",
            )
