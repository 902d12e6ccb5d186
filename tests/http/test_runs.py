"""Starting runs, and reading about them."""

import re
import time
import uuid
from datetime import datetime, timedelta, timezone

import pytest
import trio

import yukta
from tests.helpers import chain, node, workflow
from tests.http.replies import UNKNOWN_RUN, ZONED, accepted, field_errors, has, refused
from tests.http.samples import COPY, SPLIT, WAITING, approve, outputs, server, start_waiting

START, FLOW = "/api/workflow/start", {"sessionId": "test", "workflowId": "flow"}
FAILING = chain(node("copy", "MAPPER", mode="PROJECTION", mapping={"x": "1 / 0"}), id="failing")


async def test_progress_has_a_task_for_each_node(api):
    await api.save(WAITING)
    id = await start_waiting(api)
    assert uuid.UUID(id).version == 7
    live = accepted(
        await api.get(f"/api/executions/{id}"), "Workflow status retrieved successfully"
    )
    has(live, executionId=id, status="RUNNING", endTime=None, controlState=None, **FLOW)
    assert re.fullmatch("[0-9a-f]+", live["definitionVersion"])
    assert [(task["nodeId"], task["module"], task["status"]) for task in live["tasks"]] == [
        ("in", "API_TRIGGER", "SUCCESS"),
        ("wait", "WAIT_FOR_SIGNAL", "RUNNING"),
        ("copy", "MAPPER", "PENDING"),
        ("out", "RESULT_TERMINAL", "PENDING"),
    ]
    has(live["tasks"][3], startTime=None, endTime=None, metadata={})
    await approve(api, id)
    done = await api.finished(id)
    for each in (done, *done["tasks"]):
        assert ZONED.fullmatch(each["startTime"]) and ZONED.fullmatch(each["endTime"])
    assert await outputs(api, id) == [{"copied": {}}]


async def test_a_failure_is_in_the_metadata_of_its_task(api):
    await api.save(FAILING)
    run = await api.finished(await api.start(workflow="failing"))
    assert [each["status"] for each in (run, *run["tasks"][1:])] == [
        "FAILURE",
        "FAILURE",
        "UPSTREAM_FAILED",
    ]
    assert "zero" in run["tasks"][1]["metadata"]["error"]


async def test_a_bad_start_starts_nothing(api):
    await api.save(chain())
    assert field_errors(await api.post(START, json={"sessionId": "a/b", "workflowId": " "})) == {
        "sessionId": "Invalid session ID format",
        "workflowId": "Workflow ID is mandatory",
    }
    refused(await api.post(START, json=FLOW | {"sessionId": "no"}), 404, "Session not found: no")
    refused(await api.post(START, json=FLOW | {"payload": {"yukta.version": "1"}}), 404)
    for payload in ({"yukta.priority": "high"}, {"yukta.version": []}):
        assert (await api.post(START, json=FLOW | {"payload": payload})).status_code in (400, 404)
    refused(await api.post(START, json=FLOW, headers={"Idempotency-Key": "k" * 2000}), 400)
    assert await api.data("GET", "/api/executions") == []


async def test_an_unknown_run_is_named(api):
    await api.save(chain())
    for id in (UNKNOWN_RUN, "e-1"):
        ends = ("logs", "logs/entries", "results")
        paths = [f"/api/sessions/test/executions/{id}/{end}" for end in ends]
        for path in (*paths, f"/api/executions/{id}", f"/api/executions/{id}/status/stream"):
            reply = await api.get(path, headers={"Accept": "text/event-stream"})
            refused(reply, 404, f"Execution not found: {id}")


