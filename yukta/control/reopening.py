"""Which nodes of an old run go on in its retry or recovery, and which keep their end.

A join or a `collect()` that has gone on without a node cannot take back what it sent. So that node
is *left behind*: its messages would make half pairs, or a second list.
"""

from collections.abc import Callable, Container, Iterable

from yukta.definition.graph import GraphNode
from yukta.journal import Fault, RunRecord
from yukta.runtime.pairing import INCOMPLETE_PAIRS
from yukta.runtime.plan import Plan
from yukta.status import Status


def with_descendants(nodes: Iterable[GraphNode], but: Container[GraphNode] = ()) -> set[GraphNode]:
    found, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found and node not in but:
            found.add(node)
            waiting += (edge.target for edge in node.out_edges)
    return found


def nodes_to_reopen(
    old: RunRecord, plan: Plan, failed: GraphNode | None, holding: set[GraphNode]
) -> set[GraphNode]:
    """*failed* is the node that is retried, and *holding* are those with unfinished messages."""
    mended = _faults_to_mend(old, plan, failed)
    unfinished = (
        node
        for node in plan.graph.nodes
        if (end := old.ends.get(node.index)) is None
        or end.status in (Status.CANCELLED, Status.STOPPED)
        or end.fault in mended
        or (node in holding and end.fault is None)
    )
    return with_descendants(unfinished, but=_left_behind(old, plan))


def gone_on_without(
    old: RunRecord, plan: Plan, failed: GraphNode | None
) -> tuple[GraphNode, str | None] | None:
    """A node that went on after a failure which a retry would mend, and the id of the culprit."""
    mended = _faults_to_mend(old, plan, failed)
    for node, combiner in _left_behind(old, plan).items():
        if (fault := old.ends[node.index].fault) is not None and fault in mended:
            return combiner, fault.node_id
    return None


def _left_behind(old: RunRecord, plan: Plan) -> dict[GraphNode, GraphNode]:
    """Each with the join or collector that has gone on without it."""
    cut = [
        (node, end.fault)
        for node in plan.graph.nodes
        if (end := old.ends.get(node.index)) and end.gave_up
    ]
    found = {}
    for combiner in plan.graph.nodes if cut else ():
        if feeders := _settled_feeders(old, plan, combiner):
            fatal = _vital([combiner])
            for node, fault in cut:
                if node in feeders and not (fault and node in fatal):
                    found[node] = combiner
    return found


def _settled_feeders(old: RunRecord, plan: Plan, node: GraphNode) -> set[GraphNode]:
    """The nodes, itself included, from which *node* has taken its last word."""
    if INCOMPLETE_PAIRS in old.tallies.get(node.index, ()):
        return {node, *node.before_join}
    end = old.ends.get(node.index)
    if node in plan.speak_when_empty and end and end.status in (Status.SUCCESS, Status.STOPPED):
        return _with_ancestors([node], lambda _: True)
    return set()


def _faults_to_mend(old: RunRecord, plan: Plan, failed: GraphNode | None) -> set[Fault | None]:
    """A failure that a join rule absorbed stays one, unless it is the one being retried."""
    nodes = plan.graph.nodes
    chosen = _vital(node for node in nodes if node.is_terminal) | {failed}
    faults = {end.fault for index, end in old.ends.items() if nodes[index] in chosen}
    return {*faults, old.fault} - {None}


def _vital(targets: Iterable[GraphNode]) -> set[GraphNode]:
    """The nodes whose failure no join rule would keep from one of *targets*."""
    return _with_ancestors(targets, lambda node: node.policy.trigger == "ALL_SUCCESS")


def _with_ancestors(
    nodes: Iterable[GraphNode], through: Callable[[GraphNode], bool]
) -> set[GraphNode]:
    found, waiting = set(), list(nodes)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            if through(node):
                waiting += (edge.source for edge in node.in_edges if edge.source)
    return found
