"""One stored schedule, which starts one run for each tick.

A tick's run and the schedule's new position are written in one step, so they commit together.
"""

import contextlib
import functools
import logging
import math
from collections import deque
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

import attrs
import msgspec

from yukta.cron import Cron
from yukta.errors import NotFound, OverLimit, Unavailable
from yukta.runtime.scheduler import Timer
from yukta.values import Json, copy_json, encode

if TYPE_CHECKING:
    from yukta.runtime.plan import Plan
    from yukta.runtime.runtime import Runtime

Missed = Literal["skip", "latest", "all"]
Overlap = Literal["skip", "queue", "allow"]

MAX_OWED = 10_000
_LATE_SECONDS = 60  # later than this, as after the machine slept, a tick counts as missed
_FULL_SECONDS, _ELSEWHERE_SECONDS = 1, 0.25
_LONGEST_SLEEP = 3600  # timers do not follow the calendar when it is set
_log = logging.getLogger("yukta")


@attrs.frozen
class Schedule:
    id: str
    workflow_id: str
    cron: str | None
    every: float | None
    zone: str
    missed: Missed
    overlap: Overlap
    payload: Json
    next_tick: datetime | None
    last_execution_id: str | None


class Stored(msgspec.Struct):
    workflow_id: str
    cron: str | None
    every: float | None
    zone: str
    missed: Missed
    overlap: Overlap
    payload: Json
    next: float | None = None
    owed: list[float] = []  # ticks that wait for their turn
    last_run: str | None = None


class Ticker:
    def __init__(self, runtime: "Runtime", session_id: str, id: str, stored: Stored) -> None:
        self._runtime, self.session_id, self.id, self.stored = runtime, session_id, id, stored
        self._cron = None if stored.cron is None else Cron(stored.cron, stored.zone)
        self._timer: Timer | None = None
        self.awake_since: float | None = None
        self._awaited: str | None = None
        self.removed = False

    def first_after(self, time: float) -> float | None:
        if self._cron is not None:
            return self._cron.next_after(time)
        every, anchor = self.stored.every or 0, self.stored.next
        if anchor is None:
            return time + every
        # The margin is wider than the rounding of a time, so a tick never follows itself.
        return anchor + every * (math.floor((time - anchor + 1e-5) / every) + 1)

    def _due(self, now: float, wanted: int) -> list[float]:
        """The latest *wanted* ticks up to *now*, found without walking a long downtime."""
        first, window = self.stored.next or 0, 1.0
        while True:
            tick = first if now - window <= first else self.first_after(now - window)
            ticks: deque[float] = deque(maxlen=wanted)
            while tick is not None and tick <= now:
                ticks.append(tick)
                tick = self.first_after(tick)
            if len(ticks) == wanted or now - window <= first:
                return list(ticks)
            window *= 4

    def _plan(self) -> "Plan | None":
        runtime, cluster = self._runtime, self._runtime.cluster
        if not (self.removed or runtime.closing or (cluster and not cluster.is_active)):
            with contextlib.suppress(Unavailable, NotFound):
                return runtime.library.plan_of(self.session_id, self.stored.workflow_id)
        return None

    def look(self) -> None:
        """Act on what is due, or sleep until the next tick. Without its code, it waits for that."""
        runtime, stored = self._runtime, self.stored
        self.stop()
        if self._plan() is None:
            self.awake_since = None
            return
        now = runtime.clock.now() + 1e-6
        self.awake_since = self.awake_since or now
        if not stored.owed and (stored.next is None or stored.next > now):
            self._sleep()
        elif runtime.cluster is None:
            self.act(stored.last_run in runtime.live)
        else:
            runtime.schedules.visit_soon(self.session_id, self.id)

    def act(self, is_busy: bool) -> None:
        """In its turn. *is_busy* is whether its last run is unfinished, in any engine."""
        runtime, stored = self._runtime, self.stored
        self.stop()
        if (plan := self._plan()) is None:
            self.awake_since = None
            return
        now = runtime.clock.now() + 1e-6
        self.awake_since = self.awake_since or now
        changed = stored.next is not None and stored.next <= now
        if changed:
            self._owe(now, max(self.awake_since, now - _LATE_SECONDS), is_busy)
        previous = runtime.live.get(stored.last_run or "")
        pause = _ELSEWHERE_SECONDS if is_busy else 0
        if stored.owed and (not is_busy or stored.overlap == "allow"):
            try:
                previous = runtime.start(plan, stored.payload, scheduled_at=stored.owed[0])
            except OverLimit:  # the tick stays owed
                pause, previous = _FULL_SECONDS, None
            else:
                stored.last_run, stored.owed, changed = previous.record.id, stored.owed[1:], True
                pause = 0
        if changed:
            self.save()
        if stored.owed and previous and not previous.over and stored.overlap != "allow":
            if self._awaited != stored.last_run:
                self._awaited = stored.last_run
                previous.when_over(functools.partial(runtime.scheduler.soon, self.look))
        elif stored.owed:
            self._timer = runtime.scheduler.later(pause, self.look)
        self._sleep()

    def _sleep(self) -> None:
        if self._timer is None and self.stored.next is not None:
            sleep = min(self.stored.next - self._runtime.clock.now(), _LONGEST_SLEEP)
            self._timer = self._runtime.scheduler.later(sleep, self.look)

    def _owe(self, now: float, missed_before: float, is_busy: bool) -> None:
        stored = self.stored
        due = self._due(now, MAX_OWED if stored.missed == "all" else 100)
        missed, timely = (
            [t for t in due if t < missed_before],
            [t for t in due if t >= missed_before],
        )
        if stored.missed != "all":
            missed = missed[-1:] if stored.missed == "latest" and not timely else []
        if stored.overlap == "skip":
            busy = stored.owed or is_busy
            timely = [] if busy or missed else timely[-1:]
            missed = [] if busy and stored.missed != "all" else missed
        stored.owed += missed + timely
        if len(stored.owed) >= MAX_OWED:
            _log.warning("Schedule %r keeps only its newest %d ticks", self.id, MAX_OWED)
            del stored.owed[:-MAX_OWED]
        stored.next = self.first_after(due[-1] if due else now)

    def save(self) -> None:
        runtime = self._runtime
        data = None if self.removed else encode(self.stored)
        runtime.store.write_document("schedule", self.session_id, self.id, data)
        runtime.commit_soon()

    def stop(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def shown(self) -> Schedule:
        stored = msgspec.structs.asdict(self.stored)
        next_tick, last_run, _ = (stored.pop(name) for name in ("next", "last_run", "owed"))
        return Schedule(
            id=self.id,
            next_tick=next_tick and datetime.fromtimestamp(next_tick, UTC),
            last_execution_id=last_run,
            **stored | {"payload": copy_json(self.stored.payload)},
        )
