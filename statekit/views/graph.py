"""A graph as text, Mermaid or DOT. An arrow leads from a node to one that it depends on."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from statekit.errors import plural
from statekit.results import Listing, Result
from statekit.views.style import Pen, as_entities, printable

Rows = list[dict[str, Any]]


def graph_lines(nodes: Rows, edges: Rows, pen: Pen) -> Iterator[str]:
    leaving: defaultdict[str, Rows] = defaultdict(list)
    for edge in edges:
        leaving[edge["from"]].append(edge)
    for node in nodes:
        size = plural(node["instances"], "instance")
        yield f"{pen(node['name'], 'bold')}  {pen(f'({size})', 'dim')}"
        yield from (f"  -> {pen(e['to'])}  ({e['count']:,})" for e in leaving[node["name"]])


def whole_graph(result: Result) -> tuple[Rows, Rows]:
    details = [state.details for state in result.states if isinstance(state, Listing)]
    return [n for d in details for n in d["nodes"]], [e for d in details for e in d["edges"]]


def _labels(nodes: Rows, edges: Rows) -> dict[str, tuple[str, list[str]]]:
    """By name, each node's ID and the lines of its label. One outside the fleet has no size."""
    sizes = {edge["to"]: list[str]() for edge in edges}
    sizes |= {node["name"]: [plural(node["instances"], "instance")] for node in nodes}
    return {name: (f"n{n}", [name, *sizes[name]]) for n, name in enumerate(sorted(sizes))}


def mermaid_lines(nodes: Rows, edges: Rows) -> Iterator[str]:
    labels = _labels(nodes, edges)
    yield "flowchart LR"
    for node, lines in labels.values():
        yield f'  {node}["{"<br>".join(as_entities(line, "#{};") for line in lines)}"]'
    for edge in edges:
        yield f"  {labels[edge['from']][0]} -->|{edge['count']}| {labels[edge['to']][0]}"


def dot_lines(nodes: Rows, edges: Rows) -> Iterator[str]:
    labels = _labels(nodes, edges)
    yield from ("digraph {", "  rankdir = LR", "  node [shape = box]")
    for node, lines in labels.values():
        label = "\\n".join(map(_in_dot, lines))
        yield f'  {node} [label = "{label}"]'
    for edge in edges:
        yield f"  {labels[edge['from']][0]} -> {labels[edge['to']][0]} [label = {edge['count']}]"
    yield "}"


def _in_dot(text: str) -> str:
    """Graphviz reads entities in a label too."""
    return printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
