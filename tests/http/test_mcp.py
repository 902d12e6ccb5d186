"""The tools, prompts and resources, through the official client."""

import json
import re
import types

import jsonschema
import mcp
import pytest
import trio

import yukta
from tests.helpers import chain, node, session, workflow
from tests.http.agents import agent_of, tool_call
from tests.http.samples import COPY, SPLIT, WAIT, WAITING, Reviewer, server
from tests.http.servers import described, serving

TEST, FLOW = {"sessionId": "test"}, {"sessionId": "test", "workflowId": "flow"}


@pytest.fixture
def agent_here(api):
    return lambda **options: agent_of(api.url, **options)


def fenced(text):
    return re.search(r"```\w+\n(.*?)```", text, re.DOTALL)[1]


def payloads(page):
    return [each["payload"] for each in page["events"] if each["kind"] == "RESULT"]


async def define_chatter(engine):
    async def chatter(count: int, ctx: yukta.Context):
        for number in range(count):
            ctx.log(f"line {number} {'.' * 200}", "WARN" if number % 100 == 7 else "INFO")

    flow = yukta.Workflow("flow")
    flow.input.then(chatter).output()
    await engine.define("test", flow)


def numbers(log):
    return [int(re.search(r"line (\d+)", line)[1]) for line in log["lines"]]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_an_agent_saves_the_guides_example_runs_it_approves_and_reads_the_result(
    agent_here, mode
):
    async with agent_here(mode=mode) as agent:
        config = json.loads(fenced((await agent("get_session_creation_instructions"))["guide"]))
        created = await agent("create_session", config=config)
        assert created == {
            "sessionId": "shop",
            "createdWorkflows": ["refund"],
            "warnings": [],
            "success": True,
        }
        run = await agent.start("refund", "shop", payload={"count": 3, "each": 7})
        [approval] = (await agent("list_pending_approvals", sessionId="shop"))["approvals"]
        assert approval["payload"] == {"total": 21}

        answer = run | {"nodeId": "ask", "signalName": "manager", "decision": "approve"}
        await agent("signal_node", **answer, approvalId=approval["approvalId"])
        assert (await agent("get_workflow_status", **run, waitSeconds=15))["status"] == "SUCCESS"
        result = await agent("get_execution_result", **run)
        assert (payloads(result), result["complete"]) == ([{"total": 21}], True)
        assert "data" in result["notice"]
        assert await agent.error("signal_node", **answer, approvalId=approval["approvalId"])


async def test_the_schemas_are_valid_and_stand_alone(agent_here):
    async with agent_here() as agent:
        tools = {each.name: each for each in (await agent.client.list_tools()).tools}
    assert len(tools) == 28
    for tool in tools.values():
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
        assert "$ref" not in json.dumps(tool.input_schema)
    jsonschema.validate({"config": described(WAITING)}, tools["create_session"].input_schema)
    assert tools["get_execution_logs"].input_schema["required"] == ["sessionId", "executionId"]
    assert tools["list_sessions"].annotations.read_only_hint
    assert tools["delete_session"].annotations.destructive_hint


async def test_reads_give_what_the_routes_give(api, agent_here):
    await api.save(chain(COPY))
    async with agent_here() as agent:
        run = await agent.start(payload={"absent": None, "large": 2**70})
        id = run["executionId"]
        for tool, arguments, part, path in [
            ("get_session_details", TEST, None, "sessions/test"),
            ("get_workflow_details", FLOW, None, "sessions/test/workflows/flow"),
            ("list_workflow_versions", FLOW, "versions", "sessions/test/workflows/flow/versions"),
            ("get_workflow_status", run, None, f"executions/{id}"),
            ("get_workflow_history", TEST, "executions", "workflow/test/history"),
            ("list_plugins", {}, "plugins", "plugins"),
            ("get_plugin_details", {"type": "MAPPER"}, None, "plugins/MAPPER"),
            ("get_scheduler_limits", {}, None, "scheduler/limits"),
            ("list_supervisors", {}, "supervisors", "supervisors"),
            ("get_control_bus_status", {}, "recentExecutions", "executions"),
        ]:
            reply = await agent(tool, **arguments)
            assert (reply[part] if part else reply) == await api.data("GET", f"/api/{path}")
        result = await agent("get_execution_result", **run)
        assert payloads(result) == [{"copied": {"absent": None, "large": 2**70}}]
        status = await agent("get_control_bus_status", filterType="health")
        assert (status["systemHealth"]["status"], status["activeSessions"]) == ("UP", None)


