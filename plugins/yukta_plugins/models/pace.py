"""Keeping requests under a number for each minute."""

from collections import deque

import trio

from yukta.plugin import RetryAfter

_WINDOW = 60


class Pace:
    """Requests go in the order in which they asked."""

    def __init__(self, limit: int, setting: str) -> None:
        self._limit, self._setting = limit, setting
        self._starts: deque[float] = deque()  # past and promised, in order

    async def wait(self, longest: float) -> None:
        starts, now = self._starts, trio.current_time()
        while starts and starts[0] <= now - _WINDOW:
            starts.popleft()
        start = max(now, starts[-1]) if starts else now
        if len(starts) >= self._limit:
            start = max(start, starts[-self._limit] + _WINDOW)
        if start - now > longest:
            text = f"{self._setting} allows the next request only in {start - now:.0f} s"
            raise RetryAfter(text, start - now)
        starts.append(start)
        try:
            await trio.sleep_until(start)
        except trio.Cancelled:
            if start in starts:
                starts.remove(start)
            raise
