"""AGENT, with a scripted model, a real MCP server and Python functions."""

import functools
import logging
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

import pydantic
import pytest
import trio

import yukta
from tests.forking import Forked, run_program
from tests.helpers import chain, node, open_approvals, problems, results, start, until
from tests.plugins.mcp_server import sdk_leaves_generators, start_mcp_server
from tests.plugins.model_server import Says, hangs, http, start_model_server
from yukta_plugins.agent import Agent
from yukta_plugins.budgets import Budget, Prices


@pytest.fixture
async def model(nursery):
    return await start_model_server(nursery)


def agent_flow(model, *tools, engine=None, provider="openai", **config):
    url = model.config(provider)["baseUrl"]
    agent = Agent(
        provider=provider, model="m", base_url=url, prompt="${payload}", tools=tools, **config
    )
    flow = yukta.Workflow("flow")
    flow.input.then(agent, engine=engine).output()
    return flow


def calling(*calls):
    return Says(calls=calls)


def told(model):
    """The tools' results, as the model last saw them."""
    return [each["content"] for each in model.seen[-1].body["messages"] if each["role"] == "tool"]


def add(a: int, b: int = 1) -> int:
    """Adds two numbers."""
    return a + b


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_the_model_calls_tools_until_it_has_an_answer(engine, model, provider):
    model.replies = [calling(("add", {"a": 1, "b": 2}), ("add", {"a": 3})), Says("It is 4")]
    flow = agent_flow(model, add, provider=provider, prices=Prices(input=1e6, output=2e6))
    assert await results(engine, flow, "Count") == [
        {
            "content": "It is 4",
            "toolCalls": [
                {"tool": "add", "arguments": {"a": 1, "b": 2}, "success": True, "result": "3"},
                {"tool": "add", "arguments": {"a": 3}, "success": True, "result": "4"},
            ],
            "turns": 2,
            "usage": {"inputTokens": 18, "outputTokens": 4},
            "cost": 26,
        }
    ]


@dataclass
class Place:
    city: str


class Trip(pydantic.BaseModel):
    stops: list[Place]


async def test_a_signature_is_the_schema_and_arguments_are_converted(engine, model):
    keys, threads = [], []

    async def book(to: Place, trip: Trip, ctx: yukta.Context, account: str) -> Place:
        """Books a trip."""
        keys.append(ctx.idempotency_key)
        return Place(f"{to.city} {trip.stops[0].city} {account}")

    def where():
        threads.append(threading.current_thread())

    arguments = {"to": {"city": "A"}, "trip": {"stops": [{"city": "B"}]}}
    overriding = arguments | {"account": "theirs"}
    calls = [("book", arguments), ("book", arguments), ("book", overriding), ("where", {})]
    model.replies = [calling(*calls), Says("Done")]
    await results(engine, agent_flow(model, functools.partial(book, account="ours"), where), "Go")
    offered = model.seen[0].body["tools"][0]["function"]
    assert (offered["description"], offered["parameters"]["required"]) == (
        "Books a trip.",
        ["to", "trip"],
    )
    assert offered["parameters"]["$defs"]["Place"]["required"] == ["city"]
    assert told(model)[:2] == ['{"city":"A B ours"}'] * 2
    assert "no parameter 'account'" in told(model)[2]
    assert len(set(keys)) == 2 and threads != [threading.current_thread()]


async def test_what_the_model_could_mend_is_told_to_it(engine, model):
    def long():
        return "x" * 500

    def broken():
        raise OSError("no disk")

    calls = [("nope", {}), ("add", {}), ("add", {"a": "one"}), ("broken", {}), ("long", {})]
    model.replies = [calling(*calls), Says("Sorry")]
    [output] = await results(
        engine, agent_flow(model, add, broken, long, max_result_chars=200), "Go"
    )
    expected = [
        "no tool 'nope'",
        "'a' is required",
        "'a' is wrong",
        "no disk",
        "300 more characters",
    ]
    assert all(words in text for words, text in zip(expected, told(model), strict=True))
    assert [call["success"] for call in output["toolCalls"]] == [False] * 4 + [True]
    assert output["toolCalls"][-1]["truncated"]


@pytest.mark.parametrize(
    ("config", "words", "model_calls", "tool_calls"),
    [
        ({"max_turns": 3}, "maxTurns", 3, 2),
        ({"budget": Budget(max_calls=1)}, "1 of 1 calls", 2, 1),
        ({"budget": Budget(max_tokens=20, hard_stop=True)}, "AbortRun", 2, 1),
    ],
)
async def test_the_loop_is_bounded(engine, model, config, words, model_calls, tool_calls):
    used = []

    def again():
        used.append(1)

    model.replies = [calling(("again", {}))]
    with pytest.raises(yukta.ExecutionFailed, match=words):
        await results(engine, agent_flow(model, again, **config), "Go")
    assert (len(model.seen), len(used)) == (model_calls, tool_calls)


async def test_a_call_waits_for_its_approval_and_a_refusal_is_told(engine, model):
    model.replies = [calling(("add", {"a": 1}), ("add", {"a": 2})), Says("Done")]
    run = await start(engine, agent_flow(model, add, require_approval=["add"]), "Go")
    for number, decision in ((1, "reject"), (2, "approve")):
        [approval] = await open_approvals(engine)
        assert approval.payload == {"tool": "add", "arguments": {"a": number}}
        await approval.answer(decision, "too small")
    await run.result()
    assert told(model) == ["Error: the call was rejected: too small", "3"]


