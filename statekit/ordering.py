"""Graphs of what must come before what."""

from collections.abc import Collection, Hashable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def without_cycles(
    preferred: Mapping[T, Collection[T]], required: Mapping[T, Collection[T]] | None = None
) -> tuple[dict[T, set[T]], list[list[T]]]:
    """Both map a node to those before it. Gives them merged, and the cycles for which one preferred
    edge was dropped. `required` alone has none."""
    required = required or {}
    graph = {
        node: {*preferred.get(node, ()), *required.get(node, ())}
        for node in {**preferred, **required}
    }
    cycles: list[list[T]] = []
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return graph, cycles
        except CycleError as error:
            cycles.append(error.args[1])
            earlier, node = next(
                p for p in pairwise(cycles[-1]) if p[0] not in required.get(p[1], ())
            )
            graph[node].remove(earlier)
