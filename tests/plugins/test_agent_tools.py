"""How AGENT offers, checks, charges for and calls its tools."""

import threading
import time
from typing import Annotated

import pydantic
import pytest
import trio
from mcp import types

import yukta
from tests.forking import run_program
from tests.helpers import chain, node, open_approvals, problems, results, start
from tests.plugins.mcp_server import sdk_leaves_generators, start_mcp_server, text
from tests.plugins.model_server import Says, start_model_server
from tests.plugins.test_agent import add, agent_flow, calling, told
from yukta_plugins.budgets import Budget
from yukta_plugins.mcp_tools import McpServer

DONE = Says("Done")


@pytest.fixture
async def model(nursery):
    return await start_model_server(nursery)


@pytest.fixture
async def remote(nursery):
    return await start_mcp_server(nursery)


@sdk_leaves_generators
async def test_each_mcp_call_has_one_key_and_one_charge_however_often_it_is_sent(
    engine, model, remote
):
    async def pay(ctx, arguments):
        if len(remote.calls) == 2:
            raise RuntimeError("down for a moment")
        return text("paid")

    remote.tools = {"pay": pay}
    model.replies = [calling(("pay", {}), ("pay", {})), calling(("pay", {})), DONE]
    flow = agent_flow(
        model,
        mcp_servers=[McpServer(url=remote.url)],
        budget=Budget(max_calls=3),
        engine={"retry": {"maxAttempts": 2, "backoffMs": 1}},
    )
    await results(engine, flow, "Go")
    first, second, repeat, third = (call.meta["yukta/idempotencyKey"] for call in remote.calls)
    assert second == repeat and len({first, second, third}) == 3


DYING = """
import os, sys, yukta
from yukta_plugins.agent import Agent
from yukta_plugins.budgets import Budget

def pay(ctx):
    print(ctx.idempotency_key, flush=True)
    if sys.argv[3] == "die":
        os._exit(9)

flow = yukta.Workflow("flow")
flow.input.then(Agent(provider="openai", model="m", base_url=sys.argv[2], prompt="Go", tools=[pay],
                      budget=Budget(max_calls=1))).output()
with yukta.blocking.open_engine(sys.argv[1]) as engine:
    print(engine.define("test", flow).start(flow, key="once").wait())
"""


async def test_a_call_that_a_crash_cut_short_is_charged_for_once(database, model, tmp_path):
    model.replies = [calling(("pay", {})), DONE]
    (script := tmp_path / "dying.py").write_text(DYING)
    command = run_program, script, database, model.config()["baseUrl"]
    code, key, _ = await trio.to_thread.run_sync(*command, "die")
    assert code == 9
    assert (await trio.to_thread.run_sync(*command, "live"))[:2] == (0, f"{key}SUCCESS\n")


@sdk_leaves_generators
async def test_mcp_names_are_made_fit_and_no_part_of_a_result_vanishes(engine, model, remote):
    async def read(ctx, arguments):
        file = types.TextResourceContents(uri="file:///a.txt", text="inside")
        parts = [
            types.TextContent(text="Found"),
            types.EmbeddedResource(resource=file),
            types.ImageContent(data="AAAA", mime_type="image/png"),
        ]
        return types.CallToolResult(content=parts, structured_content={"rows": 2})

    echo = remote.tools["echo"]
    remote.tools = {"files.read": read, "files/read": echo, "x" * 70: echo, "echo": echo}
    model.replies = [calling(("files_read", {}), ("echo", {"a": 1})), DONE]
    servers = [McpServer(url=remote.url)]
    flow = agent_flow(model, mcp_servers=servers, require_approval=["files.read"])
    run = await start(engine, flow, "Go")
    [approval] = await open_approvals(engine)
    assert approval.payload["tool"] == "files.read"
    await approval.answer("approve")
    assert (await run.result())["toolCalls"][0]["tool"] == "files.read"
    names = {each["function"]["name"] for each in model.seen[0].body["tools"]}
    assert len(names) == 4 and all(name.isidentifier() and len(name) <= 64 for name in names)
    assert told(model) == [
        'Found\n(file:///a.txt)\ninside\n(image content is left out: image/png)\n{"rows":2}',
        '{"a": 1}',
    ]


async def test_a_tools_timeout_holds_and_a_thread_learns_of_it(engine, model):
    keys, ended = [], threading.Event()

    @yukta.node(timeout=0.01)
    async def waits():
        await trio.sleep_forever()

    @yukta.node(timeout=0.2)
    def blocks(ctx):
        keys.append(ctx.idempotency_key)
        while not ctx.cancelled:
            time.sleep(0.005)
        keys.append(ctx.idempotency_key)
        ended.set()

    model.replies = [calling(("waits", {}), ("blocks", {}), ("add", {"a": 1})), DONE]
    await results(engine, agent_flow(model, waits, blocks, add), "Go")
    assert ["TimeoutError" in each for each in told(model)] == [True, True, False]
    assert ended.wait(10) and keys[0] == keys[1]


