"""Who may do what on `/mcp`, and where it can be served."""

import asyncio
import socket
import subprocess
import sys

import mcp
import pytest
import uvicorn

import yukta
import yukta_http
from tests.helpers import chain, node
from tests.http.agents import agent_of, tool_call
from tests.http.samples import WAITING, server
from tests.http.servers import described, serving

KEYS = {
    "yukta.api-keys": [
        {"name": "viewer", "key": "viewer"},
        {"name": "operator", "key": "operator", "role": "OPERATOR"},
        {"name": "shop", "key": "shop", "role": "ADMIN", "sessions": ["shop"]},
    ],
    "yukta.mcp.api-key": "agent",
}
OF_OPERATORS = {
    "start_workflow",
    "control_workflow",
    "control_node",
    "set_node_breakpoint",
    "signal_node",
    "rollback_workflow",
    "note_workflow_version",
}
OF_ADMINS = {"create_session", "delete_session", "delete_workflow", "set_scheduler_limits"}
FOR_ANY_SESSION = {
    "list_sessions",
    "list_plugins",
    "get_plugin_details",
    "get_plugin_creation_guide",
    "get_session_creation_instructions",
}
OF_THE_SERVER = {
    "create_session",
    "get_control_bus_status",
    "get_scheduler_limits",
    "set_scheduler_limits",
    "list_supervisors",
}


@pytest.fixture
def settings():
    return KEYS


async def status(api, key, body, path="/mcp", **headers):
    return (await api.post(path, json=body, headers={"X-API-Key": key} | headers)).status_code


async def test_each_tool_needs_its_role_and_its_session(api):
    async with agent_of(api.url, "viewer") as agent:
        names = {each.name for each in (await agent.client.list_tools()).tools} | {"unlisted"}
        with pytest.raises(mcp.MCPError, match="needs the role OPERATOR; the key has VIEWER"):
            await agent("start_workflow", sessionId="shop", workflowId="flow")

    async def refused(key, session):
        calls = {name: tool_call(name, sessionId=session) for name in names}
        return {name for name in names if await status(api, key, calls[name]) == 403}

    assert await refused("viewer", "shop") == OF_OPERATORS | OF_ADMINS | {"unlisted"}
    assert await refused("operator", "shop") == OF_ADMINS | {"unlisted"}
    assert await refused("shop", "shop") == OF_THE_SERVER
    assert await refused("shop", "other") == names - FOR_ANY_SESSION - {"unlisted"}
    batch = [tool_call("list_sessions"), tool_call("delete_session", sessionId="shop")]
    assert await status(api, "viewer", batch) == 403


async def test_json_that_only_the_sdk_reads_does_not_slip_past_the_role(engine, api):
    await engine.load(described(WAITING))
    body = """{"jsonrpc": "2.0", "id": 1, "odd": NaN, "method": "tools/call",
        "params": {"name": "delete_session", "arguments": {"sessionId": "test"}}}"""
    headers = {"X-API-Key": "viewer", "Content-Type": "application/json"}
    assert "needs the role ADMIN" in (await api.post("/mcp", content=body, headers=headers)).text
    assert await engine.sessions()


async def test_a_limited_key_learns_nothing_of_other_sessions(engine, api):
    await engine.load(described(WAITING, id="shop"))
    run = await (await engine.load(described(WAITING, id="other"))).start("flow")
    await run.next_approval()
    disguised = {"sessionId": "shop", "executionId": run.id}
    async with agent_of(api.url, "shop") as agent:
        assert [s["sessionId"] for s in (await agent("list_sessions"))["sessions"]] == ["shop"]
        assert (await agent("list_pending_approvals", **disguised))["approvals"] == []
        unknown = f"Execution not found: {run.id}"
        assert await agent.error("get_execution_logs", **disguised) == unknown
        assert await agent.error("control_workflow", **disguised, action="STOP") == unknown
        for session, cause in [("shop", unknown), ("other", "limited to sessions")]:
            with pytest.raises(mcp.MCPError, match=cause):
                await agent.client.get_prompt("debug-workflow", disguised | {"sessionId": session})
            with pytest.raises(mcp.MCPError, match=cause):
                uri = f"yukta://sessions/{session}/executions/{run.id}/logs"
                await agent.client.read_resource(uri)


