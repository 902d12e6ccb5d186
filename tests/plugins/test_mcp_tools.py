"""MCP_LIST_TOOLS and MCP_TOOL_CALL, against real servers of both protocol eras."""

import json
import logging
import subprocess
import sys
from pathlib import Path

import pytest
import trio
from mcp import MCPError, types

import yukta
from tests.helpers import chain, node, open_approvals, results, start
from tests.plugins.mcp_server import echo, sdk_leaves_generators, start_mcp_server, text
from tests.plugins.single_node import assert_refused, failure, messages, payloads
from tests.plugins.web_server import reply, start_web_server

pytestmark = sdk_leaves_generators

RETRY = {"retry": {"maxAttempts": 2, "backoffMs": 1}}
MARKER = "s3cr3tMARKERs3cr3t"
both_eras = pytest.mark.parametrize("legacy", [False, True], ids=["current", "older"])


@pytest.fixture
def legacy():
    return False


@pytest.fixture
async def server(nursery, legacy):
    return await start_mcp_server(nursery, legacy)


@pytest.fixture
async def scripted(nursery):
    return await start_web_server(nursery)


def call(server, tool="echo", **config):
    return node("call", "MCP_TOOL_CALL", url=server.url, tool=tool, **config)


def listing(server, **config):
    return node("list", "MCP_LIST_TOOLS", url=server.url, **config)


async def names(engine, subject):
    [found] = await results(engine, chain(subject), {})
    assert found["count"] == len(found["tools"])
    return [tool["name"] for tool in found["tools"]]


@both_eras
async def test_a_call_and_its_output(engine, server, legacy):
    subject = call(server, resultKey="said", authToken="t0ken", headers={"X-Who": "${payload.a}"})
    given = {"a": "é", "nothing": None, "deep": [{"x": None}]}
    [message] = (await messages(engine, subject, given))["default"]
    said = json.dumps(given)
    assert message["payload"] == {
        "success": True,
        "tool": "echo",
        "text": said,
        "content": [{"type": "text", "text": said}],
        "structured": given,
        "error": None,
    }
    assert message["metadata"].pop("mcpLatencyMs") >= 0
    assert message["metadata"] == {"mcpSuccess": True, "mcpTool": "echo", "said": said}
    [seen] = server.calls
    assert (seen.revision < "2026") == legacy
    assert seen.headers["authorization"] == "Bearer t0ken"
    assert seen.headers["x-who"].encode("latin-1").decode() == "é"
    assert (seen.meta["yukta/messageId"], seen.meta["yukta/attempt"]) == (message["id"], 1)
    assert server.requests.count("DELETE") == legacy


async def test_the_forms_of_arguments(engine, server):
    for arguments, payload, sent in [
        ({"n": "${payload.n}", "s": "n=${payload.n}"}, {"n": 1}, {"n": 1, "s": "n=1"}),
        ("payload.inner", {"inner": {"a": 1}}, {"a": 1}),
        ("${payload.inner}", {"inner": {"a": 2}}, {"a": 2}),
        (None, "plain", {"input": "plain"}),
        (None, [1, "a"], {"input": '[1, "a"]'}),
    ]:
        await results(engine, chain(call(server, arguments=arguments)), payload)
        assert server.calls.pop().arguments == sent
    assert "an object" in await failure(engine, call(server, arguments="payload.n"), {"n": 1})
    assert "resolved to nothing" in await failure(engine, call(server, "${payload.tool}"), {})
    assert len(server.requests) == 1 + 5  # the revision was asked for once


async def test_a_server_that_changes_its_revision_is_asked_anew(engine, server):
    for server.legacy in (False, True):
        await results(engine, chain(call(server, engine=RETRY)), {})
    assert [each.revision < "2026" for each in server.calls] == [False, True]


async def test_an_argument_that_the_server_wants_as_a_header_too(engine, server):
    server.schemas["echo"] = {"region": {"type": "string", "x-mcp-header": "Region"}}
    await results(engine, chain(call(server)), {"region": "north"})
    assert [each.headers["mcp-param-region"] for each in server.calls] == ["north"]


@both_eras
async def test_a_listing_is_read_page_by_page(engine, server):
    server.page_size = 2
    [found] = await results(engine, chain(listing(server, allowedTools=["fail", "absent"])), {})
    schema = {"type": "object", "properties": {}}
    assert found["tools"] == [
        {"name": "fail", "description": "Always fails.", "inputSchema": schema}
    ]
    server.last_cursor = ""
    assert await names(engine, listing(server)) == ["echo", "add", "fail"]


