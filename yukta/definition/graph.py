"""A checked workflow as linked objects. Once validation is done, nothing here changes."""

import zlib

from yukta.definition.policy import Policy
from yukta.definition.records import WorkflowDefinition
from yukta.expressions import Interpolated
from yukta.messages import Turns
from yukta.nodes import (
    ANY_PORT,
    DEFAULT_PORT,
    ERROR_PORT,
    Collector,
    Joiner,
    Node,
    Processor,
    Role,
    Style,
)
from yukta.secrets import Mask


class Edge:
    """`source` is None on the edge by which the start payload reaches a trigger."""

    __slots__ = ("leads_to_join", "port", "position", "source", "target")

    def __init__(self, source: "GraphNode | None", port: str, target: "GraphNode") -> None:
        self.source, self.port, self.target = source, port, target
        self.position = len(target.in_edges)
        self.leads_to_join = False  # which must hear of a drop here
        target.in_edges.append(self)

    @classmethod
    def link(cls, source: "GraphNode", port: str, target: "GraphNode") -> None:
        source.out_edges.append(cls(source, port, target))

    def takes(self, port: str) -> bool:
        return port == self.port or (self.port == ANY_PORT and port != ERROR_PORT)


class GraphNode:
    def __init__(
        self,
        node_id: str,
        node_type: type[Node],
        behaviour: Node,
        policy: Policy,
        idle_timeout: float | Interpolated | None,
    ) -> None:
        self.id, self.behaviour, self.policy = node_id, behaviour, policy
        self.own_behaviour = behaviour  # also while a stand-in runs in its place
        self.type_name, self.role = node_type.type_name, node_type.role
        self.is_terminal = self.role is Role.TERMINAL
        self.gathers = isinstance(behaviour, Collector)
        self.traits = traits = behaviour.traits()
        self.idle_timeout = traits.idle_timeout if idle_timeout is None else idle_timeout or None
        self.concurrency = policy.concurrency or traits.concurrency
        self.style = Style(awaits=False, streams=False)
        if isinstance(behaviour, Processor):
            self.style = Style.of(behaviour.implementation())
        self.splits = traits.splits or self.style.streams
        routed = (ERROR_PORT,) if policy.on_error == "ROUTE" else ()
        self.ports = tuple(dict.fromkeys((*traits.ports, *routed)))
        self.undo: Node | None = None
        self.mask: Mask | None = None  # the secrets that it has used; the one thing that changes
        self.wired: set[str] = set()
        self.in_edges: list[Edge] = []
        self.out_edges: list[Edge] = []
        # The rest depends on the whole graph.
        self.index = 0
        self.merges = False
        self.follows_error = self.within_join = False
        self.plain_edges: list[Edge] = []  # those of `default`, if sending needs no other care
        self.joined_edges: list[Edge] = []  # the outgoing edges that lie on a path to a join
        self.before_join: frozenset[GraphNode] = frozenset()  # of a join: the nodes on its paths

    def run_as(self, stand_in: Processor) -> None:
        self.behaviour, self.traits = stand_in, stand_in.traits()
        self.style = Style.of(stand_in.implementation())

    def offers(self, port: str) -> bool:
        return port in self.ports or (ANY_PORT in self.ports and port != ERROR_PORT)

    def salt(self, turns: Turns) -> int:
        """A number for lineages that begin here, different for each way of getting here."""
        return zlib.crc32(repr((self.index, *turns)).encode()) if turns else self.index

    def path(self, turns: Turns, limit: int) -> list[tuple[str, str]]:
        """The nodes and ports by which a message came here, the latest first."""
        node, remaining = self, list(turns)
        steps: list[tuple[str, str]] = []
        while len(steps) < limit:
            edge = node.in_edges[remaining.pop() if node.merges and remaining else 0]
            if edge.source is None:
                break
            node = edge.source
            steps.append((node.id, edge.port))
        return steps


class Graph:
    def __init__(self, definition: WorkflowDefinition, nodes: list[GraphNode]) -> None:
        """*nodes* are in topological order."""
        self.definition, self.nodes = definition, nodes
        self.by_id = {node.id: node for node in nodes}
        self.entries = [Edge(None, DEFAULT_PORT, n) for n in nodes if n.role is Role.TRIGGER]
        for index, node in enumerate(nodes):
            node.index = index
            node.merges = len(node.in_edges) > 1 and not isinstance(node.behaviour, Joiner)
            node.follows_error = any(edge.port == ERROR_PORT for edge in node.in_edges)
            edges = [edge for edge in node.out_edges if edge.takes(DEFAULT_PORT)]
            node.plain_edges = [] if node.follows_error else edges
