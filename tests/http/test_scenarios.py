"""Six stories of a client and a server, each from beginning to end."""

import logging
import re

import attrs
import pytest
import trio

import yukta
from tests.forking import Forked
from tests.helpers import chain, node, workflow
from tests.http.replies import accepted, field_errors, has, refused, tasks
from tests.http.samples import (
    SPLIT,
    WAIT,
    WAITING,
    Reviewer,
    approve,
    outputs,
    server,
    start_waiting,
)
from tests.http.servers import Api, ServeProcess, described
from yukta.plugin import Processor

START = {"sessionId": "test", "workflowId": "flow"}


async def test_start_a_run(api, caplog):
    caplog.set_level(logging.INFO, "yukta.http.access")
    await api.save(WAITING)
    await api.save(chain(), id="other")
    headers = {"X-Request-ID": "first-try", "Idempotency-Key": "order-1"}
    body = START | {"payload": {"n": 1}}
    reply = await api.post("/api/workflow/start", json=body, headers=headers)
    id = accepted(reply, "Workflow start accepted", 202)["executionId"]
    assert reply.headers["X-Request-ID"] == reply.headers["X-Correlation-ID"] == "first-try"
    assert await api.start({"n": 1}, headers=headers) == id
    assert re.search(r"POST /api/workflow/start -> 202 in \d+ms", caplog.text)

    async with api.events(f"/api/executions/{id}/status/stream") as stream:
        snapshots = [await anext(stream)]
        await approve(api, id)
        snapshots += [each async for each in stream]
    assert [snapshots[n][1]["status"] for n in (0, -1)] == ["RUNNING", "SUCCESS"]
    assert await api.all_events(f"/api/workflow/test/status/{id}/stream") == snapshots
    refused(await api.get(f"/api/workflow/other/status/{id}/stream"), 404)


async def test_watch_logs_with_no_gap(api):
    nodes = [node("in", "API_TRIGGER"), SPLIT, node("early", "CONSOLE_TERMINAL"), WAIT]
    nodes += [SPLIT | {"nodeId": "again"}, node("late", "CONSOLE_TERMINAL")]
    await api.save(workflow(nodes, "in>split split>early in>wait wait>again again>late"))
    await api.save(chain(), id="other")
    id = await start_waiting(api, {"items": list(range(50))})
    path = f"/api/sessions/test/executions/{id}/logs"
    refused(await api.get(path.replace("test", "other")), 404, f"Execution not found: {id}")

    async with api.events(path) as stream:
        lines = [await anext(stream) for _ in range(42)]
    async with api.events(path, after=41) as stream:
        await approve(api, id)
        lines += [each async for each in stream]
    assert [number for number, _ in lines] == list(range(len(lines)))
    printed = re.compile(r"\[\S+Z\] \[INFO\] \[(\w+)/CONSOLE_TERMINAL\] STDOUT: .*?(\d+)")
    found = [match.groups() for _, text in lines if (match := printed.fullmatch(text))]
    assert found == [(name, str(n)) for name in ("early", "late") for n in range(50)]
    assert await api.all_events(path) == lines


async def test_a_bad_call():
    @attrs.frozen
    class Fragile(Processor):
        type_name = "FRAGILE"

        def prepare(self, site):
            raise RuntimeError("/etc/inner-detail")

    class Plugin:
        @yukta.hookimpl
        def yukta_node_types(self):
            return [Fragile]

    async def hold_until_a_reply(command):
        await replied.wait()

    replied = trio.Event()
    limited = {"yukta.execution.max-concurrent": 1, "yukta.execution.on-limit": "REJECT"}
    async with server(settings=limited, plugins=[Plugin(), Reviewer(hold_until_a_reply)]) as api:
        await api.save(WAITING)
        typo = await api.post("/api/workflow/start", json={"sessionId": "test", "workflowID": "x"})
        assert field_errors(typo, "Invalid request body") == {
            "workflowID": "Unknown field: 'workflowID'"
        }

        body = {k: v for k, v in described(WAITING).items() if k not in ("name", "initiator")}
        assert field_errors(await api.post("/api/sessions", json=body)) == {
            "name": "Session name is mandatory",
            "initiator": "Initiator is mandatory",
        }

        unknown = await api.post("/api/workflow/start", json=START | {"workflowId": "nope"})
        refused(unknown, 404, "Workflow not found: 'nope' in session: 'test'")

        id = await start_waiting(api)
        refused(await api.post("/api/workflow/start", json=START), 429)

        statuses = []

        async def restart():
            statuses.append((await api.post(f"/api/executions/{id}/restart")).status_code)
            replied.set()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(restart)
            nursery.start_soon(restart)
        assert sorted(statuses) == [200, 409]

        draft = chain(node("odd", "FRAGILE")) | {"description": "A draft"}
        reply = await api.post("/api/sessions/validate", json=draft)
        assert accepted(reply, "Workflow validated")["valid"] is False
        saving = await api.post("/api/sessions", json=described(draft))
        refused(saving, 400)
        assert "inner-detail" not in reply.text + saving.text


