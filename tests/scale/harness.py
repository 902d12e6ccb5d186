"""What a scenario gets: one engine, through any Python interface, and a stopwatch."""

import asyncio
import contextlib
import inspect
import resource
import time
from concurrent.futures import ThreadPoolExecutor

import trio

import yukta

SCENARIOS = {}
AT_ONCE = 50


def scenario(size, *, through=("trio", "blocking", "asyncio"), settings=None):
    """It is run at *size*, and at a tenth of that."""

    def register(function):
        SCENARIOS[function.__name__.replace("_", "-")] = function, size, through, settings
        return function

    return register


async def got(outcome):
    """So that a scenario is written once, also for calls that block."""
    return await outcome if inspect.isawaitable(outcome) else outcome


def finished(coroutine):
    """Run a coroutine that never suspends, as none does on a blocking engine."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("it awaited something other than the engine")


class Bench:
    def __init__(self, engine, store, interface, by_cpu):
        self.engine, self.store, self.interface, self.seconds = engine, store, interface, {}
        self._memory_before = self.peak_memory()
        self._clock = self.cpu_seconds if by_cpu else time.perf_counter

    def cpu_seconds(self):
        return time.process_time()

    def peak_memory(self):
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

    @contextlib.contextmanager
    def timing(self, name, times=1):
        began = self._clock()
        yield
        self.seconds[name] = (self._clock() - began) / times

    async def define(self, flow):
        if isinstance(flow, yukta.Workflow):
            return await got(self.engine.define("test", flow))
        return await got(self.engine.load({"sessionId": "test", "workflows": {"flow": flow}}))

    async def for_each(self, items, call):
        """Some at a time, as the requests of a busy program would come."""
        items = iter(items)

        async def work():
            for item in items:
                await got(call(item))

        if self.interface == "blocking":
            with ThreadPoolExecutor(AT_ONCE) as threads:
                list(threads.map(lambda _: finished(work()), range(AT_ONCE)))
        elif self.interface == "asyncio":
            await asyncio.gather(*(work() for _ in range(AT_ONCE)))
        else:
            async with trio.open_nursery() as nursery:
                for _ in range(AT_ONCE):
                    nursery.start_soon(work)

    async def read_all(self, reader):
        return list(reader) if self.interface == "blocking" else [item async for item in reader]

    def figures(self):
        return {"seconds": self.seconds, "bytes": self.peak_memory() - self._memory_before}


def measure(name, size, store, interface, by_cpu):
    function, *_, settings = SCENARIOS[name]

    async def on(engine):
        # Imports and first calls are the same for every size, and would hide how the rest grows.
        flow = yukta.Workflow("warm-up")
        flow.input.then(str).output()
        await got((await got(engine.define("warm-up", flow))).run(flow))
        bench = Bench(engine, store, interface, by_cpu)
        await function(bench, size)
        return bench.figures()

    async def opened_by(open_engine):
        async with open_engine(store, settings=settings) as engine:
            return await on(engine)

    if interface == "blocking":
        with yukta.blocking.open_engine(store, settings=settings) as engine:
            return finished(on(engine))
    if interface == "asyncio":
        return asyncio.run(opened_by(yukta.aio.open_engine))
    return trio.run(opened_by, yukta.open_engine)
