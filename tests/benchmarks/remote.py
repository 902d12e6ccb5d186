"""Placed functions, with the engine, NATS and the workers all on this machine.

The workers load this file too.
"""

import time
from pathlib import Path

import trio

import yukta


def numbers(count: int):
    yield from range(count)


@yukta.node(pool="default", concurrency=256)
def double(number: int) -> int:
    return number * 2


@yukta.node(pool="default")
def double_in_turn(number: int) -> int:
    return number * 2


@yukta.node(pool="default", concurrency=8)
def compute(number: int) -> int:
    """Tens of milliseconds of Python."""
    return number * 2 + sum(each % 2 for each in range(0, 2_000_000, 2))


@yukta.node(pool="default")
def doubles(count: int):
    yield from range(0, 2 * count, 2)


def flow_of(*functions):
    flow = yukta.Workflow(functions[-1].__name__)
    step = flow.input
    for function in functions:
        step = step.then(function)
    step.output()
    return flow


at_once, in_turn = flow_of(numbers, double), flow_of(numbers, double_in_turn)
computing, streaming = flow_of(numbers, compute), flow_of(doubles)


async def per_second(flow, count, workers=1, capacity=4, unit="attempts/s"):
    from tests.nats_server import Nats

    with Nats(Path.cwd()) as nats:
        for number in range(workers):
            nats.worker(f"w{number}", __file__, capacity=capacity).wait_until_ready()
        async with yukta.open_engine(":memory:", settings=nats.settings) as engine:
            session = await engine.define("bench", flow)
            await (await session.start(flow, count // 10)).results()
            await trio.sleep(0.2)
            began = time.perf_counter()
            results = await (await session.start(flow, count)).results()
            elapsed = time.perf_counter() - began
    if results != list(range(0, 2 * count, 2)):
        raise RuntimeError("wrong output")
    return count / elapsed, unit


WORKLOADS = {
    "remote attempts": lambda: per_second(at_once, 10_000, capacity=64),
    "remote attempts, capacity 4": lambda: per_second(at_once, 3000),
    "remote attempts, one at a time": lambda: per_second(in_turn, 1000),
    "remote generator": lambda: per_second(streaming, 100_000, unit="items/s"),
    "remote CPU-bound, one worker": lambda: per_second(computing, 80, capacity=2),
    "remote CPU-bound, two workers": lambda: per_second(computing, 80, workers=2, capacity=2),
}
