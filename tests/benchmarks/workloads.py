"""Yukta's side of the benchmarks: `python -m tests.benchmarks.workloads NAME` prints one figure.

Each workload goes through the public API, is warmed up, and has every output checked.
"""

import contextlib
import gc
import json
import os
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

import trio

import yukta
from tests import helpers
from tests.benchmarks import bridging, calling, command_line, page, remote, serving, sharing

Payload = dict[str, int]
STEPS, WIDTH, MESSAGES, SECONDS = 10, 100, 100_000, 3.0
FINISHED, PARKED = 100_000, 10_000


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


def chain_of(function, length=STEPS):
    flow = yukta.Workflow("flow")
    last = flow.input
    for number in range(length):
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


async def chain(function, store=":memory:", lanes=1):
    async with yukta.open_engine(store) as engine:
        return await runs_per_second(await engine.define("bench", chain_of(function)), STEPS, lanes)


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


async def stream(pure_source=True, stage=pure_step, store=":memory:"):
    messages = [{"id": id, "n": 0} for id in range(MESSAGES)]

    @yukta.node(pure=pure_source)
    def source(size: int):
        yield from messages[:size]

    flow = yukta.Workflow("flow")
    kept = flow.input.then(source).then(stage, id="a").then(stage, id="b").then(keep)
    kept.then(stage, id="d").then(stage, id="e").output()
    async with yukta.open_engine(store) as engine:
        session = await engine.define("bench", flow)
        await (await session.start("flow", 10)).results()
        began = time.perf_counter()
        results = await (await session.start("flow", MESSAGES)).results()
        elapsed = time.perf_counter() - began
    check(results, [{**message, "n": 4} for message in messages if message["id"] % 10])
    return MESSAGES / elapsed, "messages/s"


async def pausing():
    """How long a pause takes to be acknowledged, from the moment it is due, under a full stream."""

    @yukta.node(pure=True)
    def endless(_):
        for id in count():
            yield {"id": id, "n": 0}

    flow = yukta.Workflow("flow")
    last = flow.input.then(endless).then(pure_step, id="a").then(pure_step, id="b").then(keep)
    last.then(yukta.node(pure=True)(lambda _: yukta.SKIP)).output()
    async with yukta.open_engine(":memory:") as engine:
        run, delays = await (await engine.define("bench", flow)).start("flow"), []
        for number in range(400):
            due = trio.current_time() + 0.005 + number % 7 / 1000
            await trio.sleep_until(due)
            await run.pause()
            delays.append(trio.current_time() - due)
            await run.resume()
        check((await run.progress()).nodes["a"].received > MESSAGES, True)
        await run.stop("CANCEL")
    return 1000 * sorted(delays)[len(delays) * 99 // 100], "ms"


def parking():
    flow = yukta.Workflow("parking")
    flow.input.then(async_step).approval("go").then(async_step, id="last").output()
    return flow


async def start_many(session, workflow, total):
    ids = iter(range(total))

    async def start():
        for id in ids:
            await session.start(workflow, {"id": id, "n": 0})

    async with trio.open_nursery() as nursery:
        for _ in range(50):
            nursery.start_soon(start)


async def finish_parked(session, total):
    approvals = await session.approvals()
    check(len(approvals), total)
    async with trio.open_nursery() as nursery:
        for approval in approvals:
            nursery.start_soon(approval.answer, "approve")
    return approvals


def resident():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


async def waiting(measure_cpu=False):
    async with yukta.open_engine("bench.db") as engine:
        session = await engine.define("bench", parking())
        await start_many(session, "parking", 500)
        await trio.sleep(0.5)
        await finish_parked(session, 500)
        await trio.sleep(0.5)
        before = resident()
        await start_many(session, "parking", PARKED)
        await trio.sleep(1)
        grown, cpu_before = resident() - before, time.process_time()
        await trio.sleep(SECONDS)
        cpu = time.process_time() - cpu_before
        for approval in (await finish_parked(session, PARKED))[::100]:
            result = await (await engine.execution(approval.execution_id)).result()
            check(result, {**approval.payload, "n": 2})
    return (1000 * cpu / SECONDS, "CPU ms/s") if measure_cpu else (grown / PARKED / 1024, "KiB/run")


async def reopening():
    flows = chain_of(pure_step), parking()
    async with yukta.open_engine("bench.db") as engine:
        session = await engine.define("bench", *flows)
        await start_many(session, "flow", FINISHED)
        await start_many(session, "parking", PARKED)
        await trio.sleep(1)
    began = time.perf_counter()
    async with yukta.open_engine("bench.db") as engine:
        session = await engine.define("bench", *flows)
        elapsed = time.perf_counter() - began
        await finish_parked(session, PARKED)
    return elapsed, "s"


WORKLOADS = {
    "chain10-memory": lambda: chain(pure_step),
    "chain10-memory, async def": lambda: chain(async_step),
    "chain10-memory, plain def": lambda: chain(step),
    "chain10-memory, MAPPER": mapper_chain,
    "fanout100": fanout,
    "stream": stream,
    "stream, threaded source": lambda: stream(pure_source=False),
    "stream, async def": lambda: stream(stage=async_step),
    "chain10-durable": lambda: chain(async_step, "bench.db"),
    "chain10-durable50": lambda: chain(async_step, "bench.db", lanes=50),
    "chain10-durable, PostgreSQL": lambda: chain(async_step, sharing.new_store()),
    "chain10-durable50, PostgreSQL": lambda: chain(async_step, sharing.new_store(), lanes=50),
    "stream, durable": lambda: stream(store="bench.db"),
    "pause, p99": pausing,
    "waiting": waiting,
    "waiting, CPU of 10,000 runs": lambda: waiting(measure_cpu=True),
    "open 100,000 + 10,000 parked": reopening,
    **bridging.WORKLOADS,
    **calling.WORKLOADS,
    **command_line.WORKLOADS,
    **page.WORKLOADS,
    **remote.WORKLOADS,
    **serving.WORKLOADS,
    **sharing.WORKLOADS,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # as the peers do
        value, unit = trio.run(WORKLOADS[sys.argv[1]])
    print(json.dumps({"value": value, "unit": unit}))
