import itertools

import pytest
import trio

import yukta
from tests.helpers import chain, node, open_approvals, start, statuses
from yukta_plugins.waiting import Delay


async def ticks(_):
    for number in itertools.count():
        yield number
        await trio.sleep(1)


def slow_flow(seconds, events, source=ticks):
    async def slow(value):
        try:
            await trio.sleep(seconds)
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(0.5)
                events.append(value)
        return value

    flow = yukta.Workflow("flow")
    (flow.input.then(source) if source else flow.input).then(slow).output()
    return flow


async def test_drain_ends_the_source_and_lets_messages_flow_out(engine, autojump_clock):
    run = await start(engine, slow_flow(2, []))
    await trio.sleep(3.5)
    await run.stop()
    progress = await run.progress()
    assert (progress.status, progress.control_state) == ("RUNNING", "STOPPING")
    assert await run.wait() == "STOPPED"
    assert await run.results(partial=True) == [0, 1, 2, 3]
    assert list((await statuses(run)).values()) == ["SUCCESS", "STOPPED", "SUCCESS", "SUCCESS"]
    with pytest.raises(yukta.ExecutionFailed, match="STOPPED"):
        await run.results()


@pytest.mark.parametrize("settings", [{"yukta.stop.drain-timeout": "5s"}])
async def test_drain_cancels_after_its_timeout(engine, autojump_clock):
    run = await start(engine, slow_flow(100, []))
    await trio.sleep(1)
    await run.stop("drain")
    assert await run.wait() == "STOPPED"
    assert trio.current_time() == pytest.approx(6.5)


@pytest.mark.parametrize("mode", ["CANCEL", "KILL"])
async def test_cancel_returns_once_nodes_have_cleaned_up(engine, autojump_clock, mode):
    events = []
    run = await start(engine, slow_flow(100, events))
    await trio.sleep(1)
    await run.stop(mode)
    assert events == [0]
    assert list((await statuses(run)).values()) == ["SUCCESS", *["CANCELLED"] * 3]


async def test_a_run_that_only_waits_stops_at_once(engine):
    run = await start(engine, chain(node("ask", "WAIT_FOR_SIGNAL", signal="ok")))
    [approval] = await open_approvals(engine)
    await run.stop()
    assert (await run.progress()).status == "STOPPED"
    with pytest.raises(yukta.Conflict):
        await approval.answer("approve")


async def test_approvals_can_be_answered_while_a_run_drains(engine, autojump_clock):
    flow = yukta.Workflow("flow")
    flow.input.then(ticks).approval("ok").output()
    run = await start(engine, flow)
    await trio.sleep(0.5)
    await run.stop()
    await trio.sleep(10)
    await (await open_approvals(engine))[0].answer("approve")
    assert await run.wait() == "STOPPED"
    assert await run.results(partial=True) == [0]


async def test_an_unknown_stop_mode_is_refused(engine):
    with pytest.raises(yukta.Invalid, match="DRAIN, CANCEL, KILL"):
        await (await start(engine, chain())).stop("NOW")


@pytest.mark.parametrize(("seconds", "status"), [(10, "SUCCESS"), (100, "CANCELLED")])
async def test_closing_gives_work_the_shutdown_timeout(autojump_clock, seconds, status):
    events = []
    async with yukta.open_engine(":memory:") as engine:
        run = await start(engine, slow_flow(seconds, events, source=None), "x")
        session = await engine.session("test")
    assert (await run.wait(), events) == (status, ["x"])
    with pytest.raises(yukta.Unavailable):
        await session.start("flow")


async def test_an_error_in_the_block_cancels_runs_and_comes_out_as_it_is(autojump_clock):
    events = []
    with pytest.raises(KeyError):
        async with yukta.open_engine(":memory:") as engine:
            await start(engine, slow_flow(100, events))
            await trio.sleep(1)
            raise KeyError
    assert (events, trio.current_time()) == ([0], pytest.approx(1.5))


async def test_cancelling_the_block_ends_its_runs(autojump_clock):
    with trio.move_on_after(1):
        async with yukta.open_engine(":memory:") as engine:
            run = await start(engine, slow_flow(100, []))
            await run.wait()
    assert await run.wait() == "CANCELLED"


async def test_drain_flushes_a_batch_of_a_run_that_only_waits(engine, autojump_clock):
    flow = chain(node("gather", "AGGREGATE", size=100))
    flow["nodes"][0] = node("in", "SCHEDULE_TRIGGER", intervalMs=1000)
    run = await start(engine, flow)
    await trio.sleep(3.5)
    await run.stop()
    assert await run.wait() == "STOPPED"
    assert [batch["count"] for batch in await run.results(partial=True)] == [3]


@pytest.mark.parametrize("after", [ticks, Delay(delay_ms=3_600_000)])
async def test_drain_starts_no_source_and_sits_out_no_long_wait(engine, autojump_clock, after):
    async def log_in(_):
        await trio.sleep(2)

    flow = yukta.Workflow("flow")
    flow.input.then(log_in).then(after).output()
    run = await start(engine, flow)
    await trio.sleep(1)
    await run.stop()
    assert (await run.wait(), await run.results(partial=True)) == ("STOPPED", [])
    assert trio.current_time() <= 2
