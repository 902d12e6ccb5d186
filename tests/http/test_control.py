"""Commands to runs and nodes, by their present paths and their deprecated ones."""

import pytest

from tests.helpers import chain, node
from tests.http.replies import UNKNOWN_RUN, ZONED, accepted, has, refused, tasks
from tests.http.samples import (
    COPY,
    SPLIT,
    WAITING,
    Pump,
    approve,
    outputs,
    server,
    start_waiting,
)

RUN, OLD_RUN = "/api/executions/{}", "/api/workflow/test/{}"
NODE, OLD_NODE = f"{RUN}/nodes/copy", f"{OLD_RUN}/node/copy"
SESSIONLESS = "/api/workflow/executions/{}"
LIMITS = "/api/scheduler/limits"
RUN_COMMANDS = [
    ("pause", "Workflow pause signal accepted", "PAUSED", "PauseWorkflow"),
    ("resume", "Workflow resume signal accepted", "RESUMED", "ResumeWorkflow"),
]
NODE_COMMANDS = [
    ("pause", "Node pause signal accepted", "NODE_PAUSED", "PauseNode"),
    ("resume", "Node resume signal accepted", "NODE_RESUMED", "ResumeNode"),
    ("skip", "Node skip signal accepted", "NODE_SKIPPED", "SkipNode"),
    ("skip?skip=false", "Node skip signal accepted", "NODE_UNSKIPPED", "SkipNode"),
    ("step/enable", "Step mode enable signal accepted", "STEP_MODE_ENABLED", "EnableStepMode"),
    ("step", "Node step signal accepted", "NODE_STEPPED", "StepNode"),
    ("step/disable", "Step mode disable signal accepted", "STEP_MODE_DISABLED", "DisableStepMode"),
    ("stop?immediate=false&reason=", "Node stop signal accepted", "NODE_STOPPED", "StopNode"),
]


@pytest.fixture
async def id(api):
    """A run that waits for an approval."""
    await api.save(WAITING)
    return await start_waiting(api, {"n": 1})


@pytest.mark.parametrize(
    ("prefix", "commands"),
    [
        (RUN, RUN_COMMANDS),
        (OLD_RUN, RUN_COMMANDS),
        (NODE, NODE_COMMANDS),
        (OLD_NODE, NODE_COMMANDS),
    ],
)
async def test_each_command_is_answered_shown_and_audited(api, id, prefix, commands):
    for end, message, state, name in commands:
        # As the Java Yukta's CLI sends it.
        reply = await api.post(
            f"{prefix.format(id)}/{end}", headers={"Content-Type": "application/json"}
        )
        assert accepted(reply, message) == {"executionId": id}
        has(await api.data("GET", RUN.format(id)), controlState=state)
        audit = await api.get("/api/control/audit?limit=1")
        [entry] = accepted(audit, "Control commands retrieved")
        has(entry, executionId=id, command=f"{name}Command", applied=True, actor=...)
        assert entry.get("reason") == ("Stopped via REST API" if name == "StopNode" else None)
        assert ZONED.fullmatch(entry["time"])
        unknown = await api.post(f"{prefix.format(UNKNOWN_RUN)}/{end}")
        refused(unknown, 404, f"Execution not found: {UNKNOWN_RUN}")


async def test_an_alias_hides_the_run_of_another_session(api, id):
    await api.save(WAITING, id="other")
    posts = [f"{id}/{end}" for end in ("pause", "resume", "recover")]
    posts += [f"{id}/node/copy/{end}" for end, *_ in NODE_COMMANDS]
    calls = [("GET", f"status/{id}"), ("GET", f"status/{id}/stream")]
    for method, end in calls + [("POST", end) for end in posts]:
        for session in ("other", "unknown"):
            reply = await api.request(method, f"/api/workflow/{session}/{end}")
            refused(reply, 404, f"Execution not found: {id}")
    assert await api.data("GET", "/api/control/audit") == []
    own = await api.get(f"/api/workflow/test/status/{id}")
    progress = accepted(own, "Workflow status retrieved successfully")
    assert progress == await api.data("GET", RUN.format(id))


async def test_an_unknown_node_is_not_found(api, id):
    ends = [end for end, *_ in NODE_COMMANDS]
    ends += ["retry", "breakpoint?field=payload&equals=1", "signal?name=go&decision=approve"]
    for path in [f"nodes/nope/{end}" for end in ends] + ["restart/nope"]:
        assert "nope" in refused(await api.post(f"{RUN.format(id)}/{path}"), 404)["message"]
    refused(await api.delete(f"{RUN.format(id)}/nodes/nope/breakpoint"), 404)


