"""The event feed, live nodes, and node types that change under a running engine."""

import attrs
import pytest
import trio

import yukta
from tests.helpers import chain, node, open_approvals, results, start
from yukta import events
from yukta.plugin import Processor


async def until_over(feed):
    seen = []
    async for event in feed:
        seen.append(event)
        if isinstance(event, events.RunOver):
            return seen
    return seen


def told(event):
    return " ".join(
        str(part)
        for part in (
            type(event).__name__,
            getattr(event, "node_id", None),
            getattr(event, "status", None),
        )
        if part
    )


async def test_a_run_tells_its_story_in_order(engine):
    with engine.events() as feed:
        run = await start(engine, chain(node("ask", "WAIT_FOR_SIGNAL", signal="ok")))
        await (await open_approvals(engine))[0].answer("reject", by="ops")
        seen = await until_over(feed)
    assert [told(event) for event in seen] == [
        "WorkflowStatusChanged RUNNING",
        "NodeStatusChanged in RUNNING",
        "NodeStatusChanged ask RUNNING",
        "NodeStatusChanged in SUCCESS",
        "ApprovalOpened ask",
        "ControlOutcome ask",
        "LogLine ask",
        "NodeStatusChanged ask FAILURE",
        "NodeStatusChanged out UPSTREAM_FAILED",
        "WorkflowStatusChanged FAILURE",
        "RunOver FAILURE",
    ]
    assert await engine.audit(run) == [seen[5]]
    assert "rejected by ops" in seen[7].metadata["error"]


async def test_every_node_of_a_pure_run_reports_its_end_once(engine):
    with engine.events(types=[events.NodeStatusChanged, events.RunOver]) as feed:
        await start(engine, chain(node("none", "FILTER", condition="false")))
        ends = [told(e).split()[1:] for e in await until_over(feed) if e.status.is_final]
    assert ends == [["in", "SUCCESS"], ["none", "SUCCESS"], ["out", "SKIPPED"], ["SUCCESS"]]


async def test_events_about_single_messages_cover_every_kind_of_node(engine, autojump_clock):
    async def undo(_, ctx):
        return 1 / (ctx.attempt - 1)

    @yukta.node(attempts=2, undo=undo)
    async def flaky(number, ctx):
        return number // (ctx.attempt - 1)

    flow = yukta.Workflow("flow")
    doubled = flow.input.then(yukta.node(pure=True)(lambda n: n * 2), id="double")
    doubled.then(flaky).collect().then(yukta.node(pure=True)(abs)).output()
    with engine.events(types=[events.MessageEvent, events.RunOver]) as feed:
        await start(engine, flow, 4)
        *seen, _ = await until_over(feed)
    reached = [(e.node_id, e.payload) for e in seen if isinstance(e, events.NodeReached)]
    assert reached == [("input", 4), ("double", 4), ("flaky", 8), ("collect", 8), ("abs", [8])]
    seen = [event for event in seen if not isinstance(event, events.NodeReached)]
    assert [told(event) for event in seen[2:]] == [
        *("WorkStarted double", "WorkSucceeded double"),
        *("WorkStarted flaky", "WorkFailed flaky", "WorkStarted flaky", "WorkSucceeded flaky"),
        *("WorkStarted collect", "WorkSucceeded collect", "WorkStarted abs", "WorkFailed abs"),
        *("UndoStarted flaky", "UndoFailed flaky", "UndoStarted flaky", "UndoSucceeded flaky"),
    ]
    assert [e.outputs for e in seen if isinstance(e, events.WorkSucceeded)] == [
        [4],
        [8],
        [8],
        [[8]],
    ]
    assert [e.retry_at is None for e in seen if isinstance(e, events.WorkFailed)] == [False, True]
    assert len({event.token for event in seen if event.node_id == "flaky"}) == 1


@pytest.mark.parametrize("store", [":memory:"])
async def test_a_subscriber_that_stops_reading_neither_stalls_a_run_nor_grows(engine):
    @yukta.node(pure=True)
    def chatty(count, ctx):
        for number in range(count):
            ctx.log(number, "DEBUG")

    flow, read = yukta.Workflow("flow"), 0
    flow.input.then(chatty).output()
    with engine.events() as feed, engine.events(execution="another") as other:
        assert await results(engine, flow, 30_000) == [None]
        with pytest.raises(yukta.OverLimit, match="behind"):
            async for _ in feed:
                read += 1
    assert read == 10_000
    assert [event async for event in other] == []


@attrs.frozen
class Pump(Processor):
    type_name = "PUMP"

    async def process(self, message, ctx):
        await trio.sleep(5)
        ctx.heartbeat()
        await trio.sleep(5)
        return "old"

    async def admin(self, command):
        return {"echo": command["say"]}


async def test_live_nodes_show_heartbeats_and_take_admin_commands(engine, autojump_clock):
    engine.register(Pump)
    run = await start(engine, chain(node("pump", "PUMP")))
    await trio.sleep(6)
    [live] = await engine.live_nodes("flow")
    assert (live.node_id, round((live.last_heartbeat - live.since).total_seconds())) == ("pump", 5)
    assert await run.node("pump").admin({"say": 1}) == {"echo": 1}
    refusals = [({}, yukta.Invalid), ({"x": 1}, yukta.Invalid), ({"signal": "ok"}, yukta.Vetoed)]
    for command, refusal in refusals:
        with pytest.raises(refusal):
            await run.node("pump").admin(command)
    await run.wait()
    assert await engine.live_nodes() == []
    with pytest.raises(yukta.NotFound, match="not live"):
        await run.node("pump").admin({"say": 1})


async def test_node_types_change_while_the_engine_runs(engine, autojump_clock):
    with engine.events(types=[events.NodeTypeChanged]) as feed:
        engine.register(Pump)
        old = await start(engine, chain(node("pump", "PUMP")))
        engine.register(yukta.node(type="PUMP", pure=True)(lambda _: "new"))
        shop = await engine.session("test")
        assert await shop.run("flow") == "new"
        engine.unregister("PUMP")
        with pytest.raises(yukta.Unavailable, match="PUMP"):
            await shop.start("flow")
        assert await old.result() == "old"
    assert [event.change async for event in feed] == ["registered", "updated", "unregistered"]