async def test_steer_a_live_run(database):
    async def keep_the_terminal(command):
        return "out must run" if command.node_id == "out" else None

    classify = node("classify", "MAPPER", mode="PROJECTION", mapping={"status": "payload.status"})
    items = {"items": [{"status": word} for word in ("ok", "error", "late", "last")]}
    async with server(database, plugins=[Reviewer(keep_the_terminal)]) as api:
        await api.save(chain(WAIT, SPLIT, classify))
        id = await start_waiting(api, items)
        run = f"/api/executions/{id}"
        gate = f"{run}/nodes/classify"

        async def received(count):
            await api.until(run, lambda now: tasks(now)["out"]["received"] >= count)
            await api.until(run, lambda now: tasks(now)["classify"]["gate"]["held"])
            assert len(await outputs(api, id)) == count

        assert await api.data("POST", f"{run}/pause") == {"executionId": id}
        has(await api.data("GET", run), status="RUNNING", controlState="PAUSED")
        await api.data("POST", f"{gate}/breakpoint?field=payload.status&equals=error")
        await api.data("POST", f"{run}/resume")
        await approve(api, id)
        await received(1)
        await api.data("DELETE", f"{gate}/breakpoint")
        await api.data("POST", f"{gate}/step/enable")
        for count in (2, 3):
            await api.data("POST", f"{gate}/step")
            await received(count)
        refused(await api.post(f"{run}/nodes/out/stop"), 403, "out must run")
        await api.data("POST", f"{gate}/step/disable")
        assert (await api.finished(id))["status"] == "SUCCESS"
        assert await outputs(api, id) == items["items"]

        failed = await start_waiting(api, items)
        await api.data(
            "POST", f"/api/executions/{failed}/nodes/wait/signal?name=go&decision=reject"
        )
        assert (await api.finished(failed))["status"] == "FAILURE"
        new = (await api.data("POST", f"/api/executions/{failed}/nodes/wait/retry"))["executionId"]
        [wait] = await api.until("/api/approvals", len)
        answer = {"name": "go", "decision": "approve", "approvalId": wait["approvalId"]}
        await api.data("POST", f"/api/executions/{new}/nodes/wait/signal", params=answer)
        has(await api.finished(new), status="SUCCESS", restartOf=failed)

        await api.data("POST", "/api/scheduler/limits?maxConcurrent=0&maxPerWorkflow=0")
    async with server(database, {"yukta.execution.max-concurrent": 5}) as api:
        has(await api.data("GET", "/api/scheduler/limits"), maxConcurrent=0, maxPerWorkflow=0)


async def test_a_server_exposed_with_a_key(tmp_path):
    wide = {"YUKTA_SERVER_ADDRESS": "0.0.0.0"}
    with (
        ServeProcess(tmp_path, "--store", ":memory:", environment=wide, popen=Forked) as unguarded,
        ServeProcess(
            tmp_path, environment={"YUKTA_API_KEY": "open-sesame"}, popen=Forked
        ) as guarded,
    ):
        async with Api(guarded.url) as api:
            reply = await api.get("/api/sessions")
            refused(reply, 401)
            assert reply.headers["WWW-Authenticate"] == "Bearer"
            for path in ("/v3/api-docs", "/swagger-ui.html", "/actuator/health"):
                assert (await api.get(path)).status_code == 200
            api.headers["Authorization"] = "Bearer open-sesame"
            await api.save(chain())
            assert (await api.finished(await api.start()))["status"] == "SUCCESS"
        assert re.search(rf"{reply.headers['X-Request-ID']}.*GET /api/sessions -> 401", guarded.log)
        assert "open-sesame" not in guarded.log
        assert unguarded.process.wait(30) != 0
        assert "yukta.api-key" in unguarded.log


@pytest.mark.parametrize("settings", [{"yukta.execution-log.retained-runs": 1100}])
async def test_page_through_history(api, engine):
    await api.save(chain())
    session, path = await engine.session("test"), "/api/workflow/test/history"

    async def add(count):
        runs = [await session.start("flow") for _ in range(count)]
        for run in runs:
            await run.wait()
        return [run.id for run in reversed(runs)]

    async def page(**query):
        reply = await api.get(path, params=query)
        rows = accepted(reply, "Workflow history retrieved successfully")
        return [each["executionId"] for each in rows], reply.headers.get("X-Next-Cursor")

    ids = await add(1010)
    assert await page() == await page(limit=0) == await page(limit=-3) == (ids[:500], ids[499])
    assert await page(limit=5000) == (ids[:1000], ids[999])
    await add(5)
    assert await page(cursor=ids[499]) == (ids[500:1000], ids[999])
    assert await page(cursor=ids[999], limit=10) == (ids[1000:], None)
    await add(100)
    refused(await api.get(f"/api/executions/{ids[999]}"), 404)
    assert await page(cursor=ids[999]) == ([], None)
    refused(await api.get(path, params={"cursor": "not-an-id"}), 400)
