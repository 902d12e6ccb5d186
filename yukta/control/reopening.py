"""Which nodes of an old run go on in its retry or recovery, and which keep their end."""

from collections.abc import Iterable, Sequence

from yukta.definition.graph import GraphNode
from yukta.journal import Fault, RunRecord
from yukta.runtime.pairing import INCOMPLETE_PAIRS
from yukta.status import Status


def with_descendants(nodes: Iterable[GraphNode]) -> set[GraphNode]:
    found, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += (edge.target for edge in node.out_edges)
    return found


def nodes_to_reopen(
    old: RunRecord, nodes: Sequence[GraphNode], failed: GraphNode | None, holding: set[GraphNode]
) -> set[GraphNode]:
    """*failed* is the node that is retried, and *holding* are those with unfinished messages."""
    mended = _faults_to_mend(old, nodes, failed)
    unfinished = with_descendants(
        node
        for node in nodes
        if (end := old.ends.get(node.index)) is None
        or end.status in (Status.CANCELLED, Status.STOPPED)
        or end.fault in mended
        or (node in holding and end.fault is None)
    )
    return unfinished - _left_behind(old, nodes).keys()


def pairing_obstacle(
    old: RunRecord, nodes: Sequence[GraphNode], failed: GraphNode | None
) -> str | None:
    """Why going on from *old* would bring a join the other halves of pairs that it has sent."""
    for node, join in _left_behind(old, nodes).items():
        fault = old.ends[node.index].fault
        if fault is not None and fault in _faults_to_mend(old, nodes, failed):
            return (
                f"the join {join.id!r} went on without node {node.id!r}, so a retry would pair"
                f" its messages again; use restart(from_node={fault.node_id!r})"
            )
    return None


def _left_behind(old: RunRecord, nodes: Sequence[GraphNode]) -> dict[GraphNode, GraphNode]:
    """The failed and stopped nodes that a join has gone on without, each with that join."""
    found = {}
    for join in (nodes[i] for i, counts in old.tallies.items() if INCOMPLETE_PAIRS in counts):
        for node in sorted((*join.before_join, join), key=lambda node: node.index):
            end = old.ends.get(node.index)
            if end and (end.status is Status.STOPPED or (end.fault and node is not join)):
                found[node] = join
    return found


def _faults_to_mend(
    old: RunRecord, nodes: Sequence[GraphNode], failed: GraphNode | None
) -> set[Fault | None]:
    """A failure that a join rule absorbed stays one, unless it is the one being retried."""
    chosen = _vital(nodes) | {failed}
    faults = {end.fault for index, end in old.ends.items() if nodes[index] in chosen}
    return {*faults, old.fault} - {None}


def _vital(nodes: Iterable[GraphNode]) -> set[GraphNode]:
    """The nodes whose failure no join rule would keep from a terminal."""
    found, waiting = set(), [node for node in nodes if node.is_terminal]
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            if node.policy.trigger == "ALL_SUCCESS":
                waiting += (edge.source for edge in node.in_edges if edge.source)
    return found
