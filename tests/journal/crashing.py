"""Programs that the tests kill, and what starts them."""

import gc
import math
import multiprocessing
import os
import signal
from importlib.metadata import entry_points

import trio

import yukta
from yukta_plugins.waiting import SubWorkflow

# Real processes, but with the imports already done.
processes = multiprocessing.get_context("forkserver")
plugins = [each.module for each in entry_points(group="yukta")]
stores = [f"yukta_plugins.sql_store.{name}" for name in ("store", "sqlite_file", "postgres_server")]
nodes = [f"yukta_plugins.{name}.nodes" for name in ("functions", "gathering", "terminals")]
libraries = ["pytest", "sqlalchemy.dialects.sqlite", "sqlalchemy.dialects.postgresql"]
processes.set_forkserver_preload([*libraries, __name__, "yukta.opening", *stores, *plugins, *nodes])


def run_program(program, *arguments):
    gc.freeze()  # a pass over what it inherited would copy each page of that
    trio.run(program, *arguments)


def spawn(program, *arguments):
    process = processes.Process(target=run_program, args=(program, *arguments))
    process.start()
    return process


def opened(folder):
    # On PostgreSQL, each life waits for the lease of the one before.
    return yukta.open_engine((folder / "store").read_text(), settings={"yukta.ha.lease": "500ms"})


def effect(folder, ctx, value):
    with (folder / "effects").open("a") as file:
        file.write(f"{os.getpid()} {ctx.node_id} {value} {ctx.idempotency_key}\n")


async def orders(folder, items, allowed):
    """A stream with effects, an aggregate, an approval and a sub-workflow. Resumes if it can.

    It goes no further than *allowed* items, so that it cannot outrun a test that is held up.
    """

    async def source(count, ctx):
        for number in range(ctx.state.get("next", 0), count):
            await trio.sleep(0.002 if number < allowed else math.inf)
            ctx.state["next"] = number + 1
            yield number

    @yukta.node(concurrency=3)
    async def charge(number, ctx):
        effect(folder, ctx, number)
        await trio.sleep(number % 3 / 1000)
        return number * 10

    def pack(payload, ctx):
        effect(folder, ctx, payload["input"][0])
        return sum(payload["input"])

    flow, child = yukta.Workflow("orders"), yukta.Workflow("packing")
    child.input.then(pack).output()
    approved = flow.input.then(source).then(charge).batch(4).approval("ok")
    packed = approved.then(SubWorkflow(workflow_id="packing"))
    packed.then(yukta.node(pure=True)(lambda child: child["results"][0])).output()
    async with opened(folder) as engine, trio.open_nursery() as nursery:
        shop = await engine.define("shop", flow, child)
        run = await shop.start("orders", items, key="the-one")

        async def approve():
            while True:
                for approval in await shop.approvals():
                    await approval.answer("approve")
                await trio.sleep(0.005)

        nursery.start_soon(approve)
        (folder / "results").write_text(repr((run.id, await run.results())))
        nursery.cancel_scope.cancel()


async def poison(folder):
    """One run kills the process each time; the other merely happens to be in flight."""

    async def handle(deadly, ctx):
        effect(folder, ctx, deadly)
        await trio.sleep(0.02 if deadly else 0.2)
        if deadly:
            os.kill(os.getpid(), signal.SIGKILL)

    flow = yukta.Workflow("flow")
    flow.input.then(handle).output()
    async with opened(folder) as engine:
        session = await engine.define("test", flow)
        runs = [await session.start("flow", deadly, key=str(deadly)) for deadly in (False, True)]
        (folder / "results").write_text(" ".join([await run.wait() for run in runs]))


async def deadly_undo(folder):
    work = yukta.node(undo=lambda _: os.kill(os.getpid(), signal.SIGKILL))(str)
    flow = yukta.Workflow("flow")
    flow.input.then(work).then(int).output()
    async with opened(folder) as engine:
        run = await (await engine.define("test", flow)).start("flow", key="one")
        await run.wait()
        (folder / "results").write_text(repr((await run.progress()).nodes["str"].metadata))


async def terminated(folder):
    """Its first attempt fails, and its second meets SIGTERM once."""

    @yukta.node(attempts=2, backoff=0)
    async def work(_, ctx):
        effect(folder, ctx, ctx.attempt)
        if ctx.attempt == 1:
            raise ConnectionError
        if not (marker := folder / "terminated").exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGTERM)
        return "done"

    flow = yukta.Workflow("flow")
    flow.input.then(work).output()
    async with opened(folder) as engine:
        result = await (await engine.define("test", flow)).run("flow", key="one")
        (folder / "results").write_text(result)


async def full_disk(folder):
    """The file size limit stands in for a disk that fills up, and later has room again."""
    import resource

    calls = []

    async def work(number):
        calls.append(number)
        await trio.sleep(0.001)
        return "x" * 2000

    flow = yukta.Workflow("flow")
    flow.input.then(yukta.node(pure=True)(lambda n: (yield from range(n)))).then(work).output()
    async with yukta.open_engine(folder / "yukta.db") as engine:
        session = await engine.define("test", flow)
        run = await session.start("flow", 100)
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        full = (folder / "yukta.db-wal").stat().st_size + 50_000
        resource.setrlimit(resource.RLIMIT_FSIZE, (full, unlimited[1]))
        while not engine.outage:
            await trio.sleep(0.01)
        stalled_at = None
        while stalled_at != len(calls):
            stalled_at = len(calls)
            await trio.sleep(0.3)
        try:
            await session.start("flow", 1, key="refused")
            refusal = None
        except yukta.Unavailable as error:
            refusal = str(error)
        status = (await run.progress()).status
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        results = await run.results()
        facts = stalled_at, refusal, str(status), len(results), calls, len(await session.history())
        (folder / "results").write_text(repr(facts))
