"""Running one node on a few payloads."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import attrs

from yukta.definition.builder import Step, Workflow
from yukta.definition.functions import node as with_options
from yukta.definition.functions import options_of
from yukta.errors import Invalid
from yukta.nodes import ANY_PORT, DEFAULT_PORT, Joiner, LoopName, Node, Role
from yukta.records import write_record
from yukta.runtime.feeds import LogLine
from yukta.settings import Settings
from yukta.testing.blocking import Harness, open_harness
from yukta.values import Json

_SUBJECT = "node"


@attrs.frozen
class NodeRun:
    ports: dict[str, list[Json]]
    """The payloads that left by each port which had any."""
    logs: list[LogLine]

    @property
    def outputs(self) -> list[Json]:
        """Those of the port `default`, or a terminal's results."""
        return self.ports.get(DEFAULT_PORT, [])


def run_node(
    node: Callable[..., Any] | Node | str,
    *payloads: Any,
    config: Mapping[str, Json] | None = None,
    ports: Iterable[str] = (),
    store: str | None = ":memory:",
    settings: Settings | Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    runtime: LoopName = "trio",
) -> NodeRun:
    """Give each payload to one node, in a real engine that skips whatever time the node waits.

    *node* is a function, an instance of a node type, or a type's class or name with its *config*
    in JSON. *ports* names those that the node does not declare. It raises `Invalid` for a bad
    config, and `ExecutionFailed` if the node fails.
    """
    with open_harness(store, settings=settings, plugins=plugins, runtime=runtime) as harness:
        flow = _around(harness, node, dict(config or {}), list(ports), payloads)
        is_trigger = not flow.functions.get("payloads")
        run = harness.start(flow, payloads[0] if is_trigger and payloads else {})
        harness.finish(run)
        run.results()
        outputs: dict[str, list[Json]] = {}
        for event in run.result_events().so_far():
            if event.kind == "RESULT":
                port = DEFAULT_PORT if event.node_id == _SUBJECT else str(event.node_id)[1:]
                outputs.setdefault(port, []).append(event.payload)
        return NodeRun(outputs, run.logs(_SUBJECT).so_far())


def _around(
    harness: Harness, node: Any, config: Json, ports: list[str], payloads: tuple[Any, ...]
) -> Workflow:
    @with_options(pure=True)
    def source() -> Iterator[Any]:
        yield from payloads

    flow: Workflow = Workflow("single-node")
    if isinstance(node, Node):
        node, config = type(node), write_record(node) | config
    if isinstance(node, type) and issubclass(node, Joiner):
        raise Invalid("a join needs several parents; test it in a workflow")
    if callable(node) and not isinstance(node, type) and options_of(node).type is None:
        subject = flow.input.then(source, id="payloads").then(node, id=_SUBJECT)
        return _with_outputs(subject, [DEFAULT_PORT, *options_of(node).ports, *ports])
    if not isinstance(node, str):
        harness.engine.register(node)
        node = getattr(node, "type_name", None) or options_of(node).type
    roles = {each.type: each.role for each in harness.engine.catalogue()}
    if roles.get(node) is Role.TRIGGER:
        flow._nodes.clear()
        subject = flow._add((), node, config, _SUBJECT)
    else:
        subject = flow._add([flow.input.then(source, id="payloads")], node, config, _SUBJECT)
    offered = harness.engine.layout(flow.to_json()).ports.get(_SUBJECT, (DEFAULT_PORT,))
    return _with_outputs(subject, [port for port in (*offered, *ports) if port != ANY_PORT])


def _with_outputs(subject: Step[Any], ports: list[str]) -> Workflow:
    for port in dict.fromkeys(ports):
        subject.port(port).output(f":{port}")
    return subject.workflow