async def test_an_idempotency_key_holds_until_a_while_after_its_run(each_store):
    later, key = 0, {"Idempotency-Key": "order-1"}
    ttl = {"yukta.start.idempotency-ttl": "1m"}
    async with server(each_store, ttl, clock=lambda: time.time() + later) as api:
        refused(await api.post(START, json=FLOW, headers=key), 404)
        await api.save(WAITING, chain(id="else"))
        ids = []

        async def start():
            ids.append(await api.start({"n": 1}, headers=key))

        async with trio.open_nursery() as nursery:
            for _ in range(5):
                nursery.start_soon(start)
        [id] = set(ids)
        assert id in refused(await api.post(START, json=FLOW, headers=key), 409)["message"]
        assert await api.start({"n": 1}, "else", headers=key) != id
        later = 120
        assert await api.start({"n": 1}, headers=key) == id
        await approve(api, id)
        await api.finished(id)
        later = 150
        assert await api.start({"n": 1}, headers=key) == id
        later = 200
        assert await api.start({"n": 2}, headers=key) != id


async def test_a_start_that_prefers_to_wait_gets_the_outcome(api):
    nodes = [node("in", "API_TRIGGER"), SPLIT, COPY]
    nodes += [node(name, "RESULT_TERMINAL") for name in ("each", "whole")]
    await api.save(workflow(nodes, "in>split split>each in>copy copy>whole"), FAILING)
    payload, prefer = {"items": [1, 2]}, {"Prefer": "respond-async, wait=10"}
    reply = await api.post(START, json=FLOW | {"payload": payload}, headers=prefer)
    results = {"each": [1, 2], "whole": [{"copied": payload}]}
    has(accepted(reply, "Workflow finished"), status="SUCCESS", results=results, truncated=False)
    assert reply.headers["Preference-Applied"] == "wait=10"
    failed = await api.data("POST", START, FLOW | {"workflowId": "failing"}, headers=prefer)
    assert failed["status"] == "FAILURE" and "zero" in failed["error"]


async def test_a_start_that_waits_in_vain_is_only_accepted(api):
    for prefer in ["wait=0", "wait=soon", "wait=-1"]:
        await api.save(WAITING)
        reply = await api.post(START, json=FLOW, headers={"Prefer": prefer})
        id = accepted(reply, "Workflow start accepted", 202)["executionId"]
        has(await api.data("GET", f"/api/executions/{id}"), status="RUNNING")


class TestListings:
    @pytest.fixture
    def store(self, each_store):
        return each_store

    @pytest.mark.parametrize(
        ("path", "message"),
        [
            ("/api/workflow/test/history", "Workflow history retrieved successfully"),
            ("/api/executions", "Executions found"),
        ],
    )
    async def test_runs_are_listed_by_every_filter(self, api, path, message):
        await api.save(chain(), FAILING, WAITING | {"workflowId": "waiting"})
        runs = []
        for name in ("flow", "failing", "flow"):
            runs.append(await api.finished(await api.start(workflow=name)))
            await trio.sleep(0.002)
        first, failed, third = (run["executionId"] for run in runs)
        live = await start_waiting(api, workflow="waiting")

        async def found(**query):
            rows = accepted(await api.get(path, params=query), message)
            return [row["executionId"] for row in rows]

        assert await found() == await found(status="", text="") == [live, third, failed, first]
        assert await found(limit=2) == [live, third]
        assert await found(workflowId="flow") == [third, first]
        assert await found(workflowId="flow", limit=1, cursor=third) == [first]
        assert await found(status="failure") == await found(text=failed[-9:].upper()) == [failed]
        assert await found(status="Running") == [live]
        assert await found(workflowId="flow", status="FAILURE") == await found(text="%") == []
        began = datetime.fromisoformat(runs[1]["startTime"])
        east, local = began.astimezone(timezone(timedelta(hours=5.5))), began.astimezone()
        for text in (
            runs[1]["startTime"],
            east.isoformat(),
            local.replace(tzinfo=None).isoformat(),
        ):
            assert await found(since=text) == [live, third, failed]
            assert await found(until=text) == [failed, first]
        for query in ({"since": "yesterday"}, {"limit": "many"}, {"cursor": "1"}):
            refused(await api.get(path, params=query), 400)
        row = (await api.data("GET", path))[-1]
        has(
            row,
            **{name: runs[0][name] for name in ("workflowId", "status", "startTime", "endTime")},
        )

    async def test_runs_are_listed_by_session_and_by_workflow(self, api):
        await api.save(chain(), chain(id="else"))
        await api.save(chain(), id="other")
        older, newer = await api.start(), await api.start()
        await api.start(workflow="else")
        foreign = await api.start(session="other")
        [row] = await api.data("GET", "/api/executions?sessionId=other")
        has(row, executionId=foreign, sessionId="other")
        assert await api.data("GET", "/api/executions?sessionId=nope") == []
        assert len(await api.data("GET", "/api/executions?limit=0")) == 1
        assert len(await api.data("GET", "/api/workflow/test/history")) == 3
        refused(await api.get("/api/workflow/nope/history"), 404, "Session not found: nope")
        path = "/api/sessions/test/workflows/flow/executions?limit=1"
        assert (await api.get(path)).headers["X-Next-Cursor"] == newer
        last = await api.get(f"{path}&cursor={newer}")
        assert [row["executionId"] for row in last.json()["data"]] == [older]
        assert "X-Next-Cursor" not in last.headers