async def test_sessions_versions_and_limits_are_changed(engine, agent_here):
    unwired = node("wait", "WAIT_FOR_SIGNAL", signal="go", onReject="ROUTE")
    async with agent_here() as agent:
        await agent("create_session", sessionConfigJson=json.dumps(described(chain(COPY))))
        second = described(chain(unwired), chain(id="other"))
        [warning] = (await agent("create_session", config=second))["warnings"]
        assert "rejected" in warning
        first = (await agent("list_workflow_versions", **FLOW))["versions"][-1]["id"]
        diff = await agent("diff_workflow_versions", **FLOW, olderVersion=first)
        assert (diff["addedNodes"], diff["removedNodes"]) == (["wait"], ["copy"])
        noted = await agent("note_workflow_version", **FLOW, version=first, note="good")
        assert noted == {"workflowId": "flow", "version": first, "note": "good"}

        await agent.start()
        await agent("rollback_workflow", **FLOW, version=first)
        assert (await agent("get_workflow_details", **FLOW))["nodes"][1]["nodeId"] == "copy"
        await agent("delete_workflow", **TEST, workflowId="other")
        assert (await agent("list_sessions"))["sessions"] == [TEST | {"workflowCount": 1}]
        assert "force" in await agent.error("delete_session", **TEST)
        await agent("delete_session", **TEST, force=True)
        await agent("set_scheduler_limits", maxConcurrent=5, maxPerWorkflow=2)
    assert (await engine.sessions(), (await engine.limits()).max_concurrent) == ([], 5)


async def test_a_key_starts_one_run(api, agent_here):
    await api.save(chain())
    async with agent_here() as agent:
        first = await agent("start_workflow", **FLOW, idempotencyKey="k", payload=None)
        again = await agent("start_workflow", **FLOW, idempotencyKey="k")
        other = await agent.error("start_workflow", **FLOW, idempotencyKey="k", payload=1)
    assert (first["reusedExecution"], again) == (False, first | {"reusedExecution": True})
    assert first["executionId"] in other


async def test_of_simultaneous_starts_with_one_key_one_is_new(tmp_path):
    async with yukta.open_engine(tmp_path / "runs.db") as engine, serving(engine) as api:
        replies = []

        async def start():
            replies.append(await agent("start_workflow", **FLOW, idempotencyKey="k"))

        async with agent_of(api.url) as agent:
            await agent("create_session", config=session(chain()))
            async with trio.open_nursery() as nursery:
                for _ in range(8):
                    nursery.start_soon(start)
    assert sorted(each["reusedExecution"] for each in replies) == [False] + [True] * 7
    assert len({each["executionId"] for each in replies}) == 1


async def test_each_action_reaches_the_run(api, agent_here):
    await api.save(WAITING)
    async with agent_here() as agent:
        run = await agent.start()
        copy = run | {"nodeId": "copy"}

        async def gate():
            tasks = (await agent("get_workflow_status", **run))["tasks"]
            return next(each for each in tasks if each["nodeId"] == "copy").get("gate", {})

        for on, off, flag in [
            ("PAUSE", "RESUME", "paused"),
            ("SKIP", "UNSKIP", "skipping"),
            ("STEP_ENABLE", "STEP_DISABLE", "stepMode"),
        ]:
            await agent("control_node", **copy, action=on)
            assert (await gate())[flag]
            await agent("control_node", **copy, action=off)
            assert not (await gate()).get(flag)
        await agent("set_node_breakpoint", **copy, field="payload.kind", equalsValue="odd")
        assert (await gate())["breakpoint"] == ["payload.kind", "odd"]
        await agent("control_node", **copy, action="BREAKPOINT_CLEAR")
        assert await gate() == {}
        await agent("control_node", **copy, action="STEP")
        await agent("control_workflow", **run, action="PAUSE")
        assert (await agent("get_workflow_status", **run))["controlState"] == "PAUSED"
        await agent("control_workflow", **run, action="RESUME")
        assert "ABORTED" in await agent.error("control_workflow", **run, action="RECOVER")

        await agent("signal_node", **run, nodeId="wait", signalName="go", decision="reject")
        assert (await agent("get_workflow_status", **run, waitSeconds=15))["status"] == "FAILURE"
        reruns = [
            await agent("control_node", **run, nodeId="wait", action="RETRY"),
            await agent("control_workflow", **run, action="RESTART_FROM_NODE", fromNodeId="wait"),
            await agent("control_workflow", **run, action="RESTART"),
        ]
        first, *others = (id for each in reruns for id in each["resultExecutionIds"])
        stop = {"action": "STOP", "mode": "CANCEL", "reason": "enough"}
        stopped = await agent("control_workflow", **TEST, executionId=first, **stop)
        assert stopped["resultExecutionIds"] == [first]
        await agent("control_node", **TEST, executionId=others[0], nodeId="copy", action="STOP")
        stopped = await agent("control_workflow", **FLOW, action="STOP_ALL", mode="CANCEL")
        assert others[1] in stopped["resultExecutionIds"]
    audit = await api.data("GET", "/api/control/audit")
    assert "StepNodeCommand" in {each["command"] for each in audit}
    assert {"enough", "Stopped via MCP"} <= {each.get("reason") for each in audit}


