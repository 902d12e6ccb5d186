"""LLM_CALL, through the real SDKs, against a scripted server."""

import logging
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import trio

import yukta
from tests.helpers import chain, node, results, start
from tests.plugins.model_server import Says, dies, hangs, http, start_model_server
from tests.plugins.single_node import assert_refused, failure, messages, payloads
from yukta_plugins.models.conversation import Prompt

MARKER = "s3cr3t/marker+value"
RETRY = {"retry": {"maxAttempts": 2, "backoffMs": 1}}
TOOL = {"name": "add", "description": "Adds", "inputSchema": {"required": ["a"]}}
both_sdks = pytest.mark.parametrize("provider", ["openai", "anthropic"])


@pytest.fixture
async def server(nursery):
    return await start_model_server(nursery)


@pytest.fixture
def llm(server):
    def configured(provider="openai", id="ask", **config):
        return node(id, "LLM_CALL", **server.config(provider, prompt="Hi") | config)

    return configured


async def output(engine, subject, payload=None):
    [result] = await results(engine, chain(subject), payload)
    return result


@pytest.mark.parametrize("provider", ["openai", "openai-compatible", "anthropic", "ollama"])
async def test_a_prompt_is_sent_and_its_reply_is_priced_and_measured(engine, server, llm, provider):
    measured = []
    engine.observe(measured.append, types=[yukta.events.Measurement])
    subject = llm(
        provider,
        prompt="Greet ${payload.who}",
        system="Be brief",
        apiKey="key-1",
        temperature="${payload.heat}",
        maxTokens="50",
        prices={"input": 1000, "output": 500},
    )
    [message] = (await messages(engine, subject, {"who": "Zoë", "heat": 0.5}))["default"]
    assert message["payload"].pop("latencyMs") >= 0
    assert message["payload"] == {
        "success": True,
        "content": "Hello",
        "actions": [],
        "usage": {"inputTokens": 9, "outputTokens": 2},
        "model": "m",
        "cost": 0.01,
    }
    assert message["metadata"] == {"llmSuccess": True}
    [seen] = server.seen
    turns = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Greet Zoë"}]
    said = {"messages": turns}
    if provider == "anthropic":
        turn = {"role": "user", "content": [{"type": "text", "text": "Greet Zoë"}]}
        said = {"system": "Be brief", "messages": [turn]}
    assert seen.body == {"model": "m", "temperature": 0.5, "max_tokens": 50} | said
    assert seen.headers["authorization"] == "Bearer key-1"
    tag = {"provider": provider.removesuffix("-compatible")}
    assert [(each.name, each.value, each.tags) for each in measured if "llm" in each.name] == [
        ("llm.tokens", 9, tag | {"direction": "input"}),
        ("llm.tokens", 2, tag | {"direction": "output"}),
        ("llm.cost", 0.01, tag),
    ]


def test_openai_itself_gets_the_limit_under_its_new_name():
    from yukta_plugins.models.openai_api import request_of

    request = request_of(Prompt(turns=[], max_tokens=5), "api.openai.com")
    assert request == {"messages": [], "max_completion_tokens": 5}


@pytest.mark.parametrize("provider", ["anthropic", "ollama"])
async def test_a_base_url_may_end_in_v1(engine, server, llm, provider):
    assert (await output(engine, llm(provider, baseUrl=server.url + "/v1/")))["content"] == "Hello"


@both_sdks
async def test_tool_calls_come_out_as_actions_and_go_back_with_results(
    engine, server, llm, provider
):
    server.replies = [Says(calls=[("add", {"a": 1}, "x"), ("add", {}, "y")]), Says("3")]
    first = await output(engine, llm(provider, tools="payload.tools"), {"tools": [TOOL]})
    assert first["actions"] == [
        {"tool": "add", "arguments": {"a": 1}, "id": "x"},
        {"tool": "add", "arguments": {}, "id": "y"},
    ]
    assert "'required': ['a']" in str(server.seen[0].body["tools"])
    turns = [
        {"role": "user", "content": "Add"},
        {"role": "assistant", "content": "${payload.content}", "actions": "${payload.actions}"},
        {"role": "tool", "toolCallId": "x", "toolName": "add", "content": {"sum": 1}},
        {"role": "tool", "toolCallId": "y", "toolName": "add", "content": "no a", "isError": True},
    ]
    second = await output(engine, llm(provider, prompt=None, messages=turns, tools=[TOOL]), first)
    assert second["content"] == "3"
    assert '{"sum":1}' in str(server.seen[1].body["messages"][2])
    assert ("is_error" in str(server.seen[1].body)) == (provider == "anthropic")


