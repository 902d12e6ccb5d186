"""Yukta's side of the benchmarks: `python -m tests.benchmarks.workloads NAME` prints one figure.

Each workload goes through the public API, is warmed up, and has every output checked.
"""

import json
import sys
import time
from itertools import count

import trio

import yukta
from tests import helpers

Payload = dict[str, int]
STEPS, WIDTH, MESSAGES, SECONDS = 10, 100, 100_000, 3.0


def step(payload: Payload) -> Payload:
    return {**payload, "n": payload["n"] + 1}


pure_step = yukta.node(pure=True)(step)


async def async_step(payload: Payload) -> Payload:
    return step(payload)


async def branch(payload: Payload) -> Payload:
    await trio.sleep(0)
    return step(payload)


@yukta.node(pure=True)
def total(payloads: list[Payload]) -> Payload:
    return {**payloads[0], "n": sum(payload["n"] for payload in payloads)}


@yukta.node(pure=True)
def keep(payload: Payload) -> Payload | yukta.Skip:
    return payload if payload["id"] % 10 != 0 else yukta.SKIP


def check(actual, expected):
    if actual != expected:
        raise RuntimeError(f"wrong output: {actual!r:.200}, expected {expected!r:.200}")


def chain_of(function):
    flow = yukta.Workflow("flow")
    last = flow.input
    for number in range(STEPS):
        last = last.then(function, id=f"s{number}")
    last.output()
    return flow


async def runs_per_second(session, expected, lanes=1):
    ids = count()

    async def repeat(deadline):
        while time.perf_counter() < deadline:
            id = next(ids)
            check(await session.run("flow", {"id": id, "n": 0}), {"id": id, "n": expected})

    check(await session.run("flow", {"id": -1, "n": 0}), {"id": -1, "n": expected})
    began = time.perf_counter()
    async with trio.open_nursery() as nursery:
        for _ in range(lanes):
            nursery.start_soon(repeat, began + SECONDS)
    return next(ids) / (time.perf_counter() - began), "runs/s"


async def chain(function):
    async with yukta.open_engine(":memory:") as engine:
        return await runs_per_second(await engine.define("bench", chain_of(function)), STEPS)


async def mapper_chain():
    config = {"mode": "PROJECTION", "dropOriginal": False, "mapping": {"n": "payload.n + 1"}}
    flow = helpers.chain(*(helpers.node(f"s{i}", "MAPPER", **config) for i in range(STEPS)))
    async with yukta.open_engine(":memory:") as engine:
        return await runs_per_second(await engine.load(helpers.session(flow)), STEPS)


async def fanout():
    flow = yukta.Workflow("flow")
    first = flow.input.then(pure_step)
    yukta.join(*(first.then(branch, id=f"p{i}") for i in range(WIDTH))).then(total).output()
    async with yukta.open_engine(":memory:") as engine:
        return await runs_per_second(await engine.define("bench", flow), 2 * WIDTH)


async def stream(pure_source=True, stage=pure_step):
    messages = [{"id": id, "n": 0} for id in range(MESSAGES)]

    @yukta.node(pure=pure_source)
    def source(size: int):
        yield from messages[:size]

    flow = yukta.Workflow("flow")
    kept = flow.input.then(source).then(stage, id="a").then(stage, id="b").then(keep)
    kept.then(stage, id="d").then(stage, id="e").output()
    async with yukta.open_engine(":memory:") as engine:
        session = await engine.define("bench", flow)
        await (await session.start("flow", 10)).results()
        began = time.perf_counter()
        results = await (await session.start("flow", MESSAGES)).results()
        elapsed = time.perf_counter() - began
    check(results, [{**message, "n": 4} for message in messages if message["id"] % 10])
    return MESSAGES / elapsed, "messages/s"


WORKLOADS = {
    "chain10-memory": lambda: chain(pure_step),
    "chain10-memory, async def": lambda: chain(async_step),
    "chain10-memory, plain def": lambda: chain(step),
    "chain10-memory, MAPPER": mapper_chain,
    "fanout100": fanout,
    "stream": stream,
    "stream, threaded source": lambda: stream(pure_source=False),
    "stream, async def": lambda: stream(stage=async_step),
}

if __name__ == "__main__":
    value, unit = trio.run(WORKLOADS[sys.argv[1]])
    print(json.dumps({"value": value, "unit": unit}))