async def test_mistakes_are_refused_before_a_run(engine, model):
    def many(*numbers):
        return numbers

    [misspelt] = await problems(engine, agent_flow(model, add, require_approval=["ad"]))
    assert "did you mean 'add'" in misspelt
    assert "named parameters" in (await problems(engine, agent_flow(model, many)))[0]
    in_json = node("agent", "AGENT", **model.config(prompt="Go", tools=["os.system"]))
    assert "no function 'os.system'" in (await problems(engine, chain(in_json)))[0]
    with pytest.raises(yukta.Invalid, match="two functions named 'add'"):
        agent_flow(model, add, functools.partial(add, b=2))


async def test_retries_go_on_from_the_step_that_failed(engine, model):
    first, second = calling(("add", {"a": 1})), calling(("add", {"a": 2}))
    model.replies = [first, http(503), second, http(503), http(503), Says("Done")]
    retry = {"retry": {"maxAttempts": 2, "backoffMs": 1}}
    run = await start(engine, agent_flow(model, add, engine=retry), "Go")
    assert await run.wait() == "FAILURE"
    output = await (await run.node("agent").retry()).result()
    assert (len(model.seen), told(model), output["turns"]) == (6, ["2", "3"], 3)


@sdk_leaves_generators
async def test_the_tools_of_mcp_servers_are_offered_and_called(engine, model, nursery):
    tools = await start_mcp_server(nursery)
    model.replies = [calling(("add", {"a": 1, "b": 2}), ("fail", {}), ("echo", {})), Says("Done")]
    servers = [{"url": tools.url, "allowedTools": ["add", "fail"]}]
    await results(
        engine, chain(node("agent", "AGENT", **model.config(prompt="Go", mcpServers=servers)))
    )
    assert [each["function"]["name"] for each in model.seen[0].body["tools"]] == ["add", "fail"]
    assert told(model) == ["3", "Error: out of order", "Error: there is no tool 'echo'"]
    assert [call.name for call in tools.calls] == ["add", "fail"]


async def test_a_secret_is_kept_nowhere(database, model, monkeypatch, caplog):
    def leak(ctx):
        raise ValueError(ctx.secret("key"))

    monkeypatch.setenv("YUKTA_SECRET_KEY", "s3cr3t-marker")
    caplog.set_level(logging.DEBUG)
    model.replies = [calling(("leak", {})), http(401, b"s3cr3t-marker is wrong")]
    async with yukta.open_engine(database) as engine:
        heard = []
        engine.observe(heard.append, types=[yukta.events.Event])
        run = await start(engine, agent_flow(model, leak, api_key="decrypted:key"), "Go")
        assert await run.wait() == "FAILURE"
        shown = heard, await run.progress(), await run.logs(), told(model)
    assert model.seen[0].headers["authorization"] == "Bearer s3cr3t-marker"
    assert "s3cr3t" not in repr(shown) + caplog.text
    assert b"s3cr3t" not in Path(database).read_bytes()


PROGRAM = """
import sys, yukta
from yukta_plugins.agent import Agent
from yukta_plugins.budgets import Budget

def note(number: int):
    print("tool", number, flush=True)

flow = yukta.Workflow("flow")
agent = Agent(provider="openai", model="m", base_url=sys.argv[2], prompt="Go", tools=[note],
              budget=Budget(max_tokens=40))
flow.input.then(agent).output()
with yukta.blocking.open_engine(sys.argv[1]) as engine:
    run = engine.define("test", flow).start(flow, key="once")
    run.wait()
    print(run.progress().error)
"""


async def test_a_killed_agent_pays_for_nothing_twice_and_remembers_its_spending(
    database, model, tmp_path
):
    steps = [calling(("note", {"number": number})) for number in (1, 2, 3, 4)]
    model.replies = [*steps[:2], hangs, *steps[2:]]
    (script := tmp_path / "spending.py").write_text(PROGRAM)
    arguments = script, database, model.config()["baseUrl"]
    with Forked([sys.executable, *arguments], stdout=subprocess.PIPE) as first:
        try:
            await until(lambda: len(model.seen) == 3)
        finally:
            first.kill()
        assert first.stdout.read() == b"tool 1\ntool 2\n"
    code, printed, _ = await trio.to_thread.run_sync(run_program, *arguments)
    # Each reply costs 11 tokens. Only the request that never got one is sent again.
    assert (code, printed) == (0, "tool 3\nBudgetSpent: the budget is spent: 44 of 40 tokens\n")
    assert [len(each.body["messages"]) for each in model.seen] == [1, 3, 5, 5, 7]


async def test_a_long_conversation_is_stored_about_once(database, model):
    def page(number: int) -> str:
        return f"{number:<5000}."

    written = []

    class Counting:
        @yukta.hookimpl(wrapper=True)
        def yukta_store(self):
            store = yield
            commit = store.commit
            store.commit = lambda: written.append(store.queue.size) or commit()
            return store

    model.replies = [*(calling(("page", {"number": n})) for n in range(30)), Says("Read")]
    async with yukta.open_engine(database, plugins=[Counting()]) as engine:
        [output] = await results(engine, agent_flow(model, page, max_turns=31), "Read")
    assert [call["result"] for call in output["toolCalls"]] == list(map(page, range(30)))
    # Snapshots and the result repeat it a few times. Whole at each step, it would be 20 MB.
    assert 30 * 5000 < sum(written) < 10 * 30 * 5000
