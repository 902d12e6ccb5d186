"""The state of each aggregate, as a subscription with `include_state` gets it."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from yukta import Engine, Execution, NodeProgress, NodeType, NotFound, Progress, Status
from yukta_http.records.operations import PluginDetails
from yukta_http.websocket.vocabulary import flow_status, health, milliseconds, step_status

State = dict[str, Any]


def step_of(node_type: NodeType) -> State:
    return {"id": node_type.type, **msgspec.to_builtins(PluginDetails.of(node_type))}


def catalog_state(engine: Engine, last_updated: datetime) -> State:
    steps = {each.type: step_of(each) for each in engine.catalogue()}
    return {"steps": steps, "attributes": {}, "last_updated": last_updated}


def cluster_state(engine: Engine) -> State:
    now, own = datetime.now(UTC), {each.type: health(None) for each in engine.catalogue()}
    nodes = {
        each.id: {
            "last_seen": each.last_seen,
            "health": dict.fromkeys(each.types, health("draining" if each.draining else None)),
        }
        for each in engine.workers()
    }
    return {"nodes": nodes | {"server": {"last_seen": now, "health": own}}, "last_updated": now}


async def flow_facts(engine: Engine, run: Execution) -> State:
    """The graph goes without its configs, which may hold credentials."""
    workflow = run.definition
    plan = {
        "nodes": [{"id": node["nodeId"], "type": node["type"]} for node in workflow["nodes"]],
        "edges": [
            {"source": edge["source"], "target": edge["target"], "port": edge.get("sourcePort")}
            for edge in workflow.get("edges", ())
        ],
    }
    try:
        labels = (await engine.session(run.session_id)).definition.tags
    except NotFound:  # a session's runs outlast it
        labels = {}
    metadata = {"session_id": run.session_id, "workflow_id": run.workflow_id}
    return {"plan": plan, "labels": labels, "metadata": metadata}


async def flow_state(engine: Engine, run: Execution, now: Progress, is_over: bool) -> State:
    latest = await run.last_results()  # before any other wait, so that they are those of *now*
    times = (time for node in now.nodes.values() for time in (node.start_time, node.end_time))
    last_updated = max(filter(None, (now.start_time, now.end_time, *times)))
    return {
        "id": run.id,
        "status": flow_status(now.status),
        "yukta_status": now.status,
        **await flow_facts(engine, run),
        "attributes": {
            id: [{"value": value, "step": id, "set_at": now.nodes[id].end_time or last_updated}]
            for id, value in latest.items()
        },
        "executions": {id: _step_state(node) for id, node in now.nodes.items()},
        "error": now.error,
        "created_at": now.start_time,
        "completed_at": now.end_time,
        "deactivated_at": now.end_time if is_over else None,
        "last_updated": last_updated,
    }


def _step_state(node: NodeProgress) -> State:
    return {
        "status": step_status(node.status),
        "yukta_status": node.status,
        "inputs": {},
        "received": node.received,
        "error": node.metadata.get("error"),
        "duration": node.end_time and milliseconds(node.start_time, node.end_time),
        "started_at": node.start_time,
        "completed_at": node.end_time,
    }


def implied_events(now: Progress) -> int:
    """How many events lead to this state, if each message that a node got gave one output."""
    if now.status is Status.QUEUED:
        return 0
    count = 1 + 2 * now.status.is_final
    for node in now.nodes.values():
        undone = node.metadata.get("undone", 0) + node.metadata.get("undoFailed", 0)
        attempts = node.received + node.metadata.get("retries", 0)
        count += (node.start_time is not None) + node.status.is_final + 3 * attempts + 2 * undone
    return count