async def test_approvals_are_listed_the_oldest_first(api):
    for session in ("test", "other"):
        await api.save(WAITING, id=session)
    ids = [await start_waiting(api, {"n": 1}, session=name) for name in ("test", "other", "test")]
    everyone = accepted(await api.get("/api/approvals"), "Pending approvals retrieved")
    assert [row["executionId"] for row in everyone] == ids
    has(everyone[0], nodeId="wait", name="go", payload={"n": 1}, **FLOW)
    assert ZONED.fullmatch(everyone[0]["since"])
    assert await api.data("GET", "/api/sessions/test/approvals") == everyone[::2]


async def test_results_in_json_have_no_envelope(api):
    await api.save(chain())
    await api.finished(id := await api.start({"n": 1}))
    reply = await api.get(f"/api/sessions/test/executions/{id}/results?afterCursor=0")
    *_, last = events = (page := reply.json()).pop("events")
    state = {"complete": True, "status": "SUCCESS", "truncated": False, "nextCursor": 3}
    assert page == {"executionId": id} | state
    has(events[0], kind="RESULT", nodeId="out", sequence=0, payload={"n": 1}, truncated=False)
    has(events[1], kind="NODE_END", nodeId="out", sequence=1, status="SUCCESS")
    has(last, kind="EXECUTION_END", nodeId=None, sequence=2, status="SUCCESS")
    after_all = await api.get(f"/api/sessions/test/executions/{id}/results?afterCursor=3")
    has(after_all.json(), events=[], **state)


async def test_a_priority_too_large_for_a_float_is_taken_as_the_highest():
    async with server() as api:
        await api.save(chain())
        assert (await api.finished(await api.start({"yukta.priority": 10**400})))["endTime"]


async def test_approvals_are_paged_past_one_that_has_been_answered():
    async with server() as api:
        await api.save(WAITING)
        ids = [await start_waiting(api) for _ in range(3)]
        first = await api.get("/api/approvals?limit=2")
        assert [each["executionId"] for each in first.json()["data"]] == ids[:2]
        await approve(api, ids[1])
        rest = await api.get("/api/approvals", params={"cursor": first.headers["X-Next-Cursor"]})
        assert [each["executionId"] for each in rest.json()["data"]] == ids[2:]
        assert "X-Next-Cursor" not in rest.headers
        assert (await api.get("/api/approvals?cursor=nonsense")).status_code == 400


async def test_a_batch_of_large_results_is_read_in_parts(engine):
    def repeat(sizes):
        yield from ("x" * size for size in sizes)

    flow, sizes = yukta.Workflow("flow"), [1, 400_000, 1, 1, *[100_000] * 20, 1]
    flow.input.then(yukta.node(pure=True)(repeat)).output()
    run = await (await engine.define("test", flow)).start(flow, sizes)
    assert [len(each) for each in await run.results()] == sizes
    reader, found = run.result_events(start=3), []
    while batch := await reader.next_batch():
        assert sum(len(event.payload or "") for event in batch) < 450_000
        found += [(each.sequence, len(each.payload)) for each in batch if each.kind == "RESULT"]
    assert found == list(enumerate(sizes))[3:]