async def test_the_limits_of_a_listing(engine, server):
    assert await names(engine, listing(server, allowedTools=[])) == []
    server.tools, server.page_size = {}, 1
    assert await names(engine, listing(server)) == []
    server.tools = {f"t{number}": echo for number in range(50)}
    assert len(await names(engine, listing(server))) == 50
    server.tools["more"] = echo
    assert "more than 50 pages" in await failure(engine, listing(server), {})


@pytest.mark.parametrize(
    "settings",
    [
        {
            "yukta.mcp-client.allowed-tools": "echo,add",
            "yukta.mcp-client.max-argument-bytes": 100,
            "yukta.mcp-client.deny-argument-patterns": [r"rm\s+-rf", '^C:\\\\"é', '"force":true'],
        }
    ],
)
async def test_what_is_refused_is_never_sent(engine, server):
    for subject, payload, words in [
        (call(server, allowedTools=[]), {}, "not in allowedTools"),
        (call(server, allowedTools=["add"], requireApproval=["*"]), {}, "not in allowedTools"),
        (call(server, "fail", allowedTools=["fail"]), {}, "not in yukta.mcp-client.allowed-tools"),
        (call(server), {"a": "é" * 46 + "x"}, "101 bytes, over the limit of 100"),
        (call(server), {"a": [{"b": "rm\t-rf"}]}, "patterns[0]"),
        (call(server), {"rm\n-rf": 1}, "patterns[0]"),
        (call(server), {"a": '{"b": "\\u0072m -rf", "b": 1}'}, "patterns[0]"),
        (call(server), {"a": 'C:\\"é'}, "patterns[1]"),
        (call(server), {"force": True}, "patterns[2]"),
    ]:
        assert words in await failure(engine, subject, payload)
    chosen = node("call", "MCP_TOOL_CALL", url="${payload.url}", tool="echo")
    assert "loopback" in await failure(engine, chosen, {"url": server.url})
    chosen["config"]["authToken"] = "t0ken"
    assert "no secret" in await failure(engine, chosen, {"url": server.url})
    assert server.requests == []
    assert await names(engine, listing(server)) == ["echo", "add"]
    assert await results(engine, chain(call(server)), {"a": "é" * 46})


async def test_bad_config_and_settings(engine):
    config = {"url": "ftp://x", "tool": "", "arguments": "1 +", "budget": {"maxTokens": 1}}
    expected = {"url": "http(s)", "tool": "name", "arguments": "", "budget": "maxCalls"}
    await assert_refused(engine, node("call", "MCP_TOOL_CALL", **config), expected)
    with pytest.raises(yukta.Invalid, match="no RE2 pattern"):
        given = {"yukta.mcp-client.deny-argument-patterns": "(?=x)"}
        async with yukta.open_engine(":memory:", settings=given):
            pass


@both_eras
async def test_the_errors_of_a_tool(engine, server):
    assert "'fail' failed: out of order" in await failure(
        engine, call(server, "fail", engine=RETRY), {}
    )
    assert "Unknown tool: nope" in await failure(engine, call(server, "nope", engine=RETRY), {})
    tries = [(each.name, each.meta["yukta/attempt"]) for each in server.calls]
    assert tries == [("fail", 1), ("fail", 2), ("nope", 1)]
    assert len({each.meta["yukta/idempotencyKey"] for each in server.calls}) == 2
    subject = call(server, "fail", failureMode="CONTINUE", routeByStatus=True)
    [output] = (await payloads(engine, subject, {}, "success failure"))["failure"]
    assert (output["success"], output["error"]) == (False, "out of order")


async def test_calls_are_measured(engine, server):
    with engine.events(types=[yukta.events.Measurement]) as feed:
        tools = [call(server, tool, failureMode="CONTINUE") for tool in ("echo", "fail")]
        for subject in tools:
            await results(engine, chain(subject), {})
        tags = []
        with trio.fail_after(30):
            while len(tags) < 2:
                if (measured := await anext(feed)).name == "yukta.mcp.call":
                    tags.append(measured.tags)
    assert tags == [
        {"tool": "echo", "outcome": "success"},
        {"tool": "fail", "outcome": "tool_error"},
    ]


async def test_a_budget(engine, server):
    def flow(**budget):
        subject = call(server, budget={"maxCalls": 2} | budget, failureMode="CONTINUE")
        return chain(node("each", "SPLITTER", itemsPath="payload"), subject)

    outputs = await results(engine, flow(), [{}] * 3)
    assert sorted(str(each["error"]) for each in outputs) == [
        "None",
        "None",
        "the budget is spent: 2 of 2 calls",
    ]
    assert len(server.calls) == 2
    with pytest.raises(yukta.ExecutionFailed, match="budget is spent"):
        await results(engine, flow(hardStop=True), [{}] * 3)


