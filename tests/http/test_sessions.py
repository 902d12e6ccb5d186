"""Saving, reading, checking and deleting sessions and their workflows."""

from urllib.parse import quote

import pytest

from tests.helpers import chain, node, workflow
from tests.http.replies import accepted, field_errors, has, refused
from tests.http.samples import COPY, WAITING, start_waiting
from tests.http.servers import described

ECHO = {
    "workflowId": "echo",
    "description": "Echo",
    "nodes": [node("out", "CONSOLE_TERMINAL"), node("in", "API_TRIGGER")],
    "edges": [{"source": "in", "target": "out", "sourcePort": "default"}],
}
FACTS = {
    "sessionId": "shop",
    "name": "Shop",
    "description": "Orders",
    "initiator": "tests",
    "projectPath": "/srv/shop",
}
SHOP = FACTS | {"tags": {"team": "sales"}, "workflows": {"echo": ECHO}}


async def test_a_session_is_read_back_in_each_shape(api):
    saved = await api.post("/api/sessions", json=SHOP)
    assert accepted(saved, "Configuration applied successfully") is None
    facts = FACTS | {"tags": ["team"]}
    row = {"workflowId": "echo", "description": "Echo", "nodeCount": 2, "edgeCount": 1}
    for path, message, data in [
        ("", "Sessions retrieved successfully", ["shop"]),
        ("/summaries", "Session summaries retrieved", [facts | {"workflowCount": 1}]),
        ("/shop", "Session details retrieved", facts | {"workflowIds": ["echo"]}),
        ("/shop/config", "Session configuration retrieved", SHOP),
        ("/shop/workflows", "Workflow summaries retrieved", [row | {"status": None}]),
        ("/shop/workflows/echo", "Workflow retrieved", ECHO),
        ("/shop/workflows/echo/executions", "Workflow executions retrieved", []),
        ("/shop/approvals", "Pending approvals retrieved", []),
    ]:
        assert accepted(await api.get(f"/api/sessions{path}"), message) == data
    await api.finished(await api.start(workflow="echo", session="shop"))
    assert await api.data("GET", "/api/sessions/shop/workflows") == [row | {"status": "SUCCESS"}]


async def test_the_config_can_be_posted_back_unchanged(api):
    flow = chain(COPY | {"group": "g", "color": "red"}) | {"groupColors": {"g": "blue"}}
    await api.save(flow | {"timeoutSeconds": 90})
    config = await api.data("GET", "/api/sessions/test/config")
    has(config["workflows"]["flow"], groupColors={"g": "blue"}, timeoutSeconds=90)
    has(config["workflows"]["flow"]["nodes"][1], group="g", color="red")
    await api.data("POST", "/api/sessions", config)
    assert await api.data("GET", "/api/sessions/test/config") == config
    assert len(await api.data("GET", "/api/sessions/test/workflows/flow/versions")) == 1


async def test_null_counts_as_left_out(api):
    nodes = [each | {"config": None} for each in ECHO["nodes"]]
    flow = ECHO | {"nodes": nodes, "edges": [ECHO["edges"][0] | {"sourcePort": None}]}
    await api.data("POST", "/api/sessions", FACTS | {"tags": None, "workflows": {"echo": flow}})
    config = await api.data("GET", "/api/sessions/shop/config")
    assert (config["tags"], config["workflows"]["echo"]["nodes"]) == ({}, ECHO["nodes"])


async def test_a_save_replaces_the_whole_session_or_nothing(api):
    await api.save(chain(id="a"), chain(id="b"))
    broken = described(chain(id="c"), chain(node("x", "NOPE"), node("y", "MAPPER"), id="d"))
    refusal = refused(await api.post("/api/sessions", json=broken), 400)
    assert "NOPE" in refusal["message"]
    assert {each["nodeId"] for each in refusal["errors"]} == {"x", "y"}
    refused(await api.post("/api/sessions", json=SHOP | {"workflows": {"else": ECHO}}), 400)
    has(await api.data("GET", "/api/sessions/test"), workflowIds=["a", "b"])
    await api.save(chain(id="b"))
    has(await api.data("GET", "/api/sessions/test"), workflowIds=["b"])


async def test_each_rule_of_a_session_field_has_its_message(api):
    for field, values, message in [
        ("sessionId", [None, "", " "], "Session ID is required"),
        ("sessionId", ["x" * 257], "Session ID must be at most 256 characters"),
        ("sessionId", ["a/b", "a\\b", "a..b"], "Invalid session ID format"),
        ("name", [None, " "], "Session name is mandatory"),
        ("name", ["x" * 257], "Session name must be at most 256 characters"),
        ("description", [None, ""], "Session description is mandatory"),
        ("description", ["x" * 257], "Session description must be at most 256 characters"),
        ("initiator", [None, "\t"], "Initiator is mandatory"),
        ("projectPath", [None, ""], "Project path is required"),
        ("projectPath", ["x" * 1025], "Project path must be at most 1024 characters"),
        ("workflows", [None, {}], "At least one workflow definition is required"),
    ]:
        for value in values:
            reply = await api.post("/api/sessions", json=SHOP | {field: value})
            assert field_errors(reply) == {field: message}
    longest = {"sessionId": "é" * 256, "name": "é" * 256, "projectPath": "é" * 1024}
    await api.data("POST", "/api/sessions", SHOP | longest)


