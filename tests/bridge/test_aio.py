"""The engine from asyncio programs, and nodes that run on asyncio."""

import asyncio
import contextvars
import functools
import inspect
import threading

import pytest
import trio

import yukta
from tests.bridge.test_blocking import asking, flow_of
from yukta import aio


def on_asyncio(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        asyncio.run(asyncio.wait_for(test(*arguments, **fixtures), 20))

    del run.__wrapped__  # or pytest-trio would take the test for its own
    run.__signature__ = inspect.signature(test)
    return run


@on_asyncio
async def test_every_kind_of_async_function_runs_on_the_applications_loop():
    loop, user, undone = asyncio.get_running_loop(), contextvars.ContextVar("user"), []

    async def here(value):
        await asyncio.sleep(0)
        return [*value, asyncio.get_running_loop() is loop and user.get()]

    async def generate(value):
        async with asyncio.timeout(5):
            yield await here(value)

    async def undo(work):
        undone.extend(await here(work["output"]))

    @yukta.node(undo=undo)
    async def remember(value, ctx: yukta.Context):
        data = await ctx.session_data()
        data.put("n", "count", (await data.get("n", "count") or 0) + 1)
        return await here(value)

    user.set("me")
    async with aio.open_engine(":memory:") as engine:
        flow = flow_of(here, generate, lambda value: here(value), remember, abs)
        run = await (await engine.define("shop", flow)).start("flow", [])
        assert await run.wait() == "FAILURE"
    assert undone == ["me"] * 5


@on_asyncio
async def test_a_node_may_ask_for_trio_and_is_told_to():
    async def nap(value):
        await trio.sleep(0)
        return value

    async with aio.open_engine(":memory:") as engine:
        assert await (await engine.define("a", flow_of(yukta.node(runtime="trio")(nap)))).run(
            "flow", 1
        )
        with pytest.raises(yukta.ExecutionFailed, match='runtime="trio"'):
            await (await engine.define("b", flow_of(nap))).run("flow", 1)


@pytest.mark.parametrize("call", [lambda: asyncio.sleep(0.001), lambda: asyncio.sleep(0)])
def test_an_asyncio_call_in_a_trio_node_names_the_fix(call):
    async def nap(value):
        await call()
        return value

    with pytest.raises(yukta.ExecutionFailed, match='runtime="asyncio"'):
        flow_of(nap).run(1)
    assert flow_of(yukta.node(runtime="asyncio")(nap)).run(1) == 1


@on_asyncio
async def test_a_timeout_cancels_the_task_before_the_retry():
    story = []

    @yukta.node(attempts=2, timeout=0.5, backoff=0)
    async def slow(_, ctx):
        story.append("began")
        try:
            await asyncio.sleep(0 if ctx.attempt == 2 else 60)
        finally:
            await asyncio.sleep(0 if ctx.attempt == 2 else 0.02)
            story.append("ended")
        return ctx.attempt

    async with aio.open_engine(":memory:") as engine:
        assert await (await engine.define("shop", flow_of(slow))).run("flow") == 2
    assert story == ["began", "ended"] * 2


@on_asyncio
async def test_a_generator_is_held_back_and_goes_on_from_its_state():
    made, gate = [], asyncio.Event()

    @yukta.node(attempts=2, backoff=0)
    async def numbers(limit, ctx):
        for number in range(ctx.state.get("next", 0), limit):
            if number == 3000 and ctx.attempt == 1:
                raise OSError
            made.append(number)
            ctx.state["next"] = number + 1
            yield number

    @yukta.node(concurrency=50)
    async def wait(number):
        await gate.wait()
        return number

    async with aio.open_engine(":memory:") as engine:
        run = await (await engine.define("shop", flow_of(numbers, wait))).start("flow", 4000)
        await asyncio.sleep(0.3)
        assert len(made) < 2500
        gate.set()
        assert [number async for number in run.stream()] == made == list(range(4000))


@on_asyncio
async def test_cancelled_reads_lose_no_item():
    async def numbers(limit):
        for number in range(limit):
            await asyncio.sleep(0.0005)
            yield number

    async with aio.open_engine(":memory:") as engine:
        stream = (await (await engine.define("shop", flow_of(numbers))).start("flow", 200)).stream()
        seen, cancelled = [], 0
        while len(seen) < 200:
            try:
                async with asyncio.timeout(cancelled % 10 / 10_000):
                    seen.append(await anext(stream))
            except TimeoutError:
                cancelled += 1
    assert seen == list(range(200)) and cancelled


@on_asyncio
async def test_cancelling_a_wait_leaves_the_run_and_closing_leaves_no_thread(database):
    before = set(threading.enumerate())
    engine = await aio.open_engine(database)
    run = await (await engine.define("shop", asking())).start("flow", 1)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(run.result(), 0.02)
    [approval] = await engine.approvals()
    await approval.answer("approve")
    assert (await run.result(), await run.logs()) == (1, [])
    await engine.close()
    assert set(threading.enumerate()) <= before


@on_asyncio
async def test_a_node_may_call_the_engine_and_may_await_what_was_cancelled():
    async def inner(_):
        lost = asyncio.get_running_loop().create_future()
        lost.cancel()
        await lost

    async def outer(_):
        return await (await (await engine.define("b", flow_of(inner))).start("flow")).wait()

    async with aio.open_engine(":memory:") as engine:
        assert await (await engine.define("a", flow_of(outer))).run("flow") == "FAILURE"


@pytest.mark.parametrize("closes", [True, False])
def test_the_end_of_the_program_fails_no_stored_run(database, closes):
    attempts, engines = [], []

    async def work(value):
        attempts.append(value)
        await asyncio.sleep(60 if len(attempts) == 1 else 0)
        return value

    async def begin(engine):
        await (await engine.define("shop", flow_of(work))).start("flow", 1, key="k")
        await asyncio.sleep(60)

    async def hold():
        if closes:
            async with aio.open_engine(database) as engine:
                await begin(engine)
        engines.append(await aio.open_engine(database, settings=NO_PATIENCE))
        await begin(engines[0])

    async def first_program():
        task = asyncio.create_task(hold())
        while not (attempts or task.done()):
            await asyncio.sleep(0.01)

    async def second_program():
        for engine in engines:
            await engine.close()
        async with aio.open_engine(database) as engine:
            return await (await engine.define("shop", flow_of(work))).run("flow", 1, key="k")

    asyncio.run(first_program())
    assert (asyncio.run(second_program()), attempts) == (1, [1, 1])


NO_PATIENCE = {"yukta.execution.shutdown-timeout": 0}


def test_a_plain_with_names_the_fix():
    with pytest.raises(TypeError, match="async with"), aio.open_engine(":memory:"):
        pass
