"""Steering runs and their nodes, the limits, and the audit of all that."""

from typing import Literal

from yukta import Execution, ExecutionNode, Session
from yukta_http.access import Role
from yukta_http.call import Call
from yukta_http.records.operations import AuditEntry, Caps, Limits
from yukta_http.records.runs import ExecutionId, ExecutionIds
from yukta_http.routing import Reach, Routes

route = Routes("Control", "/api")
_RUN = "/executions/{executionId}"
_NODE = _RUN + "/nodes/{nodeId}"
_OPERATOR, _LONGEST_AUDIT = Role.OPERATOR, 500
Mode = Literal["DRAIN", "CANCEL", "KILL"]


@route(f"POST {_RUN}/stop", _OPERATOR, "Execution stop signal accepted")
async def stop_run(
    call: Call, run: Execution, mode: Mode = "DRAIN", reason: str | None = None
) -> ExecutionId:
    """Stop a run."""
    await run.stop(mode, reason=reason, by=call.actor)
    return ExecutionId(run.id)


@route("POST /workflow/{sessionId}/{workflowId}/stop", _OPERATOR, "Workflow stop signals accepted")
async def stop_workflow(
    call: Call, session: Session, workflow_id: str, mode: Mode = "DRAIN", reason: str | None = None
) -> ExecutionIds:
    """Stop every unfinished run of a workflow."""
    return ExecutionIds(await session.stop_all(workflow_id, mode, reason=reason, by=call.actor))


@route(f"POST {_RUN}/restart", _OPERATOR, "Workflow restart accepted", starts=True)
async def restart_run(call: Call, run: Execution) -> ExecutionId:
    """Make a new run on the same payload. A live one is cancelled."""
    return ExecutionId((await run.restart(by=call.actor)).id)


@route(
    f"POST {_RUN}/restart/{{nodeId}}", _OPERATOR, "Workflow restart from node accepted", starts=True
)
async def restart_from_node(call: Call, run: Execution, node_id: str) -> ExecutionId:
    """Make a new run in which this node and those after it run again."""
    return ExecutionId((await run.restart(node_id, by=call.actor)).id)


@route(f"POST {_RUN}/recover", _OPERATOR, "Execution recovered as a new run", starts=True)
async def recover_run(call: Call, run: Execution) -> ExecutionId:
    """Make a new run that takes up the work of an ABORTED one."""
    return ExecutionId((await run.recover(by=call.actor)).id)


@route(f"POST {_RUN}/pause", _OPERATOR, "Workflow pause signal accepted")
async def pause_run(call: Call, run: Execution) -> ExecutionId:
    """Let no message into any node, and hold every clock."""
    await run.pause(by=call.actor)
    return ExecutionId(run.id)


@route(f"POST {_RUN}/resume", _OPERATOR, "Workflow resume signal accepted")
async def resume_run(call: Call, run: Execution) -> ExecutionId:
    """Undo a pause of the run."""
    await run.resume(by=call.actor)
    return ExecutionId(run.id)


@route(f"POST {_RUN}/priority", _OPERATOR, "Priority change accepted")
async def set_priority(call: Call, run: Execution, priority: int) -> ExecutionId:
    """Move a queued run. Higher runs first."""
    await run.set_priority(priority, by=call.actor)
    return ExecutionId(run.id)


@route(f"POST {_NODE}/pause", _OPERATOR, "Node pause signal accepted")
async def pause_node(call: Call, run: Execution, node: ExecutionNode) -> ExecutionId:
    """Let no more messages into a node."""
    await node.pause(by=call.actor)
    return ExecutionId(run.id)


@route(f"POST {_NODE}/resume", _OPERATOR, "Node resume signal accepted")
async def resume_node(call: Call, run: Execution, node: ExecutionNode) -> ExecutionId:
    """Open a node's gate, also after a breakpoint."""
    await node.resume(by=call.actor)
    return ExecutionId(run.id)


@route(f"POST {_NODE}/stop", _OPERATOR, "Node stop signal accepted")
async def stop_node(
    call: Call,
    run: Execution,
    node: ExecutionNode,
    immediate: bool = False,
    reason: str = "Stopped via REST API",
) -> ExecutionId:
    """Cut a node's input. Its current work finishes, unless `immediate`."""
    await node.stop(immediate=immediate, reason=reason, by=call.actor)
    return ExecutionId(run.id)


