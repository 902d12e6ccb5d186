"""The nodes that are at work, which the Java Yukta's clients know as the control bus."""

from datetime import UTC, datetime

import attrs

from yukta import Conflict, LiveNode, NotFound
from yukta_http.access import Role
from yukta_http.call import Call
from yukta_http.records.operations import CommandAnswer, Heartbeat, HeartbeatMessage
from yukta_http.records.requests import NodeCommand
from yukta_http.routing import Routes

route = Routes("Live nodes", "/api/control")
_NODE = "/workflows/{workflowId}/nodes/{nodeId}"


@attrs.frozen
class Among:
    session_id: str | None = None
    execution_id: str | None = None


async def _live(call: Call, workflow_id: str | None, among: Among) -> list[LiveNode]:
    return [
        node
        for node in await call.engine.live_nodes(workflow_id)
        if among.session_id in (None, node.session_id)
        and among.execution_id in (None, node.execution_id)
    ]


async def _find(call: Call, workflow_id: str, node_id: str, among: Among) -> list[LiveNode]:
    found = [node for node in await _live(call, workflow_id, among) if node.node_id == node_id]
    if not found:
        raise NotFound(f"Node {node_id!r} of workflow {workflow_id!r} is not live")
    return found


@route("GET /workflows/{workflowId}/nodes", Role.VIEWER, "Active nodes retrieved")
@route("GET /nodes", Role.VIEWER, "Active nodes retrieved")
async def list_live_nodes(call: Call, among: Among, workflow_id: str | None = None) -> list[str]:
    """The ids of the nodes that have had input and have not ended."""
    return sorted({node.node_id for node in await _live(call, workflow_id, among)})


@route(f"GET {_NODE}/heartbeat", Role.VIEWER, "Node heartbeat retrieved")
async def get_heartbeat(
    call: Call, workflow_id: str, node_id: str, among: Among
) -> HeartbeatMessage:
    """A live node's last sign of life, in the newest run that has it."""
    node = (await _find(call, workflow_id, node_id, among))[-1]
    since = node.since or datetime.now(UTC)
    time = node.last_heartbeat or since
    beat = Heartbeat(node_id, int((time - since).total_seconds() * 1000), time)
    id = f"{node.execution_id}:{node_id}"
    return HeartbeatMessage(id, node.execution_id, workflow_id, node_id, time, beat)


@route(f"POST {_NODE}/command", Role.ADMIN, "Command processed")
async def command_node(
    call: Call, workflow_id: str, node_id: str, among: Among, body: NodeCommand
) -> CommandAnswer:
    """Pass a command to a live node's `admin` method, and give its answer."""
    found = await _find(call, workflow_id, node_id, among)
    if len({node.session_id for node in found}) > 1:
        raise Conflict("Several sessions have this node live; choose one with sessionId")
    run = await call.engine.execution(found[-1].execution_id)
    return CommandAnswer(await run.node(node_id).admin(body))
