"""What a scenario gets in place of an engine: a door of `yukta serve`, in a second process."""

import re
import resource
import tempfile
import time
from pathlib import Path

import trio

import yukta
from tests.helpers import chain
from tests.http.servers import ServeProcess, described
from tests.scale import served
from tests.scale.doors import DOORS, Python
from tests.scale.harness import SCENARIOS, Bench

INTERFACES = "python", *DOORS


class ServerBench(Bench):
    """Its memory is the server's, and its CPU time that of the server and of `yukta` commands."""

    def __init__(self, pid, *arguments):
        self._pid = pid
        super().__init__(None, *arguments)

    def cpu_seconds(self):
        commands = resource.getrusage(resource.RUSAGE_CHILDREN)
        clock_of_server = ~self._pid << 3 | 2  # what clock_getcpuclockid gives on Linux
        return time.clock_gettime(clock_of_server) + commands.ru_utime + commands.ru_stime

    def peak_memory(self):
        status = Path("/proc", str(self._pid), "status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


def measure(name, size, store, interface, by_cpu):
    function, *_, settings = SCENARIOS[name]

    async def through(door, make_bench):
        await door.save(described(chain(), id="warm-up"))
        await door.run("warm-up", "flow", {})
        bench = make_bench()
        bench.door = door
        await function(bench, size)
        return bench.figures()

    async def in_python():
        async with yukta.open_engine(store, settings=settings) as engine:
            engine.catalogue()  # which imports every node type, as a server has
            flows = served.streaming, served.bulky, served.logging, served.asking
            await engine.define("served", *flows)
            return await through(Python(engine), lambda: Bench(engine, store, interface, by_cpu))

    if interface == "python":
        return trio.run(in_python)
    arguments = ["--store", store, "--workflows", served.__file__]
    arguments += (f"--{key}={value}" for key, value in (settings or {}).items())
    with tempfile.TemporaryDirectory() as folder, ServeProcess(Path(folder), *arguments) as on:
        door, pid = DOORS[interface](int(on.url.rpartition(":")[2])), on.process.pid
        return trio.run(through, door, lambda: ServerBench(pid, store, interface, by_cpu))