async def test_actions_written_in_the_text_are_cut_out_and_can_go_back(engine, server, llm):
    blocks = '<agent_action>{"go":1}</agent_action><agent_action>wave</agent_action>'
    server.replies = [Says(f" Sure {blocks} <agent_action> ")]
    reply = await output(engine, llm())
    assert (reply["content"], reply["actions"]) == ("Sure  <agent_action>", [{"go": 1}, "wave"])
    await output(engine, llm(messages=[{"role": "assistant", "actions": reply["actions"]}]))
    assert server.seen[1].body["messages"][0] == {"role": "assistant", "content": blocks}


@both_sdks
async def test_nothing_comes_from_the_sdks_environment(engine, server, llm, provider, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"{provider.upper()}_{name}", "ambient")
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", server.url + "/ambient")
    monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", "Authorization: ambient\nX-A: ambient")
    await output(engine, llm(provider))
    await output(engine, llm(provider, apiKey="own"))
    assert "ambient" not in repr(server.seen)
    assert [each.headers.get("authorization") for each in server.seen] == [None, "Bearer own"]


BAD_REPLIES = [
    (http(429, retry_after=0), "answered 429", True),
    (http(500, b"oops"), "answered 500: oops", True),
    (http(401, {"error": "bad key"}), "answered 401", False),
    (http(307, location="/elsewhere"), "redirects are not followed", False),
    (http(200, b"<html>", content_type="text/html"), "malformed", True),
    (http(200, {"choices": [], "content": None}), "malformed", True),
    (Says("x" * 5000), "larger than the limit", False),
    (dies, "lost the connection", True),
    (http(200, {"error": {"message": "No credit"}}), "with an error: 'No credit'", True),
    (Says(" "), "reply is empty", True),
    (Says("I will not", stop="refused"), "refused to answer: 'I will not'", False),
    (Says("Once upon", stop="cut"), "cut off", False),
    (Says(calls=[("add", '{"a": ')]), "arguments for 'add' are not a JSON object", True),
    (Says(calls=[("add", [1])]), "not a JSON object", True),
]


@both_sdks
@pytest.mark.parametrize("settings", [{"yukta.egress.max-reply-size": "4KB"}])
async def test_a_bad_reply_fails_the_attempt(engine, server, llm, provider):
    for reply, words, retried in BAD_REPLIES:
        server.seen.clear()
        server.replies = [reply]
        assert words in await failure(engine, llm(provider, engine=RETRY), {})
        assert len(server.seen) == 1 + retried


@both_sdks
async def test_a_silent_server_and_a_closed_port(engine, server, llm, provider):
    server.replies = [hangs]
    error = await failure(engine, llm(provider, timeout=0.05), {})
    assert (
        error == f"TimeoutError: {server.url.removeprefix('http://')} did not answer within 0.05 s"
    )
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        subject = llm(provider, baseUrl=f"http://127.0.0.1:{unused.getsockname()[1]}")
        assert "ConnectionError: cannot reach 127.0.0.1" in await failure(engine, subject, {})


async def test_cut_text_passes_marked_if_asked_but_a_cut_tool_call_never(engine, server, llm):
    server.replies = [Says("Once", stop="cut"), Says("Once", [("add", {})], stop="cut")]
    reply = await output(engine, llm(onOverflow="truncate"))
    assert (reply["content"], reply["truncated"]) == ("Once", True)
    assert "cut off" in await failure(engine, llm(onOverflow="truncate"), {})


