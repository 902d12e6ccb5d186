"""Checking a workflow, with every problem reported, and linking it into a graph."""

import graphlib
import heapq
from collections.abc import Iterable
from typing import Any

import attrs

from yukta.catalogue import usual_ports
from yukta.definition.functions import FunctionNode, FunctionType, options_of
from yukta.definition.graph import Edge, Graph, GraphNode
from yukta.definition.joins import trace_joins
from yukta.definition.layout import Layout
from yukta.definition.policy import MAX_ATTEMPTS, Policy
from yukta.definition.records import NodeDefinition
from yukta.definition.site import Site, Surroundings
from yukta.errors import Problem
from yukta.expressions import Interpolated
from yukta.nodes import ANY_PORT, DEFAULT_PORT, ERROR_PORT, Joiner, Node, Processor, Role
from yukta.placement.base import Placement
from yukta.records import fields_by_key, nearest

_PER_MESSAGE = ("retry", "elementTimeoutMs", "concurrency", "limit", "rate", "compensate")
_PER_FAILURE = ("onError", "failureBudget", "deadLetter")
_MOST_HINTS = 10  # at the ids of nodes; each is a search through them all


@attrs.frozen
class _IdleTimeout:
    timeout_seconds: Interpolated


@attrs.frozen
class _FixedIdleTimeout:
    timeout_seconds: float = attrs.field(validator=attrs.validators.ge(0))


def check_workflow(around: Surroundings) -> tuple[Graph | None, list[Problem]]:
    """The graph, unless a problem that is more than a warning was found, and the problems."""
    return _Check(around).run()


def check_node(
    around: Surroundings, definition: NodeDefinition
) -> tuple[GraphNode | None, list[Problem]]:
    """The same for one node, whatever its edges are."""
    check = _Check(around)
    check.add_node(definition)
    return check.nodes.get(definition.node_id) if check.sound else None, check.problems


def lay_out(around: Surroundings) -> Layout:
    check = _Check(around)
    check.run()
    ports = {id: usual_ports(node_type) for id, node_type in check.types.items()}
    ports |= {id: node.ports for id, node in check.nodes.items() if not node.is_terminal}
    types = {id: node_type.type_name for id, node_type in check.types.items()}
    return Layout(check.problems, types, ports, check.edges, check.order)