async def test_a_command_that_does_not_apply_is_refused(api, id):
    for end, status in [
        ("stop?mode=GENTLY", 400),
        ("priority?priority=5", 400),
        ("priority", 400),
        ("priority?priority=1.5", 400),
        ("restart/copy", 400),
        ("recover", 409),
        ("nodes/out/skip", 400),
        ("nodes/copy/skip?skip=maybe", 400),
        ("nodes/copy/retry", 400),
        ("nodes/copy/breakpoint?field=payload.n", 400),
        ("nodes/copy/breakpoint?equals=1", 400),
        ("nodes/wait/signal?name=go", 400),
        ("nodes/wait/signal?name=go&decision=", 400),
        ("nodes/wait/signal?name=go&decision=aprove", 400),
        ("nodes/wait/signal?name=else&decision=approve", 409),
        ("nodes/copy/signal?name=go&decision=approve", 409),
    ]:
        refused(await api.post(f"{RUN.format(id)}/{end}"), status)
    has(await api.data("GET", RUN.format(id)), status="RUNNING", controlState=None)
    audit = await api.data("GET", "/api/control/audit")
    assert audit and all(entry["reason"] and not entry["applied"] for entry in audit)


@pytest.mark.parametrize("prefix", [RUN, SESSIONLESS])
async def test_a_run_is_stopped(api, id, prefix):
    reply = await api.post(f"{prefix.format(id)}/stop")
    assert accepted(reply, "Execution stop signal accepted") == {"executionId": id}
    has(await api.finished(id), status="STOPPED")


@pytest.mark.parametrize("query", ["", "?mode=CANCEL", "?mode=kill"])
async def test_every_run_of_a_workflow_is_stopped(api, query):
    await api.save(WAITING, WAITING | {"workflowId": "else"})
    *ids, spared = [await start_waiting(api, workflow=name) for name in ("flow", "flow", "else")]
    path = f"/api/workflow/test/flow/stop{query}"
    assert accepted(await api.post(path), "Workflow stop signals accepted") == {"executionIds": ids}
    assert [(await api.finished(id))["status"] for id in ids] == ["STOPPED"] * 2
    has(await api.data("GET", RUN.format(spared)), status="RUNNING")
    assert await api.data("POST", path) == {"executionIds": []}
    refused(await api.post("/api/workflow/test/nope/stop"), 404)
    refused(await api.post("/api/workflow/test/flow/stop?mode=NOW"), 400)


@pytest.mark.parametrize(
    "end",
    ["/api/executions/{}/stop?mode=CANCEL", "/api/executions/{}/nodes/pump/stop?immediate=true"],
)
async def test_work_in_flight_is_cut_short_on_request(api, engine, end):
    engine.register(Pump)
    await api.save(chain(node("pump", "PUMP")))
    id = await api.start()
    await api.until(RUN.format(id), lambda run: tasks(run)["pump"]["status"] == "RUNNING")
    await api.data("POST", end.format(id))
    assert tasks(await api.finished(id))["pump"]["status"] in ("STOPPED", "CANCELLED")


@pytest.mark.parametrize("prefix", [RUN, SESSIONLESS])
async def test_a_restart_is_a_new_run_on_the_same_payload(api, id, prefix):
    reply = await api.post(f"{prefix.format(id)}/restart")
    second = accepted(reply, "Workflow restart accepted")["executionId"]
    assert (await api.finished(id))["status"] in ("STOPPED", "CANCELLED")
    await approve(api, second)
    has(await api.finished(second), status="SUCCESS", restartOf=id)

    reply = await api.post(f"{prefix.format(second)}/restart/copy")
    third = accepted(reply, "Workflow restart from node accepted")["executionId"]
    has(await api.finished(third), status="SUCCESS", restartOf=second)
    assert await outputs(api, third) == await outputs(api, second) == [{"copied": {"n": 1}}]


async def test_a_failed_node_is_retried(api, id):
    await api.data("POST", f"{RUN.format(id)}/nodes/wait/signal?name=go&decision=reject")
    has(await api.finished(id), status="FAILURE")
    reply = await api.post(f"{RUN.format(id)}/nodes/wait/retry")
    new = accepted(reply, "Node retry accepted")["executionId"]
    has(await api.data("GET", RUN.format(new)), status="RUNNING", restartOf=id)


@pytest.mark.parametrize("prefix", [RUN, OLD_RUN])
async def test_an_aborted_run_is_recovered_once(database, prefix):
    async with server(database) as api:
        await api.save(WAITING)
        id = await start_waiting(api, {"n": 1})
    async with server(database, {"yukta.restart.auto-resume": False}) as api:
        has(await api.finished(id), status="ABORTED")
        reply = await api.post(f"{prefix.format(id)}/recover")
        new = accepted(reply, "Execution recovered as a new run")["executionId"]
        refused(await api.post(f"{prefix.format(id)}/recover"), 409)
        await approve(api, new)
        await api.finished(new)
        assert await outputs(api, new) == [{"copied": {"n": 1}}]


