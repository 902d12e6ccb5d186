"""Engines on one store. The PostgreSQL server is the one that `__main__` has started."""

import functools
import os
import signal
import statistics
import time
import uuid
from pathlib import Path

import trio

import yukta
from tests.cluster import under_load
from tests.journal import crashing

SERVER, LEASE = "YUKTA_BENCH_POSTGRES", 3


def new_store():
    return f"{os.environ[SERVER]}?schema=bench_{uuid.uuid4().hex}"


async def takeover(stroke):
    """From the stroke until the standby has started a run, less the lease."""
    folder, store = Path.cwd(), new_store()
    settings = {"yukta.ha.mode": "postgres", "yukta.ha.lease": f"{LEASE}s"}

    async def until(name, process):
        while not any(line[0] == str(process.pid) for line in under_load.notes(folder, name)):
            await trio.sleep(0.02)

    processes = []
    try:
        for _ in range(2):
            processes.append(crashing.spawn(under_load.work, folder, store, settings, 8))
            await until("ready", processes[-1])
        await trio.sleep(LEASE / 3)
        os.kill(processes[0].pid, stroke)
        began = time.perf_counter()
        await until("accepted", processes[1])
        return time.perf_counter() - began - LEASE, "s"
    finally:
        for process in processes:
            process.kill()


async def command_from_afar(store):
    flow, times = yukta.Workflow("flow"), []
    flow.input.approval("ok").output()
    async with yukta.open_engine(store) as owner, yukta.open_engine(store) as other:
        run = await other.execution((await (await owner.define("bench", flow)).start(flow)).id)
        for command in [run.pause, run.resume] * 50:
            began = time.perf_counter()
            await command()
            times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times), "ms"


WORKLOADS = {
    "takeover past lease, kill, PostgreSQL": functools.partial(takeover, signal.SIGKILL),
    "takeover past lease, stop, PostgreSQL": functools.partial(takeover, signal.SIGSTOP),
    "command from afar, SQLite": lambda: command_from_afar("bench.db"),
    "command from afar, PostgreSQL": lambda: command_from_afar(new_store()),
}