@pytest.mark.parametrize(
    "option", [{"attempts": 2}, {"limit": 1}, {"rate": 1}, {"concurrency": 2}, {"undo": print}]
)
async def test_an_option_that_a_tool_cannot_have_is_refused(engine, model, option):
    [problem] = await problems(engine, agent_flow(model, yukta.node(**option)(add)))
    assert f"cannot have the option {next(iter(option))}; " in problem


async def test_a_result_with_no_json_form_is_still_a_success(engine, model):
    def refund():
        return object()

    def unawaited():
        return trio.sleep(0)

    model.replies = [calling(("refund", {}), ("unawaited", {})), DONE]
    [output] = await results(engine, agent_flow(model, refund, unawaited), "Go")
    assert [call["success"] for call in output["toolCalls"]] == [True, False]
    assert "succeeded, but its result cannot be shown" in told(model)[0]


async def test_a_turn_that_the_budget_cannot_cover_is_not_begun(engine, model):
    model.replies = [calling(*[("add", {"a": 1})] * 3), DONE]
    flow = agent_flow(model, add, budget=Budget(max_calls=2), require_approval=["add"])
    with pytest.raises(yukta.ExecutionFailed, match="covers 2 of the 3 calls"):
        await results(engine, flow, "Go")


async def test_only_a_sound_call_is_shown_and_only_one_that_is_made_costs(engine, model):
    unsound = [("add", {"c": 1}), ("nope", {}), ("add", '{"a": 1,}')]
    model.replies = [calling(*unsound, ("add", {"a": 1})), calling(("add", {"a": 2})), DONE]
    flow = agent_flow(model, add, budget=Budget(max_calls=1), require_approval=["*"])
    run = await start(engine, flow, "Go")
    for number, decision in ((1, "reject"), (2, "approve")):
        [approval] = await open_approvals(engine)
        assert approval.payload["arguments"] == {"a": number}
        await approval.answer(decision)
    await run.result()
    assert "not a valid JSON object" in told(model)[2] and told(model)[4] == "3"


@pytest.mark.parametrize("type", ["AGENT", "MCP_TOOL_CALL"])
async def test_a_signal_cannot_approve_a_call_that_is_not_yet_known(engine, model, type):
    config = model.config(prompt="Go") if type == "AGENT" else {"url": model.url, "tool": "pay"}
    subject = node("tools", type, **config, requireApproval=["*"])
    run = await start(engine, chain(node("hold", "WAIT_FOR_SIGNAL", signal="go"), subject))
    await open_approvals(engine)
    with pytest.raises(yukta.Conflict, match="not waiting"):
        await run.node("tools").signal("approve", "approve")


async def test_a_tool_that_raises_is_logged_and_its_writes_are_dropped(engine, model, monkeypatch):
    async def credit(fail: bool, ctx):
        data = await ctx.session_data()
        data.put("bank", "sum", total := (await data.get("bank", "sum") or 0) + 1)
        if fail:
            raise ValueError(f"no luck with {ctx.secret('key')}")
        return total

    monkeypatch.setenv("YUKTA_SECRET_KEY", "s3cr3t")
    model.replies = [calling(*[("credit", {"fail": each}) for each in (False, True, False)]), DONE]
    run = await start(engine, agent_flow(model, credit), "Go")
    await run.result()
    assert told(model)[2] == "2"
    [warning] = [line.text for line in await run.logs() if line.level == "WARN"]
    assert warning.endswith("ValueError: no luck with decrypted:key")


async def test_a_secret_that_the_model_repeats_reaches_a_tool_as_its_name(
    engine, model, monkeypatch
):
    def login(password: str):
        return password == "decrypted:key"

    monkeypatch.setenv("YUKTA_SECRET_KEY", "s3cr3t")
    model.replies = [calling(("login", {"password": "s3cr3t"})), DONE]
    await results(engine, agent_flow(model, login, system="Use ${decrypted:key}"), "Go")
    assert told(model) == ["true"]


async def test_descriptions_defaults_and_limits_come_from_the_signature(engine, model):
    class Search:
        async def __call__(
            self,
            words: Annotated[str, "What to find"],
            page: Annotated[int, pydantic.Field(description="From 1", ge=1)] = 1,
            size: int = pydantic.Field(5, description="Of a page"),
            exact: bool = False,
        ):
            return [words, page, size, exact]

    calls = [("Search", {"words": "a"}), ("Search", {"words": "a", "page": 0})]
    model.replies = [calling(*calls), DONE]
    await results(engine, agent_flow(model, Search()), "Go")
    schema = model.seen[0].body["tools"][0]["function"]["parameters"]
    assert schema["required"] == ["words"]
    assert schema["properties"] == {
        "words": {"type": "string", "description": "What to find"},
        "page": {"type": "integer", "description": "From 1", "default": 1, "minimum": 1},
        "size": {"type": "integer", "description": "Of a page", "default": 5},
        "exact": {"type": "boolean", "default": False},
    }
    assert told(model)[0] == '["a",1,5,false]' and "'page' is wrong" in told(model)[1]
