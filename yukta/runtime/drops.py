"""Telling a join that a message will not come, so that it need not wait for the end of input."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from yukta.definition.graph import Edge, GraphNode
from yukta.messages import Envelope, Turns
from yukta.nodes import Joiner
from yukta.runtime.outputs_kept import note_dropped

if TYPE_CHECKING:
    from yukta.runtime.run import Run


def drop(
    run: "Run", node: GraphNode, envelopes: Sequence[Envelope], turns: Turns, by: GraphNode
) -> None:
    """*node* will send nothing for these messages."""
    if node.joined_edges and envelopes:
        note_dropped(run, node, envelopes, turns, by)
        tell_joins(run, node.joined_edges, envelopes, turns, by)


def tell_joins(
    run: "Run", edges: Iterable[Edge], envelopes: Sequence[Envelope], turns: Turns, by: GraphNode
) -> None:
    """These messages will not take *edges*."""
    ahead = list(edges)
    while ahead:
        edge = ahead.pop()
        node, station = edge.target, run.stations.get(edge.target.index)
        if not isinstance(node.behaviour, Joiner):
            if station is None or not station.is_muted:
                note_dropped(run, node, envelopes, turns, by)
                ahead += node.joined_edges
        elif _waits_on(run, edge):
            station = station or run.open_station(node)
            station.receive(edge, [None] * len(envelopes), envelopes, turns, by.index)


def _waits_on(run: "Run", edge: Edge) -> bool:
    """If a join goes on without *edge*, word of a drop would pair a message a second time."""
    if edge.source is None or (end := run.record.ends.get(edge.source.index)) is None:
        return True
    # A join that fails with its parent keeps the word for a retry.
    return end.fault is not None and edge.target.policy.trigger == "ALL_SUCCESS"
