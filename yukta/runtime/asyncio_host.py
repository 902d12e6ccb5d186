"""Running coroutines on an asyncio loop, for trio tasks: the application's, or one of our own."""

import contextlib
import contextvars
import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from yukta.errors import BadInput, Unavailable
from yukta.runtime.flow import is_node_error
from yukta.runtime.interruptions import Interrupted, is_exit_on_signal

if TYPE_CHECKING:
    import asyncio

    from yukta.runtime.runtime import Runtime

Result = TypeVar("Result")

_LOOK_SECONDS, _JOIN_SECONDS = 0.1, 5
_OF_ASYNCIO = ("no running event loop", "no current event loop", "unrecognized yield message")
_OF_TRIO = ("must be called from async context", "Task got bad yield")


def wrong_loop_error(error: BaseException, runtime: str) -> BaseException:
    """*error*, or one that names the fix if it came of calling the other loop's library."""
    signs, other = (_OF_ASYNCIO, "asyncio") if runtime == "trio" else (_OF_TRIO, "trio")
    text = error.args[0] if type(error) in (RuntimeError, TypeError) and error.args else None
    if not (isinstance(text, str) and any(sign in text for sign in signs)):
        return error
    explained = BadInput(
        f'this node runs on {runtime}, and called {other}; give it runtime="{other}",'
        " in @yukta.node(...) or in its Traits"
    )
    explained.__cause__ = error
    return explained


def _follows_cancellation(error: BaseException | None) -> bool:
    import asyncio

    while not (error is None or isinstance(error, asyncio.CancelledError)):
        error = error.__context__
    return error is not None


class _Call:
    def __init__(
        self, function: Callable[[], Awaitable[Any]], token: trio.lowlevel.TrioToken
    ) -> None:
        self._function, self._token, self.done = function, token, trio.Event()
        self.task: asyncio.Task[None] | None = None
        self.outcome: tuple[Any, BaseException | None] | None = None
        self._cancelled_by_us = False

    def begin(self, loop: "asyncio.AbstractEventLoop") -> None:
        self.task = loop.create_task(self._run(), name="yukta node")
        self.task.add_done_callback(self._wake)

    async def _run(self) -> None:
        import asyncio

        try:
            self.outcome = await self._function(), None
        except BaseException as error:
            if not is_node_error(error) or is_exit_on_signal(error):
                raise
            assert self.task is not None
            if self.task.cancelling():
                if isinstance(error, asyncio.CancelledError):
                    raise
                # The count alone proves nothing: before 3.13, a failed TaskGroup leaves it raised.
                if not self._cancelled_by_us and _follows_cancellation(error):
                    return
            self.outcome = None, error

    def cancel(self) -> None:
        assert self.task is not None
        self._cancelled_by_us = True
        self.task.cancel()

    def _wake(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled():
            task.exception()  # it has stopped the loop already, and needs no second report
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self.done.set)


class AsyncioHost:
    def __init__(self, loop: "asyncio.AbstractEventLoop | None", is_preferred: bool) -> None:
        self._loop, self._token = loop, trio.lowlevel.current_trio_token()
        self._thread: threading.Thread | None = None
        self._stop: Callable[[], object] = lambda: None
        self.in_flight = 0
        self.is_preferred = is_preferred

    def _running_loop(self) -> "asyncio.AbstractEventLoop":
        if self._loop is None:
            import asyncio

            loop = self._loop = asyncio.new_event_loop()
            closing = loop.create_future()

            async def until_closed() -> None:
                await closing

            def serve() -> None:
                with asyncio.Runner(loop_factory=lambda: loop) as runner:
                    runner.run(until_closed())

            self._stop = lambda: loop.call_soon_threadsafe(closing.set_result, None)
            self._thread = threading.Thread(target=serve, name="yukta asyncio", daemon=True)
            self._thread.start()
        return self._loop

    async def run(self, function: Callable[[], Awaitable[Result]]) -> Result:
        """For what is no node, and so is not done again."""
        try:
            return await self.run_node(function, None)
        except Interrupted as error:
            raise Unavailable(str(error), "shutdown") from None

    async def run_node(
        self, function: Callable[[], Awaitable[Result]], runtime: "Runtime | None"
    ) -> Result:
        """Cancelling this cancels the asyncio task, and waits for it to unwind."""
        import asyncio

        loop, call = self._running_loop(), _Call(function, self._token)
        self.in_flight += 1
        try:
            if self._post(loop, call.begin, loop):
                await call.done.wait()
        except trio.Cancelled:
            if self._post(loop, call.cancel):
                while not call.done.is_set() and (loop.is_running() or self._thread):
                    with trio.move_on_after(_LOOK_SECONDS, shield=True):
                        await call.done.wait()
            if call.outcome is None:
                raise
        finally:
            self.in_flight -= 1
        if call.outcome is None:
            raise Interrupted("someone else cancelled the asyncio task, or ended its loop")
        value, error = call.outcome
        call.outcome = None
        if isinstance(error, asyncio.CancelledError):
            kind = Interrupted if runtime is not None and runtime.closing else RuntimeError
            raise kind("something that the node awaited was cancelled") from error
        if error is not None:
            raise error
        result: Result = value
        return result

    def _post(self, loop: "asyncio.AbstractEventLoop", *call: Any) -> bool:
        try:
            loop.call_soon_threadsafe(*call, context=contextvars.copy_context())
        except RuntimeError:  # the loop has closed
            return False
        return True

    def close(self) -> None:
        """Once no call is in flight."""
        if self._thread is not None:
            self._stop()
            self._thread.join(_JOIN_SECONDS)
