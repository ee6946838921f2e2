"""Moving or removing whole modules, along with the parts of them that hold no objects."""

from collections.abc import Container

from statekit.address.model import InstanceAddress, ModulePath
from statekit.address.pattern import Match
from statekit.edit.draft import Draft
from statekit.state.model import State

InstanceMoves = dict[InstanceAddress, InstanceAddress]
ModuleMoves = dict[ModulePath, ModulePath]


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
