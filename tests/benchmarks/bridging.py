"""The workloads of plain and asyncio programs, each beside the same under trio."""

import asyncio
import os
import statistics
import subprocess
import sys
import time

import trio

import yukta

CALLS, MESSAGES = 5000, 200_000

FIRST_RESULT = """
import time, yukta

@yukta.node(pure=True)
def step(payload):
    return {**payload, "n": payload["n"] + 1}

flow = yukta.Workflow("flow")
last = flow.input
for number in range(10):
    last = last.then(step, id=f"s{number}")
last.output()
assert flow.run({"id": 1, "n": 0}) == {"id": 1, "n": 10}
print(time.time())
"""


async def startup():
    # As after `pip install`, which compiles the modules of the peers too.
    variables = {name: v for name, v in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-c", FIRST_RESULT]

    def once():
        began = time.time()
        return float(subprocess.check_output(command, env=variables)) - began

    once()  # which may have to compile the modules
    return 1000 * once(), "ms"


@yukta.node(pure=True)
def rows(count):
    for id in range(count):
        yield {"id": id}


async def echo(value):
    return value


def workflows():
    flows = [yukta.Workflow(id) for id in ("echo", "stream", "async")]
    flows[0].input.output()
    flows[1].input.then(rows).output()
    last = flows[2].input
    for number in range(10):
        last = last.then(echo, id=f"s{number}")
    last.output()
    return flows


def microseconds(times):
    return 1e6 * statistics.median(times)


def checked_rate(ids, began):
    elapsed = time.perf_counter() - began
    if ids != list(range(MESSAGES)):
        raise RuntimeError("wrong output")
    return MESSAGES / elapsed


def in_a_script(workload):
    with yukta.blocking.open_engine(":memory:") as engine:
        session, times = engine.define("bench", *workflows()), []
        if workload == "stream":
            began = time.perf_counter()
            return checked_rate(
                [row["id"] for row in session.start("stream", MESSAGES).stream()], began
            )
        for number in range(CALLS):
            began = time.perf_counter()
            if session.run(workload, number) != number:
                raise RuntimeError("wrong output")
            times.append(time.perf_counter() - began)
        return microseconds(times)


async def in_a_loop(open_engine, workload):
    async with open_engine(":memory:") as engine:
        session, times = await engine.define("bench", *workflows()), []
        if workload == "stream":
            began, run = time.perf_counter(), await session.start("stream", MESSAGES)
            return checked_rate([row["id"] async for row in run.stream()], began)
        for number in range(CALLS if workload == "echo" else CALLS // 10):
            began = time.perf_counter()
            if await session.run(workload, number) != number:
                raise RuntimeError("wrong output")
            times.append(time.perf_counter() - began)
        return microseconds(times)


async def measure(kind, workload):
    if kind == "trio":
        return await in_a_loop(yukta.open_engine, workload)
    if kind == "blocking":
        return await trio.to_thread.run_sync(in_a_script, workload)
    return await trio.to_thread.run_sync(asyncio.run, in_a_loop(yukta.aio.open_engine, workload))


async def added_to_a_call(kind):
    return await measure(kind, "echo") - await measure("trio", "echo"), "µs"


async def streamed(kind):
    return await measure(kind, "stream"), "results/s"


async def ten_asyncio_steps():
    return 1e6 / await measure("asyncio", "async"), "runs/s"


WORKLOADS = {
    "startup": startup,
    "bridge: added to a blocking call": lambda: added_to_a_call("blocking"),
    "bridge: added to an asyncio call": lambda: added_to_a_call("asyncio"),
    "bridge: stream under trio": lambda: streamed("trio"),
    "bridge: stream, blocking": lambda: streamed("blocking"),
    "bridge: stream, asyncio": lambda: streamed("asyncio"),
    "chain10-memory, asyncio": ten_asyncio_steps,
}
