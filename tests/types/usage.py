"""Read by mypy, and never run. Each `ignore` marks an error that mypy must find."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any, assert_type

import yukta
from yukta import Step, aio, blocking
from yukta.testing import Harness
from yukta_plugins.waiting import Delay


@dataclass
class Order:
    quantity: int


@yukta.node(attempts=3)
async def price(order: Order) -> int:
    return order.quantity


def ship(total: int, ctx: yukta.Context) -> str:
    return ctx.node_id


def orders() -> Iterator[Order]:
    yield Order(1)


def words(text: str) -> Iterator[str | yukta.Skip]:
    yield text


async def letters(text: str, *, ctx: yukta.Context) -> AsyncIterator[str]:
    yield text


def positive(number: int) -> int | yukta.Skip | yukta.Route:
    return number


def total(numbers: list[int]) -> int:
    return sum(numbers)


def building() -> None:
    flow = yukta.Workflow[Order]("checkout")
    priced = flow.input.then(price)
    assert_type(priced, Step[int])
    assert_type(priced.then(positive).approval("go").then(ship), Step[str])
    assert_type(priced.then(ship).then(words).then(letters), Step[str])
    assert_type(priced.batch(2).then(total), Step[int])
    assert_type(yukta.merge(priced, priced).collect(), Step[list[int]])
    assert_type(priced.errors, Step[yukta.Failure])
    assert_type(priced.then(Delay(delay_ms=1)), Step[Any])
    assert_type(yukta.Workflow("untyped").input.then(price), Step[int])
    priced.then(lambda number: [number]).then(total)
    flow.input.then(orders).then(price)
    flow.input.then(ship)  # type: ignore[arg-type]
    priced.then(price)  # type: ignore[arg-type]
    priced.then(words)  # type: ignore[arg-type]
    priced.then(ship).then(positive)  # type: ignore[arg-type]
    priced.then(total)  # type: ignore[arg-type]
    flow.run("no order")  # type: ignore[call-overload]


def in_a_script(flow: yukta.Workflow[Order], harness: Harness) -> None:
    with blocking.open_engine(":memory:") as engine:
        run = engine.define("shop", flow).start(flow, key="k")
        assert_type(run, blocking.Execution)
        assert_type(run.result(type=Order), Order)
        assert_type(next(run.stream(type=int)), int)
        assert_type(run.logs().so_far(), list[yukta.LogLine])
        assert_type(engine.session("shop").approvals(run)[0].id, str)
        assert_type(harness.finish(harness.start(flow)), yukta.Status)
        shop = engine.session("shop")
        assert_type(shop.run(flow, Order(1), type=int), int)
        assert_type(harness.run(flow, Order(1), type=int), int)
        assert_type(flow.run(Order(1), type=int), int)
        assert_type(run.next_approval().name, str)
        shop.start("checkout", "anything")
        shop.start(flow, "no order")  # type: ignore[misc]
        shop.run(flow, "no order")  # type: ignore[misc]
        harness.start(flow, "no order")  # type: ignore[misc]
        run.pause(bye="me")  # type: ignore[call-arg]


async def under_asyncio(flow: yukta.Workflow) -> None:
    async with aio.open_engine(":memory:") as engine:
        run = await (await engine.define("shop", flow)).start("checkout")
        assert_type(await run.results(type=Order), list[Order])
        assert_type(await run.logs(), list[yukta.LogLine])
        async with engine.events(execution=run) as feed:
            assert_type(await anext(feed), yukta.events.Event)
        run.node("ship").pause()  # type: ignore[unused-coroutine]
    assert_type(await aio.open_engine(":memory:"), aio.Engine)
