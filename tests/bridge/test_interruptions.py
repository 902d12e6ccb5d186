"""A node's asyncio task that is cancelled from outside, as when its program shuts down."""

import asyncio
import contextlib
import signal
import sys

import pytest

import yukta
from tests.bridge.test_blocking import flow_of
from yukta import aio


def cancel_all():
    for task in asyncio.all_tasks():
        task.cancel()


async def by_cancelling_all():
    asyncio.get_running_loop().call_soon(cancel_all)
    await asyncio.sleep(600)


async def by_an_error_on_the_way_out():
    try:
        await by_cancelling_all()
    finally:
        raise ConnectionError("the pool has closed")


async def by_exiting_on_a_signal():
    signal.raise_signal(signal.SIGTERM)


def shut_down_in(flow, store):
    async def service():
        engine = await aio.open_engine(store, settings={"yukta.execution.shutdown-timeout": 600})
        try:
            await (await engine.define("shop", flow)).start(flow, 1, key="k")
            await asyncio.Event().wait()
        finally:
            await engine.close()

    usual = signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with contextlib.suppress(asyncio.CancelledError, SystemExit):
        asyncio.run(service())
    signal.signal(signal.SIGTERM, usual)


def reopen(flow, store):
    with yukta.testing.open_harness(store, runtime="asyncio") as harness:
        return harness.finish(harness.define(flow, session="shop").find(flow, "k"))


@pytest.mark.parametrize(
    "shut_down", [by_cancelling_all, by_an_error_on_the_way_out, by_exiting_on_a_signal]
)
def test_a_shutdown_fails_no_run_and_undoes_nothing(database, shut_down):
    attempts, undone = [], []

    async def ship(order, ctx):
        attempts.append(ctx.attempt)
        if len(attempts) == 1:
            await shut_down()
        return order

    flow = flow_of(yukta.node(undo=undone.append)(abs), ship)
    shut_down_in(flow, database)
    assert (reopen(flow, database), attempts, undone) == ("SUCCESS", [1, 1], [])


def test_a_shutdown_gives_up_no_undo(database):
    attempts = []

    async def refund(_, ctx):
        attempts.append(ctx.attempt)
        if len(attempts) == 1:
            await by_cancelling_all()

    flow = flow_of(yukta.node(undo=refund)(abs), len)
    shut_down_in(flow, database)
    assert (reopen(flow, database), attempts) == ("FAILURE", [1, 1])


def test_in_memory_a_shutdown_does_not_wait_for_a_repeat():
    calls = []

    async def ship(order):
        calls.append(order)
        await by_cancelling_all()

    shut_down_in(flow_of(ship), ":memory:")
    assert calls == [1]


@pytest.mark.parametrize("yukta_runtime", ["asyncio"])
class TestAnEngineThatLivesOn:
    def test_it_does_the_attempt_again_and_repeats_no_item(self, yukta_harness):
        attempts = []

        async def numbers(_, ctx):
            attempts.append(ctx.attempt)
            yield 1
            if len(attempts) == 1:
                asyncio.current_task().cancel()
                await asyncio.sleep(0)
            yield 2

        run = yukta_harness.start(flow_of(numbers))
        yukta_harness.finish(run)
        assert (run.results(), attempts) == ([1, 2], [1, 1])

    def test_a_node_that_is_always_cancelled_fails_in_the_end(self, yukta_harness):
        calls = []

        async def doomed(order):
            calls.append(order)
            asyncio.current_task().cancel()
            await asyncio.sleep(0)

        with pytest.raises(yukta.ExecutionFailed, match="someone else cancelled"):
            yukta_harness.run(flow_of(doomed))
        assert len(calls) == 4

    def test_a_failed_task_group_and_a_base_exception_are_failures(self, yukta_harness):
        class Halt(BaseException):
            pass

        async def halt(order):
            calls.append(order)
            raise Halt("now")

        async def group(order):
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(halt(order))

        for function in (halt, group):
            calls = []
            with pytest.raises(yukta.ExecutionFailed, match="Halt: now"):
                yukta_harness.run(flow_of(function), 1)
            assert calls == [1]
