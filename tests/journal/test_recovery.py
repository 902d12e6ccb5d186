import contextlib
import sqlite3

import pytest
import trio

import yukta
from tests.helpers import chain, node, open_approvals, session, start, statuses
from tests.journal.cuts import QUICK, Cuts, copy_of
from yukta_plugins.waiting import SubWorkflow

pure = yukta.node(pure=True)


def opened(database, **settings):
    return yukta.open_engine(database, settings=QUICK | settings)


@pure
def each(items):
    yield from items


def line(*steps, id="flow"):
    """A chain of functions, nodes, and approvals given by name."""
    flow = yukta.Workflow(id)
    last = flow.input
    for step in steps:
        last = last.approval(step) if isinstance(step, str) else last.then(step)
    last.output()
    return flow


@pytest.mark.parametrize(
    "wait",
    [
        node("wait", "DELAY", delayMs=60_000),
        node("wait", "WAIT_FOR_SIGNAL", signal="ok", timeoutSeconds=60, onTimeout="CONTINUE"),
        node("wait", "DELAY", delayMs=999_000, engine={"deadlineMs": 60_000}),
    ],
)
async def test_a_60_s_wait_interrupted_at_40_s_ends_at_60_s(database, autojump_clock, wait):
    async with opened(database) as engine:
        run = await start(engine, chain(wait))
        await trio.sleep(40)
    assert trio.current_time() == 40
    with pytest.raises(yukta.Unavailable):
        await run.wait()
    await trio.sleep(5)
    async with opened(database) as engine:
        await (await engine.execution(run.id)).wait()
        assert trio.current_time() == pytest.approx(60, abs=0.001)


async def test_the_approved_payload_goes_on_through_the_graph_that_the_run_began_with(database):
    def quote(price):
        return lambda _: price

    before, after = line(), line()
    before.input.then(pure(quote(100)), id="quote").approval("ok").output("approved")
    after.input.then(pure(quote(999)), id="quote").then(str).output("edited")
    async with opened(database) as engine:
        run = await start(engine, before)
        [shown] = await open_approvals(engine)
    async with opened(database) as engine:
        shop = await engine.define("test", after)
        [approval] = await shop.approvals()
        assert (approval.id, approval.payload, approval.since) == (shown.id, 100, shown.since)
        await approval.answer("approve")
        assert await (await engine.execution(run.id)).result("approved") == 100
        assert await (await shop.start("flow")).result("edited") == "999"


async def test_a_run_is_held_until_its_code_is_back(database, caplog):
    def ship(order):
        return order

    def renamed(order):
        return f"shipped {order}"

    async with opened(database) as engine:
        run = await start(engine, line("ok", ship), 7)
        await open_approvals(engine)
    async with opened(database) as engine:
        run = await engine.execution(run.id)
        with pytest.raises(yukta.Unavailable, match="node 'ship'"):
            await (await engine.session("test")).start("flow")
        await engine.define("test", line("ok", renamed))
        progress = await run.progress()
        assert progress.status == "RUNNING"
        assert "node 'ship'" in progress.held
        assert progress.held in caplog.text
        mended = yukta.Workflow("flow")
        mended.input.approval("ok").then(renamed, id="ship").output()
        await engine.define("test", mended)
        await (await open_approvals(engine))[0].answer("approve")
        assert await run.result() == "shipped 7"


async def test_a_missing_node_type_holds_a_run_and_a_held_run_can_be_stopped(
    database, autojump_clock
):
    late = yukta.node(type="LATE", pure=True)(lambda value: value)
    async with opened(database) as engine:
        engine.register(late)
        flow = chain(node("wait", "DELAY", delayMs=1000), node("late", "LATE"))
        ids = [(await start(engine, flow, n)).id for n in range(2)]
    async with opened(database) as engine:
        stopped, kept = [await engine.execution(id) for id in ids]
        await trio.sleep(100)
        assert "Plugin not found for type: LATE" in (await kept.progress()).held
        await stopped.stop()
        engine.register(late)
        assert (await stopped.wait(), await kept.wait()) == ("STOPPED", "SUCCESS")


