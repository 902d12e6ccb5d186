"""What rules remember about runs.

Each table also has a cap, because a run's last event can be dropped, and commands can follow it.
"""

from collections import OrderedDict, deque
from typing import TypeVar

import attrs

Value = TypeVar("Value")

_MAX_LIVE_RUNS, _MAX_ENDED_RUNS = 100_000, 10_000


def _keep(table: OrderedDict[str, Value], run: str, value: Value, cap: int) -> None:
    table[run] = value
    table.move_to_end(run)
    if len(table) > cap:
        table.popitem(last=False)


class Matches:
    """One rule's recent matches, for each run."""

    def __init__(self, needed: int, window: float) -> None:
        self._needed, self._window = needed, window
        self._times: OrderedDict[str, deque[float]] = OrderedDict()

    def fires(self, run: str, now: float) -> bool:
        """Count a match. The one that completes the count also clears it."""
        times = self._times.pop(run, None) or deque()
        times.append(now)
        while now - times[0] > self._window:
            times.popleft()
        if len(times) >= self._needed:
            return True
        _keep(self._times, run, times, _MAX_LIVE_RUNS)
        return False

    def forget(self, run: str) -> None:
        self._times.pop(run, None)


@attrs.frozen
class History:
    attempt: int = 0
    restarted: bool = False


class Restarts:
    """The runs that rules have restarted, and those that the restarts made."""

    def __init__(self) -> None:
        self._live: OrderedDict[str, History] = OrderedDict()
        self._ended: OrderedDict[str, History] = OrderedDict()

    def of(self, run: str) -> History:
        return self._live.get(run) or self._ended.get(run) or History()

    def note(self, old: str, new: str) -> None:
        attempt = self.of(old).attempt
        self._live.pop(old, None)  # a restart ends the old run
        _keep(self._ended, old, History(attempt, restarted=True), _MAX_ENDED_RUNS)
        _keep(self._live, new, History(attempt + 1), _MAX_LIVE_RUNS)

    def retire(self, run: str) -> None:
        if history := self._live.pop(run, None):
            _keep(self._ended, run, history, _MAX_ENDED_RUNS)
