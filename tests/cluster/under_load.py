"""A program that keeps an engine busy, for the tests to kill, freeze and cut off."""

import contextlib
import os

import trio

import yukta
from yukta_plugins.key_value import KvStore

STEPS = 4


def note(folder, name, *words):
    with (folder / name).open("a") as file:
        file.write(" ".join(map(str, words)) + "\n")


def notes(folder, name):
    path = folder / name
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def workflow(folder):
    async def add(number, ctx):
        note(folder, "effects", ctx.execution_id, ctx.node_id, os.getpid(), ctx.idempotency_key)
        await trio.sleep(0.01)
        return number + 1

    flow = yukta.Workflow("flow")
    last = flow.input
    for step in range(STEPS):
        last = last.then(add, id=f"add{step}")
    last.output("sum")
    last.then(KvStore(op="incr", key="runs")).output("count")
    return flow


async def work(folder, store, settings, at_once):
    """Until the file `stop` appears. It waits for each run that it started, wherever that goes."""

    async def keep_starting():
        while not (folder / "stop").exists():
            number = os.getpid() * 1000 + int(trio.current_time() * 1000) % 1000
            try:
                run = await shop.start("flow", number)
            except yukta.Unavailable as error:
                note(folder, "refusals", os.getpid(), error.reason)
                await trio.sleep(0.05)
            else:
                note(folder, "accepted", os.getpid(), run.id, number)
                note(folder, "seen", run.id, await run.wait())

    async with yukta.open_engine(store, settings=settings) as engine:
        shop = await engine.define("shop", workflow(folder))
        note(folder, "ready", os.getpid(), engine.role)
        async with trio.open_nursery() as nursery:
            for _ in range(at_once):
                nursery.start_soon(keep_starting)
        while True:
            with contextlib.suppress(yukta.Unavailable):
                if not await engine.executions(status="RUNNING"):
                    break
            await trio.sleep(0.05)