async def test_credentials_are_masked_below_admin_and_the_audit_names_the_key(engine, api):
    call = node("get", "HTTP_REQUEST", url="https://example.com", headers={"Cookie": "hunter22"})
    await engine.load(described(WAITING, chain(call, id="calling")))
    async with agent_of(api.url, "operator") as agent:
        shown = await agent("get_workflow_details", sessionId="test", workflowId="calling")
        await agent("control_workflow", **await agent.start(), action="PAUSE")
    assert shown["nodes"][1]["config"]["headers"] == {"Cookie": "********"}
    assert (await engine.audit())[0].actor == "key:operator"


async def test_ids_that_no_path_may_hold_are_reached(engine, api):
    await engine.load(described(chain(node("a/b", "WAIT_FOR_SIGNAL", signal="go")), id="50%"))
    async with agent_of(api.url, "operator") as agent:
        run = await agent.start(session="50%")
        await agent("signal_node", **run, nodeId="a/b", signalName="go", decision="approve")
        uri = f"yukta://sessions/50%25/executions/{run['executionId']}/logs"
        assert (await agent.client.read_resource(uri)).contents[0].uri == uri


async def test_the_mcp_key_is_an_admin_there_and_nowhere_else(api):
    create = tool_call("create_session", config=described(WAITING))
    assert await status(api, "agent", create) == 200
    assert await status(api, "agent", described(WAITING), "/api/sessions") == 401
    with pytest.RaisesGroup(
        pytest.RaisesExc(mcp.MCPError, match="An API key is missing or wrong"),
        flatten_subgroups=True,
    ):
        async with agent_of(api.url, "wrong"):
            pass


@pytest.mark.parametrize("settings", [{}, {"yukta.mcp.api-key": "agent"}], ids=["open", "mcp key"])
async def test_without_rest_keys_host_and_origin_are_checked(api, settings):
    call = tool_call("list_sessions")
    assert await status(api, "agent", call, Origin=api.url) == 200
    assert await status(api, "agent", call, Origin="https://example.com") == 403
    assert await status(api, "agent", call, Host="example.com") == 403
    assert await status(api, "", call) == (401 if settings else 200)
    assert (await api.get("/api/sessions")).status_code == 200


async def test_the_mcp_key_may_repeat_only_an_admins():
    async with server(settings={"yukta.api-key": "same", "yukta.mcp.api-key": "same"}) as api:
        assert await status(api, "same", tool_call("list_sessions")) == 200
    with pytest.raises(yukta.Invalid, match="two API keys are the same"):
        async with server(settings=KEYS | {"yukta.mcp.api-key": "viewer"}):
            pass


async def run_one(url):
    async with agent_of(url, "agent") as agent:
        await agent("create_session", config=described(chain()))
        result = await agent("get_execution_result", **await agent.start(payload=[1]))
    return result["events"][0]["payload"]


async def test_it_is_served_under_a_prefix(engine):
    async with serving(engine, yukta_http.create_app(engine, prefix="/ops/flows")) as api:
        assert await run_one(f"{api.url}/ops/flows") == [1]
        assert await status(api, "agent", tool_call("list_sessions")) == 404


def test_it_is_served_on_asyncio_without_a_lifespan():
    async def main(listener):
        async with yukta.aio.open_engine(":memory:", settings=KEYS) as engine:
            app = yukta_http.create_app(engine, prefix="/flows")
            host = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_config=None))
            hosting = asyncio.create_task(host.serve([listener]))
            try:
                return await run_one(f"http://127.0.0.1:{listener.getsockname()[1]}/flows")
            finally:
                host.should_exit = True
                await hosting

    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert asyncio.run(main(listener)) == [1]


def test_the_app_is_made_without_the_sdk_and_names_its_extra():
    script = """if True:
        import sys, httpx2, trio, yukta, yukta_http
        sys.modules["mcp"] = None

        async def main():
            async with yukta.open_engine(":memory:") as engine:
                transport = httpx2.ASGITransport(yukta_http.create_app(engine))
                async with httpx2.AsyncClient(transport=transport) as client:
                    print((await client.post("http://localhost/mcp")).json()["error"]["message"])

        trio.run(main)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install 'yukta[mcp]'" in done.stdout, done.stderr
