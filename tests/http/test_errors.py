"""Failures that are not the caller's fault, and the ids by which they are traced."""

import sqlite3
import uuid

import attrs
import pytest

import yukta
import yukta_http
from tests.helpers import chain, node, session
from tests.http.replies import refused
from tests.http.samples import WAITING, Pump, Reviewer, server, start_waiting
from tests.http.servers import serving
from yukta.plugin import Traits, Trigger

START, FLOW = "/api/workflow/start", {"sessionId": "test", "workflowId": "flow"}


async def test_an_unknown_route_or_method_gets_the_envelope(api):
    for path in ("/nope", "/api", "/api/nope", "/api/sessions/"):
        assert refused(await api.get(f"{path}?x=1"), 404)["path"] == path
    reply = await api.put("/api/sessions")
    refused(reply, 405)
    assert set(reply.headers["Allow"].split(", ")) >= {"GET", "POST"}


async def test_only_harmless_ids_are_echoed(api):
    async def echoed(request, correlation):
        headers = {"X-Request-ID": request, "X-Correlation-ID": correlation}
        reply = await api.get("/api/nope", headers=headers)
        return reply.headers["X-Request-ID"], reply.headers["X-Correlation-ID"]

    assert await echoed("a" * 64, "B-2") == ("a" * 64, "B-2")
    for unsafe in ("", "a" * 65, "a b", "a_b", b"\xe9"):
        assert await echoed("a", unsafe) == ("a", "a")
        request, correlation = await echoed(unsafe, unsafe)
        assert str(uuid.UUID(request)) == request == correlation


async def test_a_bug_gives_the_caller_a_reference_and_the_log_its_cause(api, engine, caplog):
    @attrs.frozen
    class Broken(Trigger):
        type_name = "BROKEN"

        def traits(self):
            return Traits(hook="in")

        def accept(self, call):
            raise RuntimeError("/etc/inner-detail")

    engine.register(Broken)
    await api.save(chain() | {"nodes": [node("in", "BROKEN"), node("out", "RESULT_TERMINAL")]})
    reply = await api.post("/hooks/test/in", headers={"X-Request-ID": "ticket-7"})
    refused(reply, 500, "An unexpected error occurred. Reference: ticket-7")
    assert "inner-detail" in caplog.text and "inner-detail" not in reply.text


async def test_a_reviewer_that_crashes_denies_without_its_exception():
    async def crash(command):
        raise RuntimeError("/etc/inner-detail")

    async with server(plugins=[Reviewer(crash)]) as api:
        await api.save(WAITING)
        reply = await api.post(f"/api/executions/{await start_waiting(api)}/pause")
    assert "inner-detail" not in refused(reply, 403)["message"]


@pytest.mark.parametrize(
    "settings", [{"yukta.execution.max-concurrent": 1, "yukta.execution.queue-capacity": 1}]
)
async def test_a_full_queue_says_when_to_come_back(api):
    await api.save(WAITING)
    for _ in range(2):
        await api.start()
    reply = await api.post(START, json=FLOW)
    refused(reply, 429)
    assert int(reply.headers["Retry-After"]) > 0


async def test_a_closed_engine_refuses_starts_and_changes():
    async with yukta.open_engine(":memory:") as engine:
        await engine.load(session(chain()))
        app = yukta_http.create_app(engine)
    async with serving(engine, app) as api:
        refused(await api.post(START, json=FLOW), 429)
        refused(await api.delete("/api/sessions/test"), 503)


async def test_a_missing_node_type_makes_a_start_unavailable(api, engine):
    engine.register(Pump)
    await api.save(chain(node("pump", "PUMP")))
    engine.unregister("PUMP")
    assert "node type" in refused(await api.post(START, json=FLOW), 503)["message"]
    graph = await api.data("GET", "/api/sessions/test/workflows/flow/graph")
    assert [each["type"] for each in graph["nodes"]] == ["API_TRIGGER", "PUMP", "RESULT_TERMINAL"]


async def test_a_store_that_fails_says_so_and_no_more(database):
    async with server(database) as api:
        await api.save(chain())
        other = sqlite3.connect(database)
        other.execute("ALTER TABLE runs RENAME TO inner_detail")
        replies = [await api.post(START, json=FLOW), await api.get("/api/executions")]
        other.execute("ALTER TABLE inner_detail RENAME TO runs")
        other.close()
    for reply in replies:
        assert "store" in refused(reply, 503)["message"] and "table" not in reply.text
