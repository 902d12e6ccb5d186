"""Finding each join's origin, and the edges on which a dropped message concerns a join.

The origin is the nearest node that all of the join's paths cross. Between it and the join a
message stays one message, so its lineage and turns identify it on every path.
"""

from collections.abc import Iterator

from yukta.definition.graph import Graph, GraphNode
from yukta.nodes import Collector, Joiner


def trace_joins(graph: Graph) -> Iterator[tuple[GraphNode, str]]:
    """Annotate *graph*, and yield each join that could not pair its messages, with the reason."""
    joins = [node for node in graph.nodes if isinstance(node.behaviour, Joiner)]
    origins = _nearest_dominators(graph) if joins else {}
    for join in joins:
        if (origin := origins[join]) is None:
            yield join, "its parents come from different triggers, so nothing pairs their messages"
            continue
        between: set[GraphNode] = set()
        edges = list(join.in_edges)
        while edges:
            edge = edges.pop()
            edge.leads_to_join = True
            if edge.source and edge.source is not origin and edge.source not in between:
                between.add(edge.source)
                edges += edge.source.in_edges
        join.before_join = frozenset(between)
        for node in sorted(between, key=lambda node: node.index):
            node.within_join = True
            if fault := _unpairable(node):
                yield (
                    join,
                    (
                        f"cannot pair messages from {origin.id!r}, because {node.id!r} {fault}"
                        " on the way; move that node before the fork or after the join"
                    ),
                )
    for node in graph.nodes:
        node.joined_edges = [edge for edge in node.out_edges if edge.leads_to_join]
        if not set(node.joined_edges) <= set(node.plain_edges):
            node.plain_edges = []


def _unpairable(node: GraphNode) -> str | None:
    if isinstance(node.behaviour, Collector):
        return "gathers them"
    if node.splits:
        return "turns one into many"
    return "merges several paths" if node.merges else None


def _nearest_dominators(graph: Graph) -> dict[GraphNode, GraphNode | None]:
    nearest: dict[GraphNode, GraphNode | None] = {}
    for node in graph.nodes:
        common, *others = (edge.source for edge in node.in_edges)
        for other in others:
            while common and other and common is not other:
                if common.index > other.index:
                    common = nearest[common]
                else:
                    other = nearest[other]
            common = common if common is other else None
        nearest[node] = common
    return nearest
