"""A NATS server on loopback, and `yukta worker` processes on it."""

import contextlib
import os
import shutil
import subprocess
import sys
import time

import pytest

from tests.ports import reserved_port

TOKEN = "t0ken-of-the-tester"
PATIENCE = 60


def _program():
    if program := shutil.which("nats-server") or shutil.which("nats-server", path="/usr/sbin"):
        return program
    give_up = pytest.fail if os.environ.get("YUKTA_TEST_NO_SKIPS") else pytest.skip
    return give_up("needs the program nats-server: apt-get install nats-server")


class Process:
    """It has started once its log has the text *ready*."""

    def __init__(self, command, log, ready, environment=None, popen=subprocess.Popen):
        self._command, self._log, self._ready, self._popen = command, log, ready, popen
        self._environment = os.environ | (environment or {})
        self.start()

    def start(self):
        with self._log.open("w") as log:
            self.process = self._popen(self._command, stdout=log, stderr=log, env=self._environment)

    @property
    def log(self):
        return self._log.read_text()

    def wait_until_ready(self):
        deadline = time.monotonic() + PATIENCE
        while self._ready not in self.log:
            assert self.process.poll() is None and time.monotonic() < deadline, self.log
            time.sleep(0.01)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()


class Nats(Process):
    """Leaving its `with` block kills it and its workers, which *popen* starts."""

    def __init__(self, folder, config="", jetstream=True, popen=subprocess.Popen):
        self.folder, self.popen, self._workers = folder, popen, []
        program, self._held = _program(), contextlib.ExitStack()
        self.port = self._held.enter_context(reserved_port())
        self.address = f"127.0.0.1:{self.port}"
        self.settings = {"yukta.workers.control-plane": self.address, "yukta.workers.token": TOKEN}
        lines = [f"listen: {self.address}", f'authorization {{token: "{TOKEN}"}}', config]
        lines += [f'jetstream {{store_dir: "{folder}/{self.port}"}}'] * jetstream
        (file := folder / f"{self.port}.conf").write_text("\n".join(lines))
        super().__init__([program, "-c", file], folder / f"{self.port}.log", "Server is ready")

    def worker(self, id, *files, environment=None, **settings):
        """*settings* go by what follows `yukta.workers.`, or by their whole keys."""
        given = self.settings | {"yukta.workers.id": id}
        for key, value in settings.items():
            given[key if "." in key else f"yukta.workers.{key.replace('_', '-')}"] = value
        arguments = (f"--{key}={value}" for key, value in given.items())
        command = [sys.executable, "-m", "yukta", "worker", *files, *arguments]
        log = self.folder / f"worker-{self.port}-{len(self._workers)}.log"
        self._workers.append(Process(command, log, " serves ", environment, self.popen))
        return self._workers[-1]

    def __enter__(self):
        try:
            return self.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        for each in (*self._workers, self):
            each.kill()
        self._held.close()