async def test_what_was_shown_is_called_after_a_restart(database, server, monkeypatch):
    monkeypatch.setenv("YUKTA_SECRET_KEY", MARKER)
    monkeypatch.setenv("YUKTA_SECRET_OTHER", "not for this tool")
    monkeypatch.setenv("YUKTA_VAR_AMOUNT", "5")
    arguments = {"sum": "${env.YUKTA_VAR_AMOUNT}", "key": "decrypted:key", "to": "${payload.to}"}
    flow = chain(call(server, "fail", arguments=arguments, requireApproval=["fail"], engine=RETRY))
    async with yukta.open_engine(database) as engine:
        run = await start(engine, flow, {"to": "decrypted:other"})
        [approval] = await open_approvals(engine)
    shown = {"sum": "5", "key": "decrypted:key", "to": "decrypted:other"}
    host = server.url.split("/")[2]
    assert approval.payload == {"server": host, "tool": "fail", "arguments": shown}
    assert server.requests == []
    monkeypatch.setenv("YUKTA_VAR_AMOUNT", "5000")
    async with yukta.open_engine(database) as engine:
        [approval] = await open_approvals(engine)
        await approval.answer("approve")
        assert await (await engine.execution(run.id)).wait() == "FAILURE"
    # One approval serves the retry too.
    assert [each.arguments for each in server.calls] == [shown | {"key": MARKER}] * 2
    assert MARKER.encode() not in stored_bytes(database)


async def test_a_rejection_or_silence_is_not_retried(engine, server):
    run = await start(engine, chain(call(server, requireApproval=["*"], engine=RETRY)), {})
    [approval] = await open_approvals(engine)
    await approval.answer("reject", by="ops")
    with pytest.raises(yukta.ExecutionFailed, match="rejected by ops"):
        await run.result()
    waiting = {"requireApproval": ["echo"], "approvalTimeoutSeconds": 0.01}
    [output] = await results(engine, chain(call(server, failureMode="CONTINUE", **waiting)), {})
    assert (output["tool"], output["error"]) == ("echo", "nobody approved the call in 0.01 s")
    assert server.requests == []
    [output] = await results(engine, chain(call(server, "add", **waiting)), {"a": 1, "b": 2})
    assert output["text"] == "3"


@both_eras
async def test_progress_is_a_heartbeat_and_a_timeout_ends_the_tool(engine, server, running_clock):
    ended = trio.Event()

    async def endless(ctx, arguments):
        try:
            for step in range(100_000):
                await ctx.session.report_progress(step)
                await trio.sleep(0.005)
                running_clock.jump(1 if step < 40 else 0)
        finally:
            ended.set()

    server.tools["endless"] = endless
    await results(engine, chain(call(server)), {})
    subject = call(server, "endless", timeout=40, timeoutSeconds=30)
    assert "did not answer within 40 s" in await failure(engine, subject, {})
    with trio.fail_after(30):
        await ended.wait()


def events(*data, end=b"0\r\n\r\n"):
    body = "".join(f"event: message\ndata: {each}\n\n" for each in data).encode()
    head = (
        b"HTTP/1.1 200 X\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
    )

    async def answer(stream):
        await stream.send_all(head + b"%x\r\n%b\r\n" % (len(body), body) + end)

    return answer


def result(value, id):
    return reply(200, {"jsonrpc": "2.0", "id": id, "result": {"resultType": "complete"} | value})


async def hang_up(stream):
    pass


DISCOVERED = result(
    {"supportedVersions": ["2026-07-28"], "capabilities": {}, "ttlMs": 0, "cacheScope": "public"}, 1
)


@pytest.mark.parametrize("settings", [{"yukta.egress.max-reply-size": 2000}])
async def test_a_bad_answer_fails_the_attempt(engine, scripted):
    for answer, words, attempts in [
        (reply(429, b"slow down", retry_after=0), "RetryAfter: HOST answered 429: slow", 2),
        (reply(503), "answered 503", 2),
        (reply(401, b"who?"), "answered 401: who?", 1),
        (reply(307, location="/elsewhere"), "redirects are not followed", 1),
        (reply(200, b"{broken", content_type="application/json"), "not valid MCP", 2),
        (events("{broken"), "not valid MCP", 2),
        (result({"content": 5}, 2), "not valid MCP", 2),
        (reply(200, b"<p>", content_type="text/html"), "not valid MCP", 2),
        (reply(200, ["x" * 3000]), "larger than the limit of 2000", 1),
        (events("x" * 3000), "larger than the limit of 2000", 1),
        (hang_up, "lost the connection", 2),
        (events("", end=b""), "lost the connection", 2),
    ]:
        scripted.replies, scripted.seen = [DISCOVERED, answer] * 2, []
        error = await failure(engine, call(scripted, engine=RETRY), {})
        assert words.replace("HOST", scripted.url.split("/")[2]) in error
        methods = [json.loads(each.body)["method"] for each in scripted.seen]
        assert methods == ["server/discover", "tools/call"] * attempts, words