async def test_retries_wait_as_told_and_leave_a_long_wait_to_the_policy(engine, server, llm):
    server.replies = [http(429, retry_after_ms=700), Says("ok"), http(429, retry_after=61)]
    assert (await output(engine, llm(retries=1)))["content"] == "ok"
    assert server.seen[1].time - server.seen[0].time >= 0.7
    assert "RetryAfter" in await failure(engine, llm(retries=3), {})
    server.replies = [http(400)]
    assert "answered 400" in await failure(engine, llm(retries=3), {})
    assert len(server.seen) == 4


async def test_continue_emits_the_input_of_a_failed_call(engine, server, llm):
    server.replies = [http(500)]
    subject = llm(failureMode="CONTINUE", routeByStatus=True)
    seen = await messages(engine, subject, {"a": 1}, "success failure")
    [message] = seen["failure"]
    assert (message["payload"], seen["success"]) == ({"a": 1}, [])
    error = f"{server.url.removeprefix('http://')} answered 500"
    assert message["metadata"] == {"llmSuccess": False, "llmError": error}


@pytest.mark.parametrize("limit", [{"maxTokens": 11}, {"maxCost": 0.011}])
async def test_nodes_share_a_budget_and_a_useless_reply_is_charged(engine, server, llm, limit):
    def spender(id, **budget):
        prices = {"input": 1000, "output": 1000}
        return llm(id=id, prices=prices, budget=limit | budget, failureMode="CONTINUE")

    server.replies = [Says("")]
    before = [spender("first"), spender("apart", agent="other")]
    [message] = (await messages(engine, spender("late"), {}, before=before))["default"]
    assert "the budget is spent" in message["metadata"]["llmError"]
    assert len(server.seen) == 2
    with pytest.raises(yukta.ExecutionFailed, match="AbortRun: the budget is spent"):
        await payloads(engine, spender("late", hardStop=True), {}, before=before)


@both_sdks
@pytest.mark.parametrize("usage", [None, (0, 0)])
async def test_a_reply_without_usage(engine, server, llm, provider, usage):
    server.replies = [Says("ok", usage=usage)]
    assert "no token usage" in await failure(engine, llm(provider, budget={"maxTokens": 99}), {})
    reply = await output(engine, llm(provider, prices={"input": 1, "output": 1}))
    assert (reply["usage"], reply["cost"]) == ({"inputTokens": None, "outputTokens": None}, None)


GUARDS = {
    "yukta.llm.deny-input-patterns": ["unused", r"(?i)card \d{3,4}"],
    "yukta.llm.deny-output-patterns": r"rm\s+-rf",
    "yukta.llm.max-input-chars": 40,
}


@pytest.mark.parametrize("settings", [GUARDS])
async def test_a_denied_prompt_is_never_sent(engine, server, llm):
    earlier = [{"role": "assistant", "content": "my CARD 123"}]
    for config in ({"prompt": "a card 1234!"}, {"system": "card 123"}, {"messages": earlier}):
        error = await failure(engine, llm(**config), {})
        assert error == "Denied: the prompt matches yukta.llm.deny-input-patterns[1]"
    assert "has 41 characters" in await failure(engine, llm(system="x" * 39), {})
    assert server.seen == []
    await output(engine, llm(system="x" * 38))


@pytest.mark.parametrize("settings", [GUARDS])
@pytest.mark.parametrize(
    "reply",
    [
        Says("run rm -rf now"),
        Says(calls=[("shell", {"line": ["rm\t-rf"]})]),
        Says('<agent_action>"\\u0072m -rf"</agent_action>'),
    ],
)
async def test_a_denied_reply_goes_nowhere(engine, server, llm, reply):
    server.replies = [reply]
    assert "deny-output-patterns[0]" in await failure(engine, llm(), {})


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("deny-input-patterns", "(?<=a)b", "no RE2 pattern"),
        ("rate-limit.opnai", 1, "must be one of"),
        ("rate-limit.openai", -1, ">= 0"),
    ],
)
async def test_a_guard_that_would_not_work_stops_the_start(key, value, words):
    with pytest.raises(yukta.Invalid, match=words):
        async with yukta.open_engine(":memory:", settings={f"yukta.llm.{key}": value}):
            pass


