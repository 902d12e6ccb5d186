"""`yukta serve` through its lives, and what each life uses. It reads Linux's /proc."""

import json
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import trio

from tests.http.servers import ServeProcess
from tests.soak import plain

_COMPLAINT = re.compile(
    r"^\S+ (?:WARN|WARNING|ERROR|CRITICAL) .*|^Traceback.*|^.*Warning: .*", re.M
)
_PLANNED = re.compile(r"planned")


class Sample(NamedTuple):
    mebibytes: float
    threads: int
    descriptors: int  # besides one for each connection that the soak holds open


class Life:
    def __init__(self, process, port):
        self.process, self.port, self.began = process, port, trio.current_time()
        self.samples, self.idle_connections, self.connections = [], [], set()
        self.over, self.cpu_seconds = trio.Event(), 0

    def measure(self):
        folder = Path("/proc", str(self.process.process.pid))
        status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
        ticks = (folder / "stat").read_text().rpartition(")")[2].split()[11:13]
        self.cpu_seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        descriptors = len(list((folder / "fd").iterdir())) - len(self.connections)
        return Sample(int(status["VmRSS"].split()[0]) / 1024, int(status["Threads"]), descriptors)

    def complaints(self):
        return [line for line in _COMPLAINT.findall(self.process.log) if not _PLANNED.search(line)]


class Server:
    def __init__(self, folder, store, sabotage):
        self.lives, self._folder, self._store, self._sabotage = [], folder, store, sabotage
        self._process, self._is_up = None, trio.Event()
        (folder / "plain.json").write_text(json.dumps(plain.SESSION))

    async def life(self):
        """The present one, once it serves."""
        while not self._is_up.is_set():
            await self._is_up.wait()
        return self.lives[-1]

    async def start(self):
        files = Path(__file__).with_name("served.py"), "plain.json"
        arguments = "--store", self._store, "--workflows", *files
        environment = {"SOAK_SABOTAGE": self._sabotage or ""}
        self._process = process = ServeProcess(self._folder, *arguments, environment=environment)
        url = await trio.to_thread.run_sync(lambda: process.url)
        self.lives.append(Life(process, int(url.rpartition(":")[2])))
        self._is_up.set()

    def kill(self):
        self._is_up = trio.Event()
        for life in self.lives:
            life.over.set()
            while life.idle_connections:
                life.idle_connections.pop().close()
        if self._process:
            self._process.kill()

    async def crash(self):
        backup = self._folder / "backup.db"
        if self._sabotage == "forget":
            _copy(self._store, backup)
            await trio.sleep(2)
        self.kill()
        if self._sabotage == "forget":
            _copy(backup, self._store)
        await self.start()

    async def keep_measuring(self):
        while True:
            life = await self.life()
            if (code := life.process.process.poll()) is not None:
                raise RuntimeError(f"the server ended with {code}:\n{life.process.log[-3000:]}")
            life.samples.append(life.measure())
            await trio.sleep(0.5)


def _copy(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)
