"""Which resources of a state depend on which, and the cycles that Terraform cannot destroy."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from statekit.address.dependency import parse_dependency
from statekit.state.model import State

MAX_CYCLES = 20


def stored_dependencies(state: State) -> dict[str, set[str]]:
    """As the objects spell them, by each resource's address with no module keys."""
    graph: defaultdict[str, set[str]] = defaultdict(set)
    for address, resource in state.resources.items():
        needs = graph[address.in_configuration]
        for instance in resource.instances.values():
            needs.update(instance.dependencies)
    return graph


def resolved(graph: Mapping[str, set[str]]) -> dict[str, set[str]]:
    """Without what does not parse, and what is never in a state, such as an ephemeral resource."""
    stored = {text: parse_dependency(text) for text in set().union(*graph.values())}
    names = {text: found.name for text, found in stored.items() if found and found.is_stored}
    return {name: {names[t] for t in needs if t in names} for name, needs in graph.items()}


def cycles(resolved: Mapping[str, set[str]]) -> Iterator[list[str]]:
    graph = {name: needs - {name} for name, needs in resolved.items()}
    for _ in range(MAX_CYCLES):
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            yield sorted(set(error.args[1]))
            graph |= {name: set() for name in error.args[1]}


def cycles_of(state: State) -> list[list[str]]:
    return list(cycles(resolved(stored_dependencies(state))))
