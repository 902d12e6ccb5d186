"""A workflow compiled once, for all of its runs."""

from yukta.definition.graph import Graph, GraphNode
from yukta.definition.records import WorkflowDefinition
from yukta.journal import NodeOutline, Outline
from yukta.nodes import Collector, Role
from yukta.outcomes import SKIP
from yukta.runtime.caller import Caller
from yukta.runtime.frames import frame_for, long_frames_for


class Plan:
    def __init__(self, session_id: str, graph: Graph, default_timeout: float) -> None:
        definition, nodes = graph.definition, graph.nodes
        self.graph = graph
        self.revision: object = None  # of the `Workflow` that was last found to be the same
        self.frames = [frame_for(node) for node in nodes]
        self.long_frames = long_frames_for(nodes)
        self.callers = [Caller.of(node) for node in nodes]
        self.terminal_count = sum(node.is_terminal for node in nodes)
        own_timeout = definition.timeout_seconds
        self.timeout = default_timeout if own_timeout is None else own_timeout
        # These have something to say even if no message ever reaches them.
        self.speak_when_empty = frozenset(
            node
            for node in nodes
            if isinstance(node.behaviour, Collector) and node.behaviour.when_empty() is not SKIP
        )
        self.called_workflows = {id for node in nodes for id in node.traits.workflows}
        self.hooks = [(node.traits.hook, node) for node in nodes if node.traits.hook is not None]
        self.sources = _sources(nodes)
        self.outline = Outline(
            session_id,
            definition.workflow_id,
            definition.hash(),
            definition.to_json(),
            tuple(NodeOutline(n.id, n.type_name, n.role, dict(n.traits.report)) for n in nodes),
        )


def _sources(nodes: list[GraphNode]) -> list[GraphNode]:
    """What `DRAIN` ends: the triggers, and generator functions that no other stream feeds."""
    streaming: set[GraphNode | None] = set()
    sources = []
    for node in nodes:
        fed_by_stream = any(edge.source in streaming for edge in node.in_edges)
        if fed_by_stream or node.splits:
            streaming.add(node)
        generates = node.traits.source and node.style.streams and not fed_by_stream
        if generates or (node.role is Role.TRIGGER and node.style.streams):
            sources.append(node)
    return sources


# Stands in for the plan of a recovered run whose code has not been given yet.
NO_PLAN = Plan("", Graph(WorkflowDefinition(workflow_id="none", nodes=()), []), 0)