async def test_a_parent_waits_for_its_childs_workflow_to_be_defined(database):
    parent, child = line("go", SubWorkflow(workflow_id="child")), line(len, "ok", id="child")
    async with opened(database) as engine:
        run = await (await engine.define("test", parent, child)).start("flow")
        await (await open_approvals(engine))[0].answer("approve")
        await open_approvals(engine)
    async with opened(database) as engine:
        shop = await engine.define("test", parent)
        assert await shop.approvals() == []
        await engine.define("test", child)
        await (await shop.approvals(run.id))[0].answer("approve")
        assert (await (await engine.execution(run.id)).result())["results"] == [2]
        assert len(await shop.history()) == 2


async def test_an_early_signal_a_tick_count_and_a_batchs_timer_survive(database, autojump_clock):
    flow = chain(
        node("gather", "AGGREGATE", size=99, timeoutMs=35_000),
        node("ask", "WAIT_FOR_SIGNAL", signal="ok"),
    )
    flow["nodes"][0] = node("in", "SCHEDULE_TRIGGER", intervalMs=10_000)
    async with opened(database) as engine:
        run = await start(engine, flow)
        await run.node("ask").signal("ok", "approve")
        await trio.sleep(25)
    async with opened(database) as engine:
        batch = await anext((await engine.execution(run.id)).stream())
        assert [item["tick"] for item in batch["items"]] == [1, 2, 3, 4]
        assert trio.current_time() == pytest.approx(45, abs=0.001)


async def test_attempts_backoffs_state_and_the_run_deadline_survive(database, autojump_clock):
    calls = []

    @yukta.node(attempts=3)
    async def flaky(number, ctx):
        calls.append((number, ctx.attempt, round(trio.current_time())))
        ctx.state["sum"] = ctx.state.get("sum", 0) + number
        if number == 2 and ctx.attempt == 1:
            raise yukta.RetryAfter("busy", 30)
        await trio.sleep(100 * (number == 3))
        return ctx.state["sum"]

    flow = yukta.Workflow("flow", timeout=50)
    flow.input.then(each).then(flaky).output()
    async with opened(database) as engine:
        run = await start(engine, flow, [1, 2, 3])
        await trio.sleep(10)
    async with opened(database) as engine:
        await engine.define("test", flow)
        run = await engine.execution(run.id)
        assert await run.wait() == "TIMED_OUT"
        assert await run.results(partial=True) == [1, 3]
    assert calls == [(1, 1, 0), (2, 1, 0), (2, 2, 30), (3, 1, 30)]
    assert trio.current_time() == pytest.approx(50, abs=0.01)


@pytest.mark.parametrize(("seconds", "expected"), [(10, [1, 2]), (100, [1, 1, 2])])
async def test_closing_finishes_attempts_in_time_and_leaves_the_rest(
    database, autojump_clock, seconds, expected
):
    calls = []

    async def work(number, ctx):
        calls.append(number)
        await trio.sleep(seconds)
        return ctx.attempt

    async with opened(database) as engine:
        run = await start(engine, line(each, work), [1, 2])
        await trio.sleep(1)
    assert (calls, trio.current_time()) == ([1], min(seconds, 31))
    async with opened(database) as engine:
        await engine.define("test", line(each, work))
        assert await (await engine.execution(run.id)).results() == [1, 1]
    assert calls == expected


async def test_clean_closes_never_count_as_deaths(database, autojump_clock):
    async def forever(_):
        await trio.sleep_forever()

    for _ in range(7):
        with contextlib.suppress(KeyError):
            async with opened(database) as engine:
                run = await (await engine.define("test", line(forever))).start("flow", key="k")
                await trio.sleep(1)
                progress = await run.progress()
                raise KeyError
    assert (progress.status, progress.held) == ("RUNNING", None)


async def test_an_endless_generator_is_left_at_an_item_and_goes_on(database, autojump_clock):
    async def count(_):
        for number in range(10**9):
            await trio.sleep(0 if number < len(seen) else 1)
            yield number

    seen = []
    for _ in range(2):
        async with opened(database) as engine:
            run = await (await engine.define("test", line(count))).start("flow", key="k")
            await trio.sleep(3.5)
            seen = await run.results(partial=True)
    assert seen == list(range(6))
    assert trio.current_time() < 10