async def test_an_approval_id_picks_one_of_several_waits(api, agent_here):
    await api.save(chain(SPLIT, node("wait", "WAIT_FOR_SIGNAL", signal="go", maxOpen=5)))
    async with agent_here() as agent:
        run = await agent.start(payload={"items": ["a", "b", "c"]})
        await api.until("/api/approvals", lambda waits: len(waits) == 3)
        first = await agent("list_pending_approvals", **run, limit=2)
        rest = await agent("list_pending_approvals", **TEST, cursor=first["nextCursor"])
        [last] = rest["approvals"]
        answer = run | {"nodeId": "wait", "signalName": "go", "decision": "approve"}
        assert await agent.error("signal_node", **answer)
        await agent("signal_node", **answer, approvalId=last["approvalId"], data={"by": "me"})
        assert (await agent("list_pending_approvals", **TEST))["approvals"] == first["approvals"]


async def test_a_long_log_is_paged_tailed_and_filtered(engine, agent_here):
    await define_chatter(engine)
    async with agent_here() as agent:
        run, cursor, pages = await agent.start(payload=700), 0, []
        while cursor < 700:
            pages.append(await agent("get_execution_logs", **run, afterCursor=cursor))
            cursor = pages[-1]["nextCursor"]
        assert [n for page in pages for n in numbers(page)] == list(range(700))
        assert len(pages) > 1 and pages[0]["totalLines"] == 700

        async def read(**options):
            return numbers(await agent("get_execution_logs", **run, **options))

        tail = await agent("get_execution_logs", **run, tailLines=3)
        assert (numbers(tail), tail["omittedLines"]) == ([697, 698, 699], 697)
        assert await read(filterPattern="(?i)warn") == list(range(7, 700, 100))
        assert await read(filterPattern="WARN", tailLines=3) == [407, 507, 607]
        assert await read(filterPattern="WARN", tailLines=9, afterCursor=408) == [507, 607]
        assert await read(filterPattern=r"(\.+)+x$") == []  # ruinous to a backtracking engine
        assert await read(afterCursor=10**30) == []
        most = await read(tailLines=10**9)
        assert most == list(range(700 - len(most), 700)) and len(most) < 700
        for pattern, cause in [("(?=a)", "RE2"), (".{900}", "complex"), ("a" * 1001, "1000")]:
            assert cause in await agent.error("get_execution_logs", **run, filterPattern=pattern)


@pytest.mark.parametrize("settings", [{"yukta.logs.max-lines": 100}])
async def test_lines_that_a_cap_has_dropped_are_counted_once(engine, agent_here):
    await define_chatter(engine)
    async with agent_here() as agent:
        run = await agent.start(payload=700)
        whole = await agent("get_execution_logs", **run)
        kept = whole["returnedLines"] - 1
        assert f"{700 - kept} earlier lines were dropped" in whole["lines"][0]
        assert await agent("get_execution_logs", **run, tailLines=500) == whole


async def test_results_and_history_are_paged(api, agent_here):
    await api.save(chain(SPLIT))
    items = [f"{number:0500}" for number in range(300)]
    async with agent_here() as agent:
        run = await agent.start(payload={"items": items})
        pages = [await agent("get_execution_result", **run)]
        while not (last := pages[-1])["complete"]:
            pages.append(await agent("get_execution_result", **run, afterCursor=last["nextCursor"]))
        assert [each for page in pages for each in payloads(page)] == items
        assert len(pages) > 2 and pages[-1]["status"] == "SUCCESS"

        await agent.start(payload={"items": []})
        newest = await agent("get_workflow_history", **TEST, limit=1)
        older = await agent("get_workflow_history", **TEST, cursor=newest["nextCursor"])
        assert [each["executionId"] for each in older["executions"]] == [run["executionId"]]


