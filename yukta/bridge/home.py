"""A thread with a trio loop, which holds one async context open until it is told to leave it."""

import atexit
import contextlib
import contextvars
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from typing import Any

import trio

from yukta.bridge.idle_threads import end_idle_threads
from yukta.errors import sole_exception
from yukta.runtime.portal import Portal

_LAST_CALLS_SECONDS = 0.5


class _Left(Exception):
    """Stands for the exception with which the caller left its own block."""


class Home:
    portal: Portal

    def __init__(
        self,
        context: Callable[[], AbstractAsyncContextManager[Any]],
        *,
        clock: trio.abc.Clock | None = None,
        patient_at_exit: bool = True,
    ) -> None:
        self._context, self._clock, self._patient_at_exit = context, clock, patient_at_exit
        self.opened: Future[Any] = Future()
        self.closed: Future[None] = Future()
        for future in (self.opened, self.closed):  # so that nobody who waits can cancel them
            future.set_running_or_notify_cancel()
        self._leaving, self._scope = trio.Event(), trio.CancelScope()
        self._patient, self._process = True, os.getpid()
        self._has_portal = threading.Event()
        # A daemon, or an engine that was never closed would keep `atexit` from being reached.
        main = contextvars.copy_context().run
        self._thread = threading.Thread(target=main, args=[self._main], name="yukta", daemon=True)
        self._thread.start()
        atexit.register(self._at_exit)
        self._has_portal.wait()

    def _main(self) -> None:
        failure = None
        try:
            with sole_exception():
                trio.run(self._live, clock=self._clock)
        except BaseException as error:
            failure = error
        end_idle_threads()
        atexit.unregister(self._at_exit)
        if not self.opened.done():
            self.opened.set_exception(failure or RuntimeError("it was closed while it opened"))
            failure = None
        self.closed.set_exception(failure) if failure else self.closed.set_result(None)
        self._has_portal.set()

    async def _live(self) -> None:
        async with trio.open_nursery() as nursery:
            self.portal = Portal(nursery)
            self._has_portal.set()
            with self._scope, contextlib.suppress(_Left):
                async with self._context() as value:
                    self.opened.set_result(value)
                    await self._leaving.wait()
                    if not self._patient:
                        raise _Left
            # Whoever waits for a run is about to hear how that went.
            nursery.cancel_scope.deadline = trio.current_time() + _LAST_CALLS_SECONDS

    def leave(self, *, patient: bool) -> None:
        """Begin to close. Unless *patient*, as though by an exception."""

        def tell() -> None:
            self._patient = patient
            if not patient and (self._leaving.is_set() or not self.opened.done()):
                self._scope.cancel()
            self._leaving.set()

        self.portal.check_process()
        if not self.closed.done():
            self.portal.post(tell)

    def wait_open(self) -> Any:
        try:
            return self.opened.result()
        except BaseException:
            self.close(patient=False)
            raise

    def close(self, *, patient: bool) -> None:
        """Ctrl-C ends the patience, and a second one the waiting."""
        if self.portal.is_home:
            raise RuntimeError("an engine cannot be closed from its own loop")
        self.leave(patient=patient)
        try:
            self.closed.exception()
        except BaseException:
            self.leave(patient=False)
            self.closed.exception()
            raise
        self.join()

    def join(self) -> None:
        """Once it has closed. Raises whatever broke the engine."""
        self._thread.join()
        self.closed.result()

    def _at_exit(self) -> None:
        if os.getpid() == self._process:
            self.close(patient=self._patient_at_exit)