async def test_without_auto_resume_a_run_is_aborted_and_can_be_recovered_once(database):
    calls = []

    async def charge(number, ctx):
        calls.append(number)
        return number

    flows = line(each, charge, SubWorkflow(workflow_id="child")), line(charge, "ok", id="child")
    async with opened(database) as engine:
        old = await (await engine.define("test", *flows)).start("flow", [1])
        await open_approvals(engine)
    async with opened(database, **{"yukta.restart.auto-resume": False}) as engine:
        shop = await engine.define("test", *flows)
        old = await engine.execution(old.id)
        assert await old.wait() == "ABORTED"
        assert [run.status for run in await shop.history()] == ["ABORTED"] * 2
        new = await old.recover()
        with pytest.raises(yukta.Conflict, match=new.id):
            await old.recover()
        await (await open_approvals(engine))[0].answer("approve")
        assert (await new.result())["results"][0]["input"] == 1
        assert (await new.progress()).restart_of == old.id
        with pytest.raises(yukta.Conflict, match="not ABORTED"):
            await new.recover()
    assert len(calls) == 2


async def test_a_stored_count_goes_up_once_wherever_the_crash_falls(database):
    split = node("split", "SPLITTER", itemsPath="payload")
    flow, cuts = chain(split, node("count", "KV_STORE", op="incr", key="n")), Cuts()
    async with yukta.open_engine(database, plugins=[cuts]) as engine:
        await (await (await engine.load(session(flow))).start("flow", [{}] * 3, key="k")).wait()
    for path, _ in cuts.made[1:]:
        async with opened(path) as engine:
            run = await (await engine.session("test")).start("flow", [{}] * 3, key="k")
            assert [result["value"] for result in await run.results()] == [1, 2, 3]


async def test_a_finished_run_stays_whole(database):
    payload = {"nul": "a\0b", "big": 10**30 + 1, "text": "é\U0001f600"}

    def fail(value, ctx):
        ctx.log("about to fail")
        return 1 / 0

    flow = line(fail)
    flow.input.output("echo")
    async with opened(database) as engine:
        run = await start(engine, flow, payload)
        await run.wait()
        before = await run.progress(), await run.logs()
    async with opened(database) as engine:
        run = await engine.execution(run.id)
        assert (await run.progress(), await run.logs()) == before
        assert await run.results("echo", partial=True) == [payload]
        assert (await statuses(run))["fail"] == "FAILURE"
        with pytest.raises(yukta.ExecutionFailed, match="return 1 / 0"):
            await run.results()


def stored_bytes(database, where="1"):
    rows = f"SELECT data FROM chunks WHERE {where} UNION ALL SELECT data FROM spool"
    with contextlib.closing(sqlite3.connect(database)) as db:
        return db.execute(f"SELECT sum(length(data)) FROM ({rows})").fetchone()[0]


async def echo(value):
    return value


async def test_what_recovery_reads_does_not_grow_with_the_messages_done(database, tmp_path):
    sizes = []
    for count in (3_000, 30_000):
        flow = yukta.Workflow("flow")
        numbers = flow.input.then(pure(lambda n: (yield from range(n))))
        numbers.then(yukta.node(concurrency=200)(echo)).output()
        flow.input.approval("ok").output("approved")
        path = copy_of(database, tmp_path / f"{count}.db")
        async with opened(path) as engine:
            stream = (await start(engine, flow, count)).stream("output")
            for _ in range(count):
                await anext(stream)
        sizes.append(stored_bytes(path, f"feed = {yukta.journal.Feed.JOURNAL:d}"))
    # At most 1,300 messages are ever in flight here, of some 100 bytes each.
    assert max(sizes) < 400_000


async def test_stored_bytes_grow_linearly_with_steps(database, tmp_path):
    sizes = []
    for steps in (10, 100):
        flow = yukta.Workflow("flow")
        last = flow.input
        for number in range(steps):
            last = last.then(echo, id=f"step-{number}")
        last.approval("ok").output()
        path = copy_of(database, tmp_path / f"{steps}.db")
        async with opened(path) as engine:
            await start(engine, flow, {"n": 1})
            await open_approvals(engine)
        sizes.append(stored_bytes(path))
    assert sizes[1] < 11 * sizes[0]


async def test_no_secret_reaches_the_file(database, monkeypatch):
    monkeypatch.setenv("YUKTA_SECRET_TOKEN", "marker-8f3a")

    @yukta.node(attempts=2, backoff=0)
    def leak(_, ctx):
        ctx.state["token"] = token = ctx.secret("token")
        ctx.log(token)
        return token if ctx.attempt == 2 else int(token)

    async with opened(database) as engine:
        await start(engine, line(leak, "ok"))
        await open_approvals(engine)
    assert b"decrypted:token" in database.read_bytes()
    assert b"marker-8f3a" not in database.read_bytes()
