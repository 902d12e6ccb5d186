"""An engine's worker processes. Each runs one script at a time, and is started when needed."""

import contextlib
import os
import subprocess
import sys
from collections.abc import AsyncIterator
from pathlib import Path

import trio

from yukta_plugins.transform.script import worker as program

# More than there are cores, so that a few busy scripts keep no other waiting.
_WORKERS = max(8, os.cpu_count() or 1)
_PASSED_ON = ("TZ", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_READ_SIZE = 2**16


class WorkerEnded(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


class Pool:
    def __init__(self) -> None:
        self._places = trio.Semaphore(_WORKERS)
        self._idle: list[trio.Process] = []
        self._closed = False

    async def ask(self, request: bytes, seconds: float, memory: int) -> bytes:
        """If it is cancelled, it returns only when the script has ended."""
        async with self._places:
            worker, reusable = await self._take(), False
            try:
                head = program.REQUEST.pack(len(request), seconds, memory)
                reply = await _exchange(worker, head + request)
                reusable = not self._closed
                return reply
            finally:
                if reusable:
                    self._idle.append(worker)
                else:
                    await _end(worker)

    async def _take(self) -> trio.Process:
        while self._idle:
            if (worker := self._idle.pop()).poll() is None:
                return worker
            await _end(worker)
        library = Path(str(sys.modules["quickjs"].__file__)).parent.parent
        return await trio.lowlevel.open_process(
            [sys.executable, "-I", "-S", program.__file__, library],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={name: os.environ[name] for name in _PASSED_ON if name in os.environ},
            start_new_session=True,  # Ctrl-C is for the engine, which lets work finish
        )

    async def close(self) -> None:
        self._closed = True
        while self._idle:
            await _end(self._idle.pop())


@contextlib.asynccontextmanager
async def open_pool() -> AsyncIterator[Pool]:
    pool = Pool()
    try:
        yield pool
    finally:
        await pool.close()


async def _exchange(worker: trio.Process, request: bytes) -> bytes:
    assert worker.stdin is not None and worker.stdout is not None
    reply, head = bytearray(), program.REPLY
    with contextlib.suppress(trio.BrokenResourceError):
        await worker.stdin.send_all(request)
        while part := await worker.stdout.receive_some(_READ_SIZE):
            reply += part
            if len(reply) >= head.size and len(reply) == head.size + head.unpack_from(reply)[0]:
                return bytes(memoryview(reply)[head.size :])
    raise WorkerEnded(await worker.wait())


async def _end(worker: trio.Process) -> None:
    worker.kill()
    with trio.CancelScope(shield=True):
        await worker.wait()
        for pipe in filter(None, (worker.stdin, worker.stdout)):
            await pipe.aclose()
