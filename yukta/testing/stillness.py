"""Telling when an engine has nothing to do but wait, and moving its time on only then."""

import math
import time

import attrs
import trio
import trio.testing

from yukta.runtime.attempt import Attempt
from yukta.runtime.lane import Lane
from yukta.runtime.run import Run
from yukta.runtime.runtime import Runtime
from yukta.runtime.station import Station

PATIENCE_SECONDS = 30


def _waiting_for_io() -> int:
    counts = attrs.asdict(trio.lowlevel.current_statistics().io_statistics)
    return sum(count for name, count in counts.items() if name.startswith("tasks_waiting"))


def _attempts(runtime: Runtime) -> list[Attempt]:
    stations = (each for run in runtime.live.values() for each in run.stations.values())
    return [a for lane in stations if isinstance(lane, Lane) for a in lane.attempts.values()]


def has_timer(runtime: Runtime, runs: list[Run]) -> bool:
    """Whether the passing of time will do something to one of *runs*, or to a node of theirs."""
    calls = (timer.call for _, _, timer in runtime.scheduler._timers if timer.call)
    parts = (part for call, given in calls for part in (getattr(call, "__self__", None), *given))
    return any((part.run if isinstance(part, Station) else part) in runs for part in parts)


class Stillness:
    def __init__(self) -> None:
        clock = trio.lowlevel.current_clock()
        if not isinstance(clock, trio.testing.MockClock):
            raise RuntimeError(
                "skipping time needs trio.testing.MockClock; with pytest-trio, take the fixture"
                " mock_clock, or use the blocking yukta.testing.open_harness()"
            )
        self._clock, self._usual_io = clock, _waiting_for_io()

    def _is_busy(self, runtime: Runtime) -> bool:
        """With work that trio cannot see: in a thread, on asyncio, or behind a socket or pipe."""
        attempts = _attempts(runtime)
        held_back = sum(a.stream is not None and not a.is_working and a.is_away for a in attempts)
        away = trio.testing.active_thread_count() + runtime.asyncio.in_flight
        working = any(attempt.is_working for attempt in attempts)
        return away > held_back or (working and _waiting_for_io() > self._usual_io)

    async def settle(self, runtime: Runtime, until: float | None = None) -> None:
        until = until or time.monotonic() + PATIENCE_SECONDS
        while True:
            await trio.lowlevel.checkpoint()
            statistics = trio.lowlevel.current_statistics()
            is_due = statistics.tasks_runnable or statistics.run_sync_soon_queue_size
            if not (is_due or statistics.seconds_to_next_deadline <= 0):
                if not self._is_busy(runtime):
                    await trio.testing.wait_all_tasks_blocked()
                    if not self._is_busy(runtime):
                        return
                time.sleep(0.0005)  # trio's own sleep may be on a clock that stands still
            if time.monotonic() > until:
                raise TimeoutError(f"the engine was still at work after {PATIENCE_SECONDS} s")

    def jump_by(self, seconds: float) -> None:
        self._clock.jump(seconds)

    def jump(self, at_most: float) -> float:
        """To the next deadline of anything on the loop. Returns how far that was."""
        ahead = trio.lowlevel.current_statistics().seconds_to_next_deadline
        seconds = min(max(ahead, 0) + 1e-6, at_most)
        if seconds < math.inf:
            self._clock.jump(seconds)
        return seconds