@route(f"POST {_NODE}/skip", _OPERATOR, "Node skip signal accepted")
async def skip_node(
    call: Call, run: Execution, node: ExecutionNode, skip: bool = True
) -> ExecutionId:
    """Pass a processor's input through untouched, or stop doing so."""
    await node.skip(skip, by=call.actor)
    return ExecutionId(run.id)


@route(f"POST {_NODE}/step/enable", _OPERATOR, "Step mode enable signal accepted")
async def enable_steps(call: Call, run: Execution, node: ExecutionNode) -> ExecutionId:
    """Hold a node's messages until each is stepped in."""
    await node.step_mode(True, by=call.actor)
    return ExecutionId(run.id)


@route(f"POST {_NODE}/step/disable", _OPERATOR, "Step mode disable signal accepted")
async def disable_steps(call: Call, run: Execution, node: ExecutionNode) -> ExecutionId:
    """Leave step mode."""
    await node.step_mode(False, by=call.actor)
    return ExecutionId(run.id)


@route(f"POST {_NODE}/step", _OPERATOR, "Node step signal accepted")
async def step_node(call: Call, run: Execution, node: ExecutionNode) -> ExecutionId:
    """In step mode, let one message in."""
    await node.step(by=call.actor)
    return ExecutionId(run.id)


@route(f"POST {_NODE}/retry", _OPERATOR, "Node retry accepted", starts=True)
async def retry_node(call: Call, node: ExecutionNode) -> ExecutionId:
    """Make a new run that redoes what had not succeeded when this node failed."""
    return ExecutionId((await node.retry(by=call.actor)).id)


@route(f"POST {_NODE}/breakpoint", _OPERATOR, "Breakpoint accepted")
async def set_breakpoint(
    call: Call, run: Execution, node: ExecutionNode, field: str, equals: str
) -> ExecutionId:
    """Pause a node before each message whose `field`, such as `payload.kind`, has this text."""
    await node.breakpoint(field, equals, by=call.actor)
    return ExecutionId(run.id)


@route(f"DELETE {_NODE}/breakpoint", _OPERATOR, "Breakpoint cleared")
async def clear_breakpoint(call: Call, run: Execution, node: ExecutionNode) -> ExecutionId:
    """Remove a node's breakpoint."""
    await node.clear_breakpoint(by=call.actor)
    return ExecutionId(run.id)


@route(f"POST {_NODE}/signal", _OPERATOR, "Signal accepted")
async def signal_node(
    call: Call,
    run: Execution,
    node: ExecutionNode,
    name: str,
    decision: str,
    data: str | None = None,
    approval_id: str | None = None,
) -> ExecutionId:
    """Answer an approval. Without `approvalId`, the node's only open one."""
    await node.signal(name, decision, data, approval_id=approval_id, by=call.actor)
    return ExecutionId(run.id)


@route("GET /scheduler/limits", Role.VIEWER, "Execution limits retrieved")
async def get_limits(call: Call) -> Limits:
    """The caps on runs at once, and how many are running and queued."""
    return Limits.of(await call.engine.limits())


@route("POST /scheduler/limits", Role.ADMIN, "Limits changed")
async def set_limits(
    call: Call, max_concurrent: int, max_per_workflow: int, max_per_session: int | None = None
) -> Caps:
    """Change the caps. 0 is none. They outlast a restart."""
    limits = await call.engine.set_limits(
        max_concurrent=max_concurrent,
        max_per_workflow=max_per_workflow,
        max_per_session=max_per_session,
        by=call.actor,
    )
    return Caps.of(limits)


@route("GET /control/audit", Role.VIEWER, "Control commands retrieved", reach=Reach.HANDLER)
async def get_audit(
    call: Call, limit: int = 100, execution_id: str | None = None
) -> list[AuditEntry]:
    """The commands that were applied or refused, the newest first."""
    size = min(max(limit, 1), _LONGEST_AUDIT)
    entries = await call.engine.audit(execution_id, sessions=call.caller.sessions, limit=size)
    return [AuditEntry.of(each) for each in entries]
