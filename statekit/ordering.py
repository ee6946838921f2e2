"""Graphs of what must come before what."""

from collections.abc import Collection, Hashable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def without_cycles(
    wishes: Mapping[T, Collection[T]], musts: Mapping[T, Collection[T]] | None = None
) -> tuple[dict[T, set[T]], list[list[T]]]:
    """Both map a node to those before it. Gives them merged, and the cycles for which one wish
    was dropped. `musts` alone has none."""
    musts = musts or {}
    graph = {node: {*wishes.get(node, ()), *musts.get(node, ())} for node in {**wishes, **musts}}
    cycles: list[list[T]] = []
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return graph, cycles
        except CycleError as error:
            cycles.append(error.args[1])
            earlier, node = next(p for p in pairwise(cycles[-1]) if p[0] not in musts.get(p[1], ()))
            graph[node].remove(earlier)