class _Check:
    def __init__(self, around: Surroundings) -> None:
        self.around, self.workflow = around, around.workflow
        self.problems: list[Problem] = []
        self.sites: dict[str, Site] = {}
        self.roles: dict[str, Role] = {}  # of the nodes whose type is known
        self.types: dict[str, type[Node]] = {}
        self.edges: list[tuple[str, str, str]] = []
        self.order: list[str] = []
        self.nodes: dict[str, GraphNode] = {}  # those whose config is sound too

    def refuse(self, message: str, field: str | None = None) -> None:
        self.problems.append(Problem(message, field, None, self.workflow.workflow_id))

    @property
    def sound(self) -> bool:
        return all(problem.warning for problem in self.problems)

    def run(self) -> tuple[Graph | None, list[Problem]]:
        for definition in self.workflow.nodes:
            self.add_node(definition)
        links = list(self.link_edges())
        self.check_shape(links)
        self.order = self.topological_order(links)
        self.check_ports()
        if not self.sound:
            return None, self.problems
        graph = Graph(self.workflow, [self.nodes[node_id] for node_id in self.order])
        for node, message in trace_joins(graph):
            self.sites[node.id].refuse(None, message)
        return graph if self.sound else None, self.problems

    def add_node(self, definition: NodeDefinition) -> None:
        site = Site(self.around, definition.node_id, self.problems)
        if self.sites.setdefault(site.node_id, site) is not site:
            return site.refuse("nodeId", "another node has this id")
        node_type = site.find_type(definition.type, "type")
        if node_type is None:
            return None
        self.roles[site.node_id], self.types[site.node_id] = node_type.role, node_type
        config, own_keys = dict(definition.config), fields_by_key(node_type)
        options: Any = {}
        if not ("engine" in own_keys and isinstance(config.get("engine"), str)):
            options = {} if config.get("engine") is None else config["engine"]
            config.pop("engine", None)
        if issubclass(node_type, FunctionType) and isinstance(options, dict):
            options = options_of(node_type.function).policy | options
        idle = None if "timeoutSeconds" in own_keys else config.pop("timeoutSeconds", None)
        policy = site.within("engine").read(Policy, options)
        idle = None if idle is None else _read_idle_timeout(site, idle)
        if policy and policy.placement:
            site = site._placed()
        behaviour = site.configure(node_type, config)
        if policy is None or behaviour is None:
            return None
        node = GraphNode(site.node_id, node_type, behaviour, policy, idle)
        self.check_policy(site.within("engine"), node, options)
        if policy.compensate and isinstance(behaviour, Processor):
            own = isinstance(behaviour, FunctionNode) and options_of(behaviour.function).undo
            at = site.within("engine.compensate").with_function(own or None)
            node.undo = at.processor(
                policy.compensate.type, policy.compensate.config, "type", "config"
            )
            if node.undo and (node.undo.traits().signals or node.undo.traits().workflows):
                at.refuse("type", "an undo cannot wait for a signal or another workflow")
        if policy.placement:
            self.place(site, node, node_type, definition)
        self.nodes[node.id] = node
        return None

    def place(
        self, site: Site, node: GraphNode, node_type: type[Node], definition: NodeDefinition
    ) -> None:
        if reason := node_type.why_not_placeable():
            site.refuse("engine.placement", reason)
        elif not isinstance(node.behaviour, Processor):
            site.refuse("engine.placement", "a node that gathers messages cannot run on a worker")
        elif (placement := self.around.registry.placement) is None:
            site.refuse("engine.placement", "needs workers; set yukta.workers.control-plane")
        elif type(placement).carry is not Placement.carry:
            from yukta.placement.stand_in import place

            place(node, definition, site, placement)

    def check_policy(self, site: Site, node: GraphNode, written: dict[str, Any]) -> None:
        misplaced: tuple[str, ...] = ()
        if node.role is not Role.PROCESSOR:
            misplaced = (*_PER_MESSAGE, *_PER_FAILURE)
        for key in misplaced:
            if written.get(key) is not None:
                site.refuse(key, f"applies only to processors, and this is a {node.role}")
        if not isinstance(node.behaviour, Processor):
            _warn_of_no_effect(site, node.behaviour, written)
        retry = node.policy.retry
        # The limit belongs to the file format; a Python function may ask for more.
        unlimited = isinstance(node.behaviour, FunctionNode)
        if retry and retry.max_attempts > MAX_ATTEMPTS and not unlimited:
            site.refuse("retry.maxAttempts", f"must be at most {MAX_ATTEMPTS}")
        idle = None if isinstance(node.idle_timeout, Interpolated) else node.idle_timeout
        for key, message in node.policy.conflicts(idle):
            site.refuse(key, message)

    def link_edges(self) -> Iterable[tuple[str, str]]:
        seen, hints = set(), dict[str, str]()
        for index, edge in enumerate(self.workflow.edges):
            if unknown := [end for end in (edge.source, edge.target) if end not in self.sites]:
                for end in unknown:
                    if end not in hints and len(hints) < _MOST_HINTS:
                        hints[end] = nearest(end, self.sites)
                    self.refuse(f"there is no node {end!r}{hints.get(end, '')}", f"edges[{index}]")
                continue
            yield edge.source, edge.target
            source, target = self.nodes.get(edge.source), self.nodes.get(edge.target)
            port = edge.source_port or DEFAULT_PORT
            if source and source.role is not Role.TERMINAL:
                if not edge.source_port and DEFAULT_PORT not in source.ports:
                    port = ANY_PORT
                if port != ANY_PORT and not source.offers(port):
                    self.sites[source.id].refuse(f"edges[{index}]", _no_such_port(source, port))
                source.wired.add(port)
            if (edge.source, edge.target, port) in seen:
                repeated = f"{edge.source} -> {edge.target}:{port}"
                self.refuse(f"repeats the edge {repeated}", f"edges[{index}]")
            seen.add((edge.source, edge.target, port))
            self.edges.append((edge.source, edge.target, port))
            if source and target:
                Edge.link(source, port, target)

    def check_shape(self, links: list[tuple[str, str]]) -> None:
        if len(self.roles) == len(self.sites):  # or else the missing role may be the unknown type
            for role in (Role.TRIGGER, Role.TERMINAL):
                if role not in self.roles.values():
                    self.refuse(f"Workflow must contain at least one {role} node")
        sources, targets = {source for source, _ in links}, {target for _, target in links}
        for node_id, role in self.roles.items():
            site = self.sites[node_id]
            if role is Role.TRIGGER and node_id in targets:
                site.refuse(None, "a trigger cannot have an incoming edge")
            if role is not Role.TRIGGER and node_id not in targets:
                site.refuse(None, "has no incoming edge, and is not a trigger")
            if role is Role.TERMINAL and node_id in sources:
                site.refuse(None, "a terminal cannot have an outgoing edge")
            if role is not Role.TERMINAL and node_id not in sources:
                site.refuse(None, "leads nowhere; connect it to a terminal (in Python: .output())")

    def topological_order(self, links: list[tuple[str, str]]) -> list[str]:
        sorter = graphlib.TopologicalSorter(dict.fromkeys(self.sites, ()))
        for source, target in links:
            sorter.add(target, source)
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            self.refuse(f"has a cycle: {' -> '.join(error.args[1])}")
            return []
        # As near to the written order as the edges allow.
        written = {node_id: position for position, node_id in enumerate(self.sites)}
        ready: list[tuple[int, str]] = []
        order = []
        while sorter.is_active():
            for node_id in sorter.get_ready():
                heapq.heappush(ready, (written[node_id], node_id))
            order.append(heapq.heappop(ready)[1])
            sorter.done(order[-1])
        return order

    def check_ports(self) -> None:
        for node in self.nodes.values():
            for port in node.ports if node.wired else ():
                taken = port in node.wired or (ANY_PORT in node.wired and port != ERROR_PORT)
                # A function always offers `default`, even one that only ever routes.
                implied = port == DEFAULT_PORT and isinstance(node.own_behaviour, FunctionNode)
                if taken or port == ANY_PORT or (implied and len(node.traits.ports) > 1):
                    continue
                if port in node.traits.required_ports:
                    self.sites[node.id].refuse(None, f"port {port!r} needs an edge")
                else:
                    dropped = f"no edge takes port {port!r}, so its messages are dropped"
                    self.sites[node.id].warn(None, dropped)


def _read_idle_timeout(site: Site, value: Any) -> float | Interpolated | None:
    data = {"timeoutSeconds": value}
    if (late := site.read(_IdleTimeout, data)) is None or not late.timeout_seconds.is_constant:
        return late.timeout_seconds if late else None
    fixed = site.read(_FixedIdleTimeout, data)
    return fixed.timeout_seconds if fixed else None


def _warn_of_no_effect(site: Site, behaviour: Node, written: dict[str, Any]) -> None:
    # Files written for the Java Yukta may set these on any processor, so they are not refused.
    kind = "joins" if isinstance(behaviour, Joiner) else "gathers"
    for key in (*_PER_MESSAGE, *_PER_FAILURE, "edgeBuffer"):
        if key in written:
            site.warn(key, f"has no effect on a node that {kind} messages")


def _no_such_port(source: GraphNode, port: str) -> str:
    mend = "; set engine.onError to ROUTE" if port == ERROR_PORT else ""
    return f"has no port {port!r}; it offers {', '.join(source.ports)}{mend}"
