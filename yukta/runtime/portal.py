"""Calling into a trio loop from another thread, with errors and cancellation crossing over."""

import contextlib
import contextvars
import os
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import trio

from yukta.errors import Unavailable
from yukta.runtime.threads import acquire_aside

Result = TypeVar("Result")
Salvage = Callable[[Any], None] | None


def _closed() -> Unavailable:
    return Unavailable("the engine is closed", "shutdown")


class _Job:
    """One call. `done` is called exactly once, on trio's thread."""

    __slots__ = ("_done", "_function", "cancelled", "error", "scope", "value")

    def __init__(self, function: Callable[[], Any], done: Callable[[], None]) -> None:
        self._function, self._done = function, done
        self.scope: trio.CancelScope | None = None
        self.cancelled = False
        self.value: Any = None
        self.error: BaseException | None = None

    def call(self) -> None:
        try:
            self.value = self._function()
        except BaseException as error:
            self.error = error
        self._done()

    async def run(self) -> None:
        try:
            with trio.CancelScope() as self.scope:
                if not self.cancelled:
                    self.value = await self._function()
        except trio.Cancelled:
            self.error = _closed()
            raise
        except BaseException as error:
            self.error = error
        finally:
            self._done()

    def refuse(self) -> None:
        self.error = _closed()
        self._done()

    def cancel(self) -> None:
        self.cancelled = True
        if self.scope is not None:
            self.scope.cancel()

    def outcome(self) -> Any:
        error, self.error = self.error, None  # or the traceback would make a cycle with this job
        if error is not None:
            raise error
        return self.value


class Portal:
    """Made on the loop. A call runs in *nursery*, under a copy of its caller's context."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery, self._token = nursery, trio.lowlevel.current_trio_token()
        self._thread, self._process = threading.current_thread(), os.getpid()

    @property
    def is_home(self) -> bool:
        return threading.current_thread() is self._thread

    def check_process(self) -> None:
        if os.getpid() != self._process:
            raise RuntimeError(
                "this engine was opened before a fork, and its thread stayed with the parent;"
                " open the engine in the child, or start the child with 'spawn'"
            )

    def post(self, function: Callable[..., None], *arguments: Any) -> bool:
        """Have the loop call *function*. False if the loop has ended."""
        self.check_process()
        try:
            self._token.run_sync_soon(contextvars.copy_context().run, function, *arguments)
        except trio.RunFinishedError:
            return False
        return True

    def _begin(self, job: _Job) -> None:
        try:
            self._nursery.start_soon(job.run, name="yukta call")
        except RuntimeError:  # the nursery has closed
            job.refuse()

    def call(self, function: Callable[[], Result]) -> Result:
        """For what does not wait. Once the loop has ended, nothing competes with this thread."""
        done = threading.Lock()
        done.acquire()
        job = _Job(function, done.release)
        if self.is_home or not self.post(job.call):
            return function()
        done.acquire()
        result: Result = job.outcome()
        return result

    def block_on(
        self, function: Callable[[], Awaitable[Result]], salvage: Salvage = None
    ) -> Result:
        """Ctrl-C cancels the call. A result that comes all the same goes to *salvage*."""
        if self.is_home:
            raise RuntimeError(
                "a blocking call cannot be made on the engine's own loop; make it from a plain"
                " def node that is not pure"
            )
        done = threading.Lock()
        done.acquire()
        job = _Job(function, done.release)
        if not self.post(self._begin, job):
            raise _closed()
        try:
            acquire_aside(done)
        except BaseException:
            # With a bound, because the interrupt may have come just after the lock did.
            if self.post(job.cancel) and done.acquire(timeout=1) and salvage and job.value:
                salvage(job.value)
            raise
        result: Result = job.outcome()
        return result

    async def wait_for(
        self, function: Callable[[], Awaitable[Result]], salvage: Salvage = None
    ) -> Result:
        """From asyncio, or from the loop itself. A cancelled call has unwound when it raises."""
        if self.is_home:
            return await function()
        import asyncio

        loop = asyncio.get_running_loop()
        done = asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # the caller's loop has closed
                loop.call_soon_threadsafe(done.set)

        job = _Job(function, wake)
        if not self.post(self._begin, job):
            raise _closed()
        try:
            await done.wait()
        except asyncio.CancelledError:
            self.post(job.cancel)
            while not done.is_set():  # anyio, for one, cancels again and again
                with contextlib.suppress(asyncio.CancelledError):
                    await done.wait()
            if salvage and job.value:
                salvage(job.value)
            raise
        result: Result = job.outcome()
        return result