async def test_each_rule_of_a_workflow_field_has_its_message(api):
    blank = {
        "workflowId": " ",
        "description": "x" * 257,
        "nodes": [{"nodeId": ""}],
        "edges": [{"target": " "}],
    }
    expected = {
        "workflowId": "Workflow ID is mandatory",
        "description": "Workflow description must be at most 256 characters",
        "nodes[0].nodeId": "Node ID cannot be blank",
        "nodes[0].type": "Plugin type cannot be blank",
        "edges[0].source": "Source node ID cannot be blank",
        "edges[0].target": "Target node ID cannot be blank",
    }
    assert field_errors(await api.post("/api/sessions/validate", json=blank)) == expected
    nested = field_errors(await api.post("/api/sessions", json=SHOP | {"workflows": {"w": blank}}))
    assert nested == {f"workflows[w].{field}": message for field, message in expected.items()}
    empty = await api.post("/api/sessions/validate", json=ECHO | {"nodes": []})
    assert field_errors(empty) == {"nodes": "Workflow must contain at least one node"}


async def test_an_unknown_field_is_refused_at_every_level(api):
    def shop(**changes):
        return SHOP | {"workflows": {"echo": ECHO | changes}}

    nodes, edges = ([ECHO[part][0] | {"odd": 1}] for part in ("nodes", "edges"))
    for body in (SHOP | {"odd": None}, shop(odd=1), shop(nodes=nodes), shop(edges=edges)):
        errors = field_errors(await api.post("/api/sessions", json=body), "Invalid request body")
        assert list(errors.values()) == ["Unknown field: 'odd'"]


@pytest.mark.parametrize("path", ["/api/sessions", "/api/sessions/summaries"])
async def test_sessions_are_paged_in_order_whatever_their_ids(api, path):
    ids = sorted(["a", "a b", "a+b", "a%20b", "a&b", "B", "é", "日本"])
    for id in reversed(ids):
        await api.save(chain(), id=id)
        has(await api.data("GET", f"/api/sessions/{quote(id)}"), sessionId=id)
    seen, cursor = [], ""
    while cursor is not None:
        reply = await api.get(path, params={"limit": 1, "cursor": cursor, "tree": "ignored"})
        [row] = reply.json()["data"]
        seen.append(row if isinstance(row, str) else row["sessionId"])
        cursor = reply.headers.get("X-Next-Cursor")
    assert seen == ids
    assert len(await api.data("GET", path, params={"cursor": "b-is-gone"})) == 2


async def test_the_graph_has_what_a_canvas_needs(api):
    await api.save(workflow([*ECHO["nodes"], COPY], "copy>out in>copy"))
    reply = await api.get("/api/sessions/test/workflows/flow/graph")
    graph = accepted(reply, "Workflow graph retrieved")
    has(graph, workflowId="flow", description="A workflow", topologicalOrder=["in", "copy", "out"])
    assert graph["edges"][0] == {"source": "copy", "target": "out", "sourcePort": "default"}
    assert [(n["nodeId"], n["type"], n["category"], n["outputPorts"]) for n in graph["nodes"]] == [
        ("out", "CONSOLE_TERMINAL", "TERMINAL", []),
        ("in", "API_TRIGGER", "TRIGGER", ["default"]),
        ("copy", "MAPPER", "PROCESSOR", ["default"]),
    ]
    assert all(each["description"] for each in graph["nodes"])


async def test_a_draft_is_checked_and_not_saved(api):
    async def validate(**changes):
        reply = await api.post("/api/sessions/validate", json=ECHO | changes)
        return accepted(reply, "Workflow validated")

    has(await validate(), valid=True, message=None, outputPorts={"in": ["default"], "out": []})
    has(
        await validate(nodes=ECHO["nodes"][1:], edges=None),
        valid=False,
        message="Workflow must contain at least one TERMINAL node",
    )
    unknown = await validate(nodes=[*ECHO["nodes"], node("odd", "NOPE")])
    assert (unknown["valid"], unknown["outputPorts"].keys()) == (False, {"in", "out"})
    assert not (await validate(nodes=ECHO["nodes"] * 2))["valid"]
    assert await api.data("GET", "/api/sessions") == []


async def test_an_unknown_session_or_workflow_is_named(api):
    await api.save(chain())
    ends = ["", "/graph", "/executions", "/versions", "/versions/diff?from=1"]
    of_a_workflow = [("GET", end) for end in ends] + [("DELETE", "")]
    of_a_workflow += [("POST", "/rollback?version=1"), ("POST", "/versions/note?version=1&note=")]
    for method, end in of_a_workflow:
        reply = await api.request(method, f"/api/sessions/test/workflows/nope{end}")
        refused(reply, 404, "Workflow not found: 'nope' in session: 'test'")
    of_a_session = [("GET", end) for end in ("", "/config", "/workflows", "/approvals")]
    of_a_session += [(method, f"/workflows/flow{end}") for method, end in of_a_workflow]
    for method, end in [*of_a_session, ("DELETE", ""), ("GET", "/schedules")]:
        reply = await api.request(method, f"/api/sessions/nope{end}")
        path = refused(reply, 404, "Session not found: nope")["path"]
        assert path == f"/api/sessions/nope{end}".partition("?")[0]


@pytest.mark.parametrize("path", ["/api/sessions/test", "/api/sessions/test/workflows/flow"])
async def test_a_deletion_needs_force_for_live_runs_and_keeps_history(api, path):
    await api.save(WAITING, chain(id="kept"))
    id = await start_waiting(api)
    assert id in refused(await api.delete(path), 409)["message"]
    reply = await api.delete(path, params={"force": True})
    assert (reply.status_code, reply.content) == (204, b"")
    refused(await api.get(path), 404)
    refused(await api.delete(path), 404)
    has(await api.data("GET", f"/api/executions/{id}"), status="CANCELLED")
    assert [row["executionId"] for row in await api.data("GET", "/api/executions")] == [id]
    assert (await api.get(f"/api/sessions/test/executions/{id}/logs")).status_code == 200
    assert (await api.data("GET", "/api/control/audit"))[0]["command"].startswith("Delete")
