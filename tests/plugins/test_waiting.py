import pytest
import trio

import yukta
from tests.helpers import chain, node, open_approvals, session, start, workflow


def calling(child="child", **config):
    return chain(node("call", "SUB_WORKFLOW", workflowId=child, **config))


async def start_with(engine, *workflows, payload=None):
    return await (await engine.load(session(*workflows))).start("flow", payload)


async def test_delay_is_serial(engine, autojump_clock):
    split = node("split", "SPLITTER", itemsPath="payload")
    run = await start(engine, chain(split, node("wait", "DELAY", delayMs=200)), [1, 2, 3])
    assert [trio.current_time() async for _ in run.stream()] == pytest.approx([0.2, 0.4, 0.6])


@pytest.mark.parametrize(
    ("config", "payload", "sent"),
    [
        ({}, {"a": 1}, {"a": 1}),
        ({}, 5, {"input": 5}),
        ({"payload": {"b": "${payload.a}", "gone": "${payload.x}"}}, {"a": 1}, {"b": 1}),
    ],
)
async def test_a_child_is_a_run_of_its_own(engine, config, payload, sent):
    run = await start_with(engine, calling(**config), chain(id="child"), payload=payload)
    result = await run.result()
    assert result["status"] == "SUCCESS"
    assert result["results"] == [sent | {"yukta.depth": 1, "yukta.parentExecutionId": run.id}]
    child = await (await engine.execution(result["executionId"])).progress()
    assert (child.workflow_id, child.parent_execution_id) == ("child", run.id)
    assert child.root_execution_id == run.peek().root_execution_id == run.id


@pytest.mark.parametrize(
    ("child", "error"),
    [("flow", "more than 5 levels"), ("chlid", "Workflow not found.*did you mean 'child'")],
)
async def test_a_missing_or_too_deep_child_fails_the_message(engine, child, error):
    run = await start_with(engine, calling(child), chain(id="child"))
    with pytest.raises(yukta.ExecutionFailed, match=error):
        await run.result()
    assert len(await (await engine.session("test")).history()) == (6 if child == "flow" else 1)


@pytest.mark.parametrize("stop", [True, False])
async def test_a_child_is_cancelled_with_its_parent_or_when_overdue(engine, autojump_clock, stop):
    child = chain(node("ask", "WAIT_FOR_SIGNAL", signal="ok"), id="child")
    run = await start_with(engine, calling(timeoutSeconds=60), child)
    [approval] = await open_approvals(engine)
    if stop:
        await run.stop("CANCEL")
    assert await run.wait() == ("STOPPED" if stop else "FAILURE")
    assert (await (await engine.execution(approval.execution_id)).progress()).status == "CANCELLED"


@pytest.mark.parametrize(
    ("outcomes", "port"),
    [(["SUCCESS"], "success"), (["RETRY"], "retry"), (["RETRY", "ESCALATE"], "escalate")],
)
async def test_the_gravest_outcome_picks_the_port(engine, outcomes, port):
    ends = [node(name, "OUTCOME_TERMINAL", outcome=name, reason="why") for name in outcomes]
    edges = " ".join(f"in>{name}" for name in outcomes)
    child = workflow([node("in", "API_TRIGGER"), *ends], edges, id="child")
    parent = calling(routeByOutcome=True)
    parent["edges"][1]["sourcePort"] = port
    result = await (await start_with(engine, parent, child)).result()
    assert (result["outcome"], result["reason"]) == (outcomes[-1], "why")


async def test_a_failed_child_takes_the_failure_port(engine):
    parent = calling(routeByOutcome=True)
    parent["edges"][1]["sourcePort"] = "failure"
    child = chain(node("bad", "FILTER", condition="payload.gone"), id="child")
    result = await (await start_with(engine, parent, child)).result()
    assert (result["status"], result["results"]) == ("FAILURE", [])
    assert "node 'bad'" in result["reason"]
