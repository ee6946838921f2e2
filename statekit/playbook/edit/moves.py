"""From a pattern's matches and a target to the moves of instances, resources and modules."""

from collections import defaultdict
from collections.abc import Container

from statekit.address.model import InstanceAddress, ModulePath
from statekit.address.pattern import Match, Pattern
from statekit.errors import Problems, StatekitError
from statekit.playbook.edit.draft import Draft
from statekit.playbook.edit.subject import Subject
from statekit.playbook.edit.templates import Template
from statekit.state.model import State

InstanceMoves = dict[InstanceAddress, InstanceAddress]
ModuleMoves = dict[ModulePath, ModulePath]


def check_kinds(source: Pattern, target: Pattern) -> None:
    if bool(source.resource) != bool(target.resource):
        raise StatekitError(
            f"cannot move {source} to {target}: only one of them is a module",
            "To move a resource into a module, give its whole new address: module.m.TYPE.NAME.",
        )


def resource_moves(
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
            check_kinds(source, pattern)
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


def moves_under(matches: list[Match], modules: ModuleMoves) -> InstanceMoves:
    moves: InstanceMoves = {}
    for match in matches:
        resource, key = match.address
        module = modules[match.module] + resource.module[match.depth :]
        moves[match.address] = InstanceAddress(resource._replace(module=module), key)
    return moves


def move_with_modules(
    draft: Draft, moves: InstanceMoves, modules: ModuleMoves, destination: Draft
) -> None:
    vacated = {
        old: new if destination is draft else None
        for old, new in modules.items()
        if (old != new or destination is not draft) and is_vacated(draft.state, old, moves)
    }
    draft.move(moves, destination)
    draft.move_empty_parts(vacated)


def is_vacated(state: State, module: ModulePath, leaving: Container[InstanceAddress]) -> bool:
    return all(
        InstanceAddress(resource, key) in leaving
        for resource in state.beneath(module)
        for key in state.resources[resource].instances
    )
