"""Turning Ctrl-C, and signals like it, into a request to stop."""

import signal
from types import FrameType
from typing import Self

import click
import trio

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class Interrupted(click.ClickException):
    def __init__(self, number: int) -> None:
        super().__init__(f"the run was stopped by {signal.Signals(number).name}")
        self.exit_code = 128 + number  # type: ignore[misc]


class Interrupts:
    """The first signal wakes `wait`. Another raises, which gets past code that blocks the loop."""

    def __init__(self) -> None:
        self._token, self._arrived = trio.lowlevel.current_trio_token(), trio.Event()
        self._number = 0

    def __enter__(self) -> Self:
        # An ignored signal stays ignored, as `nohup` expects.
        heeded = (each for each in _SIGNALS if signal.getsignal(each) is not signal.SIG_IGN)
        self._handlers = {each: signal.signal(each, self._handle) for each in heeded}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if not self._number:
            self._number = number
            self._token.run_sync_soon(self._arrived.set)
        elif callable(trios_own := self._handlers.get(signal.SIGINT)):
            trios_own(signal.SIGINT, frame)
        else:
            raise KeyboardInterrupt

    async def wait(self) -> Interrupted:
        await self._arrived.wait()
        return Interrupted(self._number)