async def test_a_server_that_is_absent_or_busy(engine, scripted):
    scripted.replies = [reply(429)]
    assert "answered 429" in await failure(engine, listing(scripted), {})
    assert len(scripted.seen) == 1
    with trio.socket.socket() as unheard:
        await unheard.bind(("127.0.0.1", 0))
        scripted.url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        assert "ConnectionError: cannot reach" in await failure(engine, listing(scripted), {})
        [output] = await results(engine, chain(call(scripted, failureMode="CONTINUE")), {})
    assert not output["success"] and "cannot reach" in output["error"]


async def test_an_answer_stands_though_the_session_ends_badly(engine, scripted):
    hello = {"protocolVersion": "2025-03-26", "capabilities": {}}
    hello["serverInfo"] = {"name": "old", "version": "1"}
    welcome = result(hello, 2).replace(b"\r\n", b"\r\nMcp-Session-Id: one\r\n", 1)
    answers = {
        "server/discover": reply(404),
        "initialize": welcome,
        "notifications/initialized": reply(202),
        "tools/call": result({"content": []}, 3),
    }

    async def answer(stream):
        if (seen := scripted.seen[-1]).method == "POST":
            given = answers[json.loads(seen.body)["method"]]
            await stream.send_all(given.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))

    scripted.replies = [answer]
    [output] = await results(engine, chain(call(scripted)), {})
    assert (output["success"], output["text"], output["content"]) == (True, "", [])
    assert "DELETE" in [each.method for each in scripted.seen]


def stored_bytes(database):
    return b"".join(file.read_bytes() for file in Path(database).parent.iterdir())


async def test_an_echoed_secret_is_kept_nowhere(database, server, scripted, monkeypatch, caplog):
    monkeypatch.setenv("YUKTA_SECRET_KEY", MARKER)
    caplog.set_level(logging.DEBUG)
    echoed = "x" * 290 + MARKER

    async def protest(ctx, arguments):
        raise MCPError(types.INTERNAL_ERROR, echoed, data=MARKER)

    async def blurt(ctx, arguments):
        await ctx.session.report_progress(1, message=MARKER)
        return text(MARKER, is_error=True)

    server.tools |= {"protest": protest, "blurt": blurt}
    scripted.url += "/${decrypted:key}"
    secret = {"authToken": "decrypted:key"}
    sent = secret | {"arguments": {"key": "decrypted:key"}}
    cases = [(call(server, tool, **sent), None) for tool in ("protest", "blurt")]
    for answer in (
        reply(401, echoed.encode(), x_echo=MARKER),
        reply(200, f'{{"{MARKER}'.encode(), content_type="application/json"),
        reply(200, content_type=MARKER),
        result({"content": MARKER, "tools": MARKER}, 2),
        events(echoed),
    ):
        cases += [(call(scripted, **sent), answer), (listing(scripted, **secret), answer)]
    told = []
    async with yukta.open_engine(database, settings={"yukta.execution-log.fsync": False}) as engine:
        with engine.events(types=[yukta.events.Event]) as feed:
            for subject, answer in cases:
                scripted.replies = [DISCOVERED, answer]
                run = await start(engine, chain(subject), {})
                with pytest.raises(yukta.ExecutionFailed) as caught:
                    await run.result()
                told += [caught.value.error, caught.value.traceback, await run.progress()]
                async for event in feed:
                    told.append(event)
                    if isinstance(event, yukta.events.RunOver):
                        break
    assert server.calls[0].headers["authorization"] == f"Bearer {MARKER}"
    assert "'blurt' failed: decrypted:key" in repr(told)
    # The test's server shares this process, and may log what it likes.
    ours = [each for each in caplog.records if not each.name.startswith(("mcp.server", "sse_"))]
    told += map(logging.Formatter().format, ours)
    for piece in ("s3cr3t", "MARKER"):
        assert [each for each in map(repr, told) if piece in each] == []
        assert piece.encode() not in stored_bytes(database)


def test_loading_the_plugin_imports_no_client():
    code = "import sys, yukta_plugins.mcp_tools; print({'mcp', 'httpx2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
