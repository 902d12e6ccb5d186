"""Running coroutines on an asyncio loop, for trio tasks: the application's, or one of our own."""

import contextlib
import contextvars
import threading
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from yukta.errors import BadInput

if TYPE_CHECKING:
    import asyncio

Result = TypeVar("Result")

_LOOK_SECONDS, _TEARDOWN_SECONDS, _JOIN_SECONDS = 0.1, 1, 5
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


class _Call:
    def __init__(
        self, function: Callable[[], Awaitable[Any]], token: trio.lowlevel.TrioToken
    ) -> None:
        self._function, self._token, self.done = function, token, trio.Event()
        self.task: asyncio.Task[None] | None = None
        self.outcome: tuple[Any, BaseException | None] | None = None

    def begin(self, loop: "asyncio.AbstractEventLoop") -> None:
        self.task = loop.create_task(self._run(), name="yukta node")
        self.task.add_done_callback(self._wake)

    async def _run(self) -> None:
        import asyncio

        try:
            self.outcome = await self._function(), None
        except asyncio.CancelledError as error:
            if self.task is not None and self.task.cancelling():
                raise
            failure = RuntimeError("something that the node awaited was cancelled")
            self.outcome, failure.__cause__ = (None, failure), error
        except (Exception, SystemExit) as error:  # an exit would stop the application's loop
            self.outcome = None, error

    def cancel(self) -> None:
        assert self.task is not None
        self.task.cancel()

    def _wake(self, _: object) -> None:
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
        """Cancelling this cancels the asyncio task, and waits for it to unwind."""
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
            # As `asyncio.run` ends, it cancels every task. That is no failure of the node's work.
            await trio.sleep(_TEARDOWN_SECONDS)
            if not loop.is_running():
                await trio.sleep_forever()
            raise RuntimeError("someone else cancelled the node's asyncio task")
        value, error = call.outcome
        call.outcome = None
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
