"""Steering runs and their nodes."""

from typing import Annotated, Any, Literal

from yukta import Execution, ExecutionNode
from yukta_http.access import Role
from yukta_http.binding import find_run
from yukta_http.call import Call
from yukta_http.mcp.records import Action
from yukta_http.mcp.tool import Tools, about, needed
from yukta_http.routes import control

tool = Tools()
RunAction = Literal[
    "PAUSE", "RESUME", "STOP", "RESTART", "RECOVER", "RESTART_FROM_NODE", "STOP_ALL"
]
NodeAction = Literal[
    "PAUSE",
    "RESUME",
    "STOP",
    "SKIP",
    "UNSKIP",
    "STEP",
    "STEP_ENABLE",
    "STEP_DISABLE",
    "RETRY",
    "BREAKPOINT_CLEAR",
]
Reason = Annotated[str, about("For STOP: why, as the audit will show it")]
_REASON = "Stopped via MCP"


def _done(
    action: str, run: Execution, node_id: str | None = None, made: str | None = None
) -> Action:
    if made in (None, run.id):
        stopped = [run.id] if (action, node_id) == ("STOP", None) else []
        return Action(action, stopped, f"{action} was accepted", run.id, node_id)
    return Action(action, [str(made)], f"{action} made the new run {made}", run.id, node_id)


@tool(Role.OPERATOR, destroys=True)
async def control_workflow(
    call: Call,
    session_id: str,
    action: RunAction,
    execution_id: Annotated[str, about("For all actions but STOP_ALL")] | None = None,
    workflow_id: Annotated[str, about("For STOP_ALL")] | None = None,
    from_node_id: Annotated[str, about("For RESTART_FROM_NODE")] | None = None,
    reason: Reason = _REASON,
    mode: Annotated[control.Mode, about("For STOP: DRAIN lets work in flight finish")] = "DRAIN",
) -> Action:
    """Pause, resume or stop a run, or stop all runs of a workflow. RESTART, RESTART_FROM_NODE and
    RECOVER (of an ABORTED run) make a new run, whose id is in resultExecutionIds."""
    if action == "STOP_ALL":
        session, id = (
            await call.engine.session(session_id),
            needed(workflow_id, "workflowId", action),
        )
        stopped = (await control.stop_workflow(call, session, id, mode, reason)).execution_ids
        return Action(action, stopped, f"STOP_ALL was accepted by {len(stopped)} run(s)")
    run = await find_run(call, session_id, needed(execution_id, "executionId", action))
    match action:
        case "PAUSE":
            reply = await control.pause_run(call, run)
        case "RESUME":
            reply = await control.resume_run(call, run)
        case "STOP":
            reply = await control.stop_run(call, run, mode, reason)
        case "RESTART":
            reply = await control.restart_run(call, run)
        case "RECOVER":
            reply = await control.recover_run(call, run)
        case "RESTART_FROM_NODE":
            node_id = needed(from_node_id, "fromNodeId", action)
            reply = await control.restart_from_node(call, run, node_id)
    return _done(action, run, made=reply.execution_id)


@tool(Role.OPERATOR, destroys=True)
async def control_node(
    call: Call,
    run: Execution,
    node: ExecutionNode,
    action: NodeAction,
    immediate: Annotated[bool, about("For STOP: cancel its current work too")] = False,
    reason: Reason = _REASON,
) -> Action:
    """Steer one node of a run. SKIP passes its input through. After STEP_ENABLE, each STEP lets one
    message in. RETRY of a failed node makes a new run, whose id is in resultExecutionIds."""
    match action:
        case "PAUSE":
            reply = await control.pause_node(call, run, node)
        case "RESUME":
            reply = await control.resume_node(call, run, node)
        case "STOP":
            reply = await control.stop_node(call, run, node, immediate, reason)
        case "SKIP" | "UNSKIP":
            reply = await control.skip_node(call, run, node, action == "SKIP")
        case "STEP":
            reply = await control.step_node(call, run, node)
        case "STEP_ENABLE":
            reply = await control.enable_steps(call, run, node)
        case "STEP_DISABLE":
            reply = await control.disable_steps(call, run, node)
        case "RETRY":
            reply = await control.retry_node(call, node)
        case "BREAKPOINT_CLEAR":
            reply = await control.clear_breakpoint(call, run, node)
    return _done(action, run, node.id, reply.execution_id)


@tool(Role.OPERATOR)
async def set_node_breakpoint(
    call: Call,
    run: Execution,
    node: ExecutionNode,
    field: Annotated[str, about("A path such as payload.kind")],
    equals_value: Annotated[str, about("The field's value, as text")],
) -> Action:
    """Pause a node before each message whose field has this value. control_node resumes it."""
    await control.set_breakpoint(call, run, node, field, equals_value)
    return _done("BREAKPOINT_SET", run, node.id)


@tool(Role.OPERATOR)
async def signal_node(
    call: Call,
    run: Execution,
    node: ExecutionNode,
    signal_name: Annotated[str, about("The approval's name")],
    decision: Annotated[str, about("approve, reject, or one of the approval's decisions")],
    data: Annotated[Any, about("Any JSON value; later nodes read it as signal.data")] = None,
    approval_id: Annotated[str, about("Needed if the node has several open")] | None = None,
) -> Action:
    """Answer an approval from list_pending_approvals. Of several answers, the first one wins."""
    await control.signal_node(call, run, node, signal_name, decision, data, approval_id)
    return _done("SIGNAL", run, node.id)