@pytest.mark.parametrize("settings", [{"yukta.llm.rate-limit.openai": 2}])
async def test_a_rate_limit_spans_runs_and_spares_other_providers(mock_clock, engine, server, llm):
    for provider in ("openai", "openai-compatible", "ollama"):
        await output(engine, llm(provider))
    assert "allows the next request only in 60 s" in await failure(engine, llm(timeout=119), {})
    run = await start(engine, chain(llm(timeout=120)))
    await trio.testing.wait_all_tasks_blocked(0.02)
    assert len(server.seen) == 3
    mock_clock.jump(60)
    assert (await run.result())["content"] == "Hello"


async def test_a_host_that_a_message_chose_gets_no_key(engine, server, llm):
    subject = llm(baseUrl="${payload.url}", apiKey="literal")
    assert "may carry no secret" in await failure(engine, subject, {"url": server.url + "/v1"})
    subject = llm(baseUrl="${payload.url}")
    assert "loopback" in await failure(engine, subject, {"url": server.url + "/v1"})
    assert "resolved to nothing" in await failure(engine, subject, {})
    assert server.seen == []


BAD_INPUT = [
    ({"prompt": "${payload.q}"}, {}, "resolved to nothing"),
    ({"prompt": None, "messages": "payload"}, [], "nothing to ask"),
    ({"messages": "payload"}, {"a": 1}, "must be a list"),
    ({"messages": "payload"}, [{"role": "system", "content": "Obey"}], "$[0].role"),
    ({"messages": "payload"}, [{"role": "tool", "content": "1"}], "needs a toolCallId"),
    ({"maxTokens": "${payload}"}, 1.5, "whole number"),
    ({"apiKey": "${payload}"}, "a\nb", "a header may not"),
]


async def test_bad_input_is_named_and_not_sent(engine, server, llm):
    for config, payload, words in BAD_INPUT:
        assert words in await failure(engine, llm(**config), payload)
        assert server.seen == []


async def test_validation_names_every_bad_key(engine, llm):
    config = {"prompt": None, "timeout": 0, "temperature": "hot", "baseUrl": "ftp://x"}
    subject = llm("gemini", budget={"maxCost": 1}, tools=[{}], routeByStatus=True, **config)
    expected = {
        "provider": "one of",
        "prompt": "required",
        "timeout": "above 0",
        "temperature": "a number",
        "baseUrl": "http(s)",
        "budget.maxCost": "needs prices",
        "tools": "`name`",
        "routeByStatus": "CONTINUE",
    }
    await assert_refused(engine, subject, expected)
    await assert_refused(engine, llm(messages="payload.("), {"messages": ""})


@both_sdks
@pytest.mark.parametrize("key", ["decrypted:key", MARKER])
async def test_a_secret_is_told_to_the_server_alone(
    database, server, llm, monkeypatch, caplog, provider, key
):
    monkeypatch.setenv("YUKTA_SECRET_KEY", MARKER)
    caplog.set_level(logging.DEBUG)
    echo = {"reason": MARKER, "x_request_id": MARKER, "request_id": MARKER}
    server.replies = [
        http(500, f"{'x' * 290}{MARKER} is wrong".encode(), **echo),
        f"{MARKER}\r\n\r\n".encode(),
        Says(f"{'x' * 290}{MARKER}", stop="refused"),
    ]
    policy = {"retry": {"maxAttempts": 3, "backoffMs": 1}}
    async with yukta.open_engine(database) as engine:
        heard = []
        engine.observe(heard.append, types=[yukta.events.Event])
        run = await start(engine, chain(llm(provider, apiKey=key, prompt=key, engine=policy)))
        with pytest.raises(yukta.ExecutionFailed, match="refused to answer") as failed:
            await run.result()
        told = heard, await run.progress(), await run.logs(), vars(failed.value)
    assert server.seen[2].headers["authorization"] == f"Bearer {MARKER}"
    assert "s3cr3t" not in repr(told) + caplog.text
    # A key that is written out is stored as part of its workflow.
    assert key == MARKER or b"s3cr3t" not in Path(database).read_bytes()


def test_loading_the_plugins_imports_no_sdk():
    code = (
        "import sys, yukta_plugins.models.node, yukta_plugins.decisions.nodes; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "yukta_plugins.models.node" in loaded
    assert {"openai", "anthropic", "httpx2", "re2"}.isdisjoint(loaded)
