"""Calendar time, and the execution ids that are made from it."""

import secrets
import time
from collections.abc import Callable

import trio

_VIRTUAL_EPOCH = trio.lowlevel.RunVar[float]("yukta_virtual_epoch")


class Clock:
    """Seconds since the epoch. Under trio's `MockClock` they pass as its time does."""

    def __init__(self, now: Callable[[], float] | None = None) -> None:
        self.now = now or _default_now()
        self._millisecond, self._prefix, self._serial = 0, "", 0

    def new_id(self, now: float) -> str:
        """A UUIDv7. The ids of one engine ascend, even if the calendar steps back."""
        if (millisecond := int(now * 1000)) > self._millisecond:
            stamp, noise = f"{millisecond:012x}", secrets.token_hex(9)
            self._prefix = f"{stamp[:8]}-{stamp[8:]}-7{noise[:3]}-8{noise[3:6]}-{noise[6:10]}"
            # Always eight digits long, so that it needs no padding, which is slow.
            self._millisecond, self._serial = millisecond, int(f"1{noise[10:17]}", 16)
        self._serial += 1
        return self._prefix + hex(self._serial)[2:]


def _default_now() -> Callable[[], float]:
    clock = trio.lowlevel.current_clock()
    if not hasattr(clock, "jump"):
        return time.time
    # Engines that follow one another on a virtual clock must agree on the date.
    epoch = _VIRTUAL_EPOCH.get(time.time() - clock.current_time())
    _VIRTUAL_EPOCH.set(epoch)
    return lambda: epoch + clock.current_time()
