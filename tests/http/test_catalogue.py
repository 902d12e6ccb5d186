"""Plugins, live nodes, supervisors and workers."""

import json

import pytest

from tests.helpers import chain, node
from tests.http.replies import ZONED, accepted, field_errors, has, refused
from tests.http.samples import WAITING, Pump, server, start_waiting

KINDS = {"STRING", "NUMBER", "BOOLEAN", "ENUM", "LIST", "MAP", "EXPRESSION", "SECRET"}
PUMP = "/api/control/workflows/flow/nodes/pump"


@pytest.fixture
def settings():
    return {"yukta.execution.shutdown-timeout": "0s"}


async def test_every_plugin_is_described(api):
    plugins = accepted(await api.get("/api/plugins"), "Plugins retrieved successfully")
    assert {"type": "MAPPER", "category": "PROCESSOR"} in plugins
    assert {each["category"] for each in plugins} == {"TRIGGER", "PROCESSOR", "TERMINAL"}
    fields = {}
    for plugin in plugins:
        reply = await api.get(f"/api/plugins/{plugin['type']}")
        details = accepted(reply, "Plugin details retrieved")
        has(details, uiDesign=None, **plugin)
        assert details["description"] and plugin["type"] in details["usagePattern"]
        assert isinstance(details["outputPorts"], list)
        for field in details["configSchema"]:
            assert field["type"] in KINDS and isinstance(field["description"], str)
            assert bool(field["options"]) == (field["type"] == "ENUM")
            fields[plugin["type"], field["name"]] = field
    has(fields["MAPPER", "mode"], required=True, options=["PROJECTION", "TEMPLATE", "SCRIPT"])
    has(fields["MAPPER", "dropOriginal"], type="BOOLEAN", required=False, defaultValue=True)
    has(fields["WEBHOOK_TRIGGER", "secret"], type="SECRET")


async def test_an_unknown_plugin_is_named(api):
    errors = refused(await api.get("/api/plugins/NOPE"), 404, "Plugin not found")["errors"]
    assert errors == [{"field": "type", "message": "Plugin not found: 'NOPE'"}]


@pytest.fixture
async def pumping(api, engine):
    engine.register(Pump)
    await api.save(chain(node("pump", "PUMP")), WAITING | {"workflowId": "waiting"})
    id = await api.start()
    await api.until("/api/control/nodes", lambda nodes: nodes == ["pump"])
    return id


async def test_live_nodes_are_listed_with_their_heartbeats(api, pumping):
    await start_waiting(api, workflow="waiting")
    for path, nodes in [
        ("nodes", ["pump", "wait"]),
        ("workflows/flow/nodes", ["pump"]),
        ("workflows/nope/nodes", []),
    ]:
        assert accepted(await api.get(f"/api/control/{path}"), "Active nodes retrieved") == nodes
    message = accepted(await api.get(f"{PUMP}/heartbeat"), "Node heartbeat retrieved")
    has(message, workflowId="flow", sourceNodeId="pump", controlMessage=True)
    assert message["payload"]["nodeId"] == "pump" and message["payload"]["uptime"] >= 0
    assert ZONED.fullmatch(message["payload"]["timestamp"])
    await api.data("POST", f"/api/executions/{pumping}/stop?mode=KILL")
    await api.finished(pumping)
    refused(await api.get(f"{PUMP}/heartbeat"), 404)


async def test_a_live_node_answers_a_command(api, pumping):
    path, flush = f"{PUMP}/command", {"action": "flush"}
    answer = accepted(await api.post(path, json=flush), "Command processed")
    assert answer == {"payload": {"heard": flush}}
    for size, message in ((0, "must not be empty"), (101, "may have at most 100 entries")):
        errors = field_errors(await api.post(path, json={str(n): n for n in range(size)}))
        assert list(errors.values()) == [f"Command payload {message}"]
    refused(await api.post(path, json={"signal": "go", "decision": "approve"}), 403)
    refused(await api.post(path.replace("pump", "out"), json=flush), 404)

    await api.save(chain(node("pump", "PUMP")), id="other")
    await api.start(session="other")
    await api.until("/api/control/nodes?sessionId=other", lambda nodes: nodes == ["pump"])
    refused(await api.post(path, json=flush), 409)
    assert await api.data("POST", f"{path}?sessionId=test&executionId={pumping}", flush) == answer
    refused(await api.post(f"{path}?sessionId=other&executionId={pumping}", json=flush), 404)


async def test_supervisors_are_listed_with_their_counters(tmp_path):
    when = {"event": "NodeStatusChanged", "nodeId": "wait", "status": "RUNNING"}
    pause = {"id": "hold", "when": when, "then": {"command": "PauseWorkflow"}}
    deny = {"id": "keep", "deny": {"command": "SkipNode", "reason": "every node must run"}}
    settings = {}
    for name, rule in (("supervisor", pause), ("control-plane", deny)):
        (file := tmp_path / f"{name}.json").write_text(json.dumps({"rules": [rule]}))
        settings[f"yukta.{name}.rules.file"] = str(file)
    async with server(settings=settings) as api:
        await api.save(WAITING)
        id = await api.start()
        await api.until("/api/supervisors", lambda rows: any(row["applied"] for row in rows))
        refused(await api.post(f"/api/executions/{id}/nodes/copy/skip"), 403, "every node must run")
        rows = accepted(await api.get("/api/supervisors"), "Supervisors retrieved")
        assert accepted(await api.get("/api/supervisors/status"), "Supervisors retrieved") == rows
        vetoed, paused = await api.data("GET", "/api/control/audit")
    by_id = {row["id"]: row for row in rows}
    counters = {"applied": 1, "rejected": 0, "recorded": 0, "rateLimited": 0}
    has(by_id["rules"], kind="SUPERVISOR", type="RuleSupervisor", order=0, dryRun=False, **counters)
    has(by_id["rule-control-plane"], kind="CONTROL_PLANE", maxCommandsPerSecond=20)
    has(paused, actor="rules", applied=True)
    has(vetoed, command="SkipNodeCommand", applied=False, reason="every node must run")


async def test_by_default_nothing_is_attached(api):
    assert accepted(await api.get("/api/supervisors"), "Supervisors retrieved") == []
    assert accepted(await api.get("/api/workers"), "Workers retrieved") == []