async def test_a_skipped_node_passes_its_input_on(api, id):
    await api.data("POST", f"{NODE.format(id)}/skip")
    await approve(api, id)
    await api.finished(id)
    assert await outputs(api, id) == [{"n": 1}]


async def test_a_breakpoint_holds_a_node_until_it_is_resumed(api, id):
    path = f"{NODE.format(id)}/breakpoint"
    reply = await api.post(path, params={"field": "payload.n", "equals": "1"})
    assert accepted(reply, "Breakpoint accepted") == {"executionId": id}
    await approve(api, id)
    run = await api.until(RUN.format(id), lambda run: tasks(run)["copy"]["gate"]["held"])
    has(tasks(run)["copy"]["gate"], paused=True, breakpoint=["payload.n", "1"])
    assert accepted(await api.delete(path), "Breakpoint cleared") == {"executionId": id}
    await api.data("POST", f"{NODE.format(id)}/resume")
    has(await api.finished(id), status="SUCCESS")


async def test_one_of_several_approvals_is_answered_by_its_id(api):
    told = COPY | {"config": {"mode": "PROJECTION", "mapping": {"item": "payload"}}}
    told["config"]["mapping"]["data"] = "metadata['signal.data']"
    await api.save(chain(SPLIT, node("wait", "WAIT_FOR_SIGNAL", signal="go", maxOpen=2), told))
    id = await api.start({"items": [1, 2]})
    waits = await api.until("/api/approvals", lambda waits: len(waits) == 2)
    path, answer = f"{RUN.format(id)}/nodes/wait/signal", {"name": "go", "decision": "approve"}
    refused(await api.post(path, params=answer), 409)
    for wait in waits:
        query = answer | {"approvalId": wait["approvalId"], "data": f"é & {wait['payload']}"}
        assert accepted(await api.post(path, params=query), "Signal accepted") == {
            "executionId": id
        }
        refused(await api.post(path, params=query), 409)
    await api.finished(id)
    assert await outputs(api, id) == [{"item": n, "data": f"é & {n}"} for n in (1, 2)]


async def test_limits_and_priorities_order_the_queue(api, id):
    reply = await api.post(f"{LIMITS}?maxConcurrent=1&maxPerWorkflow=0")
    assert accepted(reply, "Limits changed") == {"maxConcurrent": 1, "maxPerWorkflow": 0}
    [entry] = await api.data("GET", "/api/control/audit?executionId=scheduler")
    has(entry, executionId="scheduler", command="SetLimits(1, 0)")
    for query in ("maxConcurrent=-1&maxPerWorkflow=0", "maxConcurrent=2", "maxPerWorkflow=x"):
        refused(await api.post(f"{LIMITS}?{query}"), 400)

    plain, urgent, raised = [await api.start(each) for each in ({}, {"yukta.priority": 5}, {})]
    limits = accepted(await api.get(LIMITS), "Execution limits retrieved")
    has(limits, maxConcurrent=1, maxPerWorkflow=0, running=1, queued=3)
    assert limits["queueCapacity"] > 0
    reply = await api.post(f"{RUN.format(raised)}/priority?priority=5")
    assert accepted(reply, "Priority change accepted") == {"executionId": raised}
    for expected in (id, urgent, raised, plain):
        [wait] = await api.until("/api/approvals", len)
        assert wait["executionId"] == expected
        await approve(api, expected)


async def test_the_audit_is_filtered_and_cut(api, engine, id):
    run, other = await engine.execution(id), await start_waiting(api)
    for _ in range(255):
        await run.pause()
        await run.resume()
    await api.data("POST", f"{RUN.format(other)}/pause")
    for query, count in (
        ("", 100),
        ("limit=0", 1),
        ("limit=9999", 500),
        (f"executionId={other}", 1),
    ):
        entries = await api.data("GET", f"/api/control/audit?{query}")
        assert (len(entries), entries[0]["executionId"]) == (count, other)


async def test_a_retry_can_be_answered_at_once():
    async with server() as api:
        await api.save(WAITING)
        id = await start_waiting(api)
        await api.data("POST", f"/api/executions/{id}/nodes/wait/signal?name=go&decision=reject")
        await api.finished(id)
        new = (await api.data("POST", f"/api/executions/{id}/nodes/wait/retry"))["executionId"]
        await api.until("/api/approvals", len)
        await approve(api, new)
        assert (await api.finished(new))["status"] == "SUCCESS"
