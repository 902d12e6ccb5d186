"""Turning one node's definition into a configured node, in view of its surroundings."""

from collections.abc import Callable, Iterator, Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar

import attrs

from yukta.definition.functions import FunctionNode, options_of
from yukta.definition.records import NodeDefinition, WorkflowDefinition
from yukta.engine_settings import EngineSettings
from yukta.errors import Invalid, NotFound, Problem
from yukta.expressions import Interpolated
from yukta.nodes import ERROR_PORT, Node, Processor, Role
from yukta.records import read_record
from yukta.settings import SettingGroups
from yukta.values import Codec, Json

if TYPE_CHECKING:
    from yukta.registry import Registry

Group = TypeVar("Group")


@attrs.frozen
class Surroundings:
    """All that a workflow is checked against."""

    registry: "Registry"
    settings: SettingGroups
    session_id: str
    workflow: WorkflowDefinition
    functions: Mapping[str, Callable[..., Any]]
    prefers_asyncio: bool
    objection: Callable[[type[Node]], str | None] | None = None
    """For a placed node: why it may not be of some type, or contain one."""


@attrs.frozen
class Site:
    """What `Node.prepare` can ask about the node's place, and where it reports problems."""

    _around: Surroundings
    node_id: str
    _problems: list[Problem]
    _prefix: str = ""

    @property
    def session_id(self) -> str:
        return self._around.session_id

    @property
    def workflow_id(self) -> str:
        return self._around.workflow.workflow_id

    @property
    def codec(self) -> Codec:
        return self._around.registry.codec

    @property
    def node_ids(self) -> list[str]:
        return [node.node_id for node in self._around.workflow.nodes]

    @property
    def is_placed(self) -> bool:
        """Whether the node runs on a remote worker."""
        return self._around.objection is not None

    @property
    def parents(self) -> list[tuple[str, str | None]]:
        """The source and port of each incoming edge, in the order written."""
        edges = self._around.workflow.edges
        return [(edge.source, edge.source_port) for edge in edges if edge.target == self.node_id]

    @property
    def receives_failures(self) -> bool:
        """Whether every incoming edge carries a `Failure`."""
        if any(port != ERROR_PORT for _, port in self.parents):
            return False
        policies = {node.node_id: node.config.get("engine") for node in self._around.workflow.nodes}
        return all(
            isinstance(policy := policies.get(source), dict)
            and policy.get("deadLetter") == "FAILURE"
            for source, _ in self.parents
        )

    def downstream(self) -> Iterator[NodeDefinition]:
        """Every node that this one's output can reach."""
        workflow = self._around.workflow
        children: dict[str, set[str]] = {}
        for edge in workflow.edges:
            children.setdefault(edge.source, set()).add(edge.target)
        reached, frontier = set[str](), [self.node_id]
        while frontier:
            found = children.get(frontier.pop(), set()) - reached
            reached |= found
            frontier += found
        return (node for node in workflow.nodes if node.node_id in reached)

    def settings(self, group: type[Group]) -> Group:
        return self._around.settings.of(group)

    def refuse(self, field: str | None, message: str) -> None:
        self._report(field, message, warning=False)

    def warn(self, field: str | None, message: str) -> None:
        self._report(field, message, warning=True)

    def _report(
        self, field: str | None, message: str, warning: bool, cause: str | None = None
    ) -> None:
        path = ".".join(filter(None, (self._prefix, field))) or None
        self._problems.append(
            Problem(message, path, self.node_id, self.workflow_id, warning, cause)
        )

    def check(self, field: str, value: Interpolated, read: Callable[[Json], object]) -> None:
        """If *value* has no placeholder, refuse it now for the `ValueError` that *read* raises."""
        try:
            if value.is_constant:
                read(value.value)
        except ValueError as error:
            self.refuse(field, str(error))

    def require(self, module: str, *, extra: str) -> bool:
        """Refuse the node unless *module* is installed. It is not imported."""
        if not (found := find_spec(module) is not None):
            self.refuse(None, f"needs {module}: pip install 'yukta[{extra}]'")
        return found

    def function(self, name: str) -> Callable[..., Any] | None:
        """A Python function that was written into this node's config, if this process has it."""
        return self._around.functions.get(f"{self.node_id}/{name}")

    def policy_of(self, function: Callable[..., Any]) -> Mapping[str, Json]:
        """The `engine` keys that `@yukta.node` gave *function*. `ctx.call` applies none of them."""
        return options_of(function).policy

    def within(self, field: str) -> "Site":
        """The same site, with problems reported under *field*."""
        return attrs.evolve(self, prefix=".".join(filter(None, (self._prefix, field))))

    def with_function(self, function: Callable[..., Any] | None) -> "Site":
        """The same site, with *function* bound to it in place of the node's own."""
        bound = {} if function is None else {self.node_id: function}
        return attrs.evolve(self, around=attrs.evolve(self._around, functions=bound))

    def _placed(self) -> "Site":
        around = attrs.evolve(self._around, objection=lambda each: each.why_not_placeable())
        return attrs.evolve(self, around=around)

    def read(self, record: type[Group], data: Json) -> Group | None:
        """Read an attrs *record* from JSON, or report why not."""
        try:
            return read_record(record, data)
        except Invalid as error:
            for problem in error.problems:
                self.refuse(problem.field, problem.message)
            return None

    def bound_function(self, ports: tuple[str, ...] = ()) -> Processor | None:
        """The node for the Python function that this process bound here, if there is one."""
        function = self._around.functions.get(self.node_id)
        if function is None:
            return None
        return FunctionNode.at(self, function, ports, self._around.prefers_asyncio)

    def processor(self, type_name: str, config: Json, type_field: str, field: str) -> Node | None:
        """A prepared processor for a node to run with `ctx.call`, or None after reporting why."""
        node_type = self.find_type(type_name, type_field)
        if node_type is None:
            return None
        if not issubclass(node_type, Processor) or node_type.role is not Role.PROCESSOR:
            self.refuse(type_field, f"{type_name} is not a processor of single messages")
            return None
        return self.within(field).configure(node_type, config)

    def find_type(self, type_name: str, field: str) -> type[Node] | None:
        try:
            node_type = self._around.registry.find(type_name)
        except NotFound as error:
            self._report(field, str(error), False, "; ".join(self._around.registry.failures))
            return None
        if self._around.objection and (reason := self._around.objection(node_type)):
            self.refuse(field, reason)
            return None
        name = node_type.type_name
        if node_type.opt_in and name not in self.settings(EngineSettings).enabled_plugins:
            self.refuse(field, f"{name} is off by default; name it in yukta.plugins.enabled")
        return node_type

    def configure(self, node_type: type[Node], config: Json) -> Node | None:
        if (node := self.read(node_type, config)) is None:
            return None
        before = len(self._problems)
        try:
            node = node.prepare(self) or node
        except Invalid as error:
            for problem in error.problems:
                self.refuse(problem.field, problem.message)
        except Exception as error:
            self._report(None, f"{node_type.type_name} could not be prepared", False, repr(error))
        return node if all(problem.warning for problem in self._problems[before:]) else None