async def test_bad_input_gets_a_plain_message(api, agent_here, caplog):
    await api.save(WAITING)
    draft = described(chain(node("m", "MAPER"), node("f", "FILTER", condition="1 +")))
    async with agent_here() as agent:
        run = await agent.start()
        for tool, arguments, cause in [
            ("start_workflows", {}, "did you mean 'start_workflow'"),
            ("start_workflow", TEST, "workflowId: Is required"),
            ("start_workflow", FLOW | {"input": 1}, "Unknown field: 'input'"),
            ("start_workflow", FLOW | {"workflowId": "none"}, "none"),
            ("get_session_details", {"sessionId": "none"}, "none"),
            ("get_session_details", {"sessionId": 7}, "sessionId: Must be text"),
            ("get_workflow_status", TEST | {"executionId": "\0"}, "Execution not found"),
            ("get_workflow_history", TEST | {"status": "FINE"}, "FINE"),
            ("get_workflow_history", TEST | {"cursor": "?"}, "?"),
            ("get_execution_logs", run | {"tailLines": 0}, "at least 1"),
            ("get_execution_result", run | {"nodeId": "copy"}, "not a terminal"),
            ("get_plugin_details", {"type": "NONE"}, "Plugin not found"),
            ("control_workflow", run | {"action": "NAP"}, "Must be one of PAUSE"),
            ("control_workflow", TEST | {"action": "STOP"}, "needs the argument executionId"),
            ("control_node", run | {"nodeId": "none", "action": "PAUSE"}, "none"),
            ("rollback_workflow", FLOW | {"version": "v0"}, "v0"),
            ("set_scheduler_limits", {"maxConcurrent": -1, "maxPerWorkflow": 0}, "-1"),
            ("create_session", {}, "either config or sessionConfigJson"),
            ("create_session", {"sessionConfigJson": "{"}, "not valid JSON"),
            ("create_session", {"config": TEST}, "config.workflows: Is required"),
            ("create_session", {"config": draft}, "'MAPPER'"),
            ("create_session", {"config": draft}, "flow > f > "),
        ]:
            assert cause in await agent.error(tool, **arguments), tool
    assert not [each for each in caplog.records if each.exc_info]


async def test_a_request_that_is_no_call_is_answered_in_json_rpc(api):
    headers = {"Content-Type": "application/json"}
    for body in (b"", b"{", b"\xff", b"[" * 100_000, b"7", b"[]", b'{"method": "tools/call"}'):
        reply = await api.post("/mcp", content=body, headers=headers)
        assert (reply.status_code, bool(reply.json()["error"]["message"])) == (400, True)
    large = await api.post("/mcp", json=tool_call("list_sessions", cursor="x" * 2**20))
    assert (large.status_code, "limit" in large.json()["error"]["message"]) == (413, True)
    stream = await api.get("/mcp")
    assert (stream.status_code, stream.headers["allow"]) == (405, "POST")
    assert (await api.post("/mcp/", json=tool_call("list_sessions"))).json()["result"]


async def test_a_veto_is_a_failed_call():
    async def refuse(command):
        return "not today"

    async with server(plugins=[Reviewer(refuse)]) as api, agent_of(api.url) as agent:
        await api.save(chain(WAIT))
        run = await agent.start()
        assert "not today" in await agent.error("control_workflow", **run, action="PAUSE")


async def test_prompts_and_resources(engine, agent_here):
    await define_chatter(engine)
    async with agent_here() as agent:
        client, run = agent.client, await agent.start(payload=400)
        for resource in (await client.list_resources()).resources:
            assert (await client.read_resource(resource.uri)).contents[0].text.startswith("# ")
        [template] = (await client.list_resource_templates()).resource_templates
        log = (await client.read_resource(template.uri_template.format(**run))).contents[0].text
        assert "line 399 " in log and "earlier lines are left out" in log

        names = [each.name for each in (await client.list_prompts()).prompts]
        debug, create = [(await client.get_prompt(n, run)).messages[0].content.text for n in names]
        assert '"status": "SUCCESS"' in debug and "line 399 " in debug
        assert "`WAIT_FOR_SIGNAL` (processor): Holds each message" in create

        with pytest.raises(mcp.MCPError, match="needs a sessionId"):
            await client.get_prompt("debug-workflow", TEST)
        with pytest.raises(mcp.MCPError, match="No resource"):
            await client.read_resource("yukta://none")


async def test_the_plugin_templates_work(agent_here):
    async with agent_here() as agent:
        templates = (await agent("get_plugin_creation_guide"))["templates"]
        one = await agent("get_plugin_creation_guide", templateType="terminal")
    assert list(one["templates"]) == ["terminal"]
    plugins = [types.ModuleType(role) for role in templates]
    for plugin in plugins:
        exec(fenced(templates[plugin.__name__]), vars(plugin))
    flow = workflow([node("a", "COUNT"), node("b", "MULTIPLY", factor=5), node("c", "RECEIPT")])
    async with yukta.open_engine(":memory:", plugins=plugins) as engine:
        run = await (await engine.load(described(flow))).start("flow")
        assert await run.results() == [5, 10, 15]
