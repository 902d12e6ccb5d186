"""Stored schedules, which start one run for each tick.

A tick's run and the schedule's new position are written in one step, so they commit together.
"""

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
    from yukta.runtime.runtime import Runtime

Missed = Literal["skip", "latest", "all"]
Overlap = Literal["skip", "queue", "allow"]

MAX_OWED = 10_000
_LATE_SECONDS = 60  # later than this, as after the machine slept, a tick counts as missed
_FULL_SECONDS = 1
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


class _Ticker:
    def __init__(self, runtime: "Runtime", session_id: str, id: str, stored: Stored) -> None:
        self._runtime, self.session_id, self.id, self.stored = runtime, session_id, id, stored
        self._cron = None if stored.cron is None else Cron(stored.cron, stored.zone)
        self._timer: Timer | None = None
        self._awake_since: float | None = None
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

    def look(self) -> None:
        """Start what is due, and sleep until the next tick. Without its code, it waits for that."""
        runtime, stored = self._runtime, self.stored
        self.stop()
        if self.removed or runtime.closing:
            return
        try:
            plan = runtime.library.plan_of(self.session_id, stored.workflow_id)
        except (Unavailable, NotFound):
            self._awake_since = None
            return
        now = runtime.clock.now() + 1e-6
        self._awake_since = self._awake_since or now
        changed = stored.next is not None and stored.next <= now
        if changed:
            self._owe(now, max(self._awake_since, now - _LATE_SECONDS))
        previous, pause = runtime.live.get(stored.last_run or ""), 0
        if stored.owed and (previous is None or stored.overlap == "allow"):
            try:
                previous = runtime.start(plan, stored.payload, scheduled_at=stored.owed[0])
            except OverLimit:  # the tick stays owed
                pause, previous = _FULL_SECONDS, None
            else:
                stored.last_run, stored.owed, changed = previous.record.id, stored.owed[1:], True
        if changed:
            self.save()
        if stored.owed and previous and not previous.over and stored.overlap != "allow":
            if self._awaited != stored.last_run:
                self._awaited = stored.last_run
                previous.when_over(functools.partial(runtime.scheduler.soon, self.look))
        elif stored.owed:
            self._timer = runtime.scheduler.later(pause, self.look)
        if self._timer is None and stored.next is not None:
            sleep = min(stored.next - runtime.clock.now(), _LONGEST_SLEEP)
            self._timer = runtime.scheduler.later(sleep, self.look)

    def _owe(self, now: float, missed_before: float) -> None:
        stored = self.stored
        due = self._due(now, MAX_OWED if stored.missed == "all" else 100)
        missed, timely = (
            [t for t in due if t < missed_before],
            [t for t in due if t >= missed_before],
        )
        if stored.missed != "all":
            missed = missed[-1:] if stored.missed == "latest" and not timely else []
        if stored.overlap == "skip":
            busy = stored.owed or stored.last_run in self._runtime.live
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
        if runtime.committer is not None:
            runtime.committer.request()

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


class Schedules:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self._tickers: dict[tuple[str, str], _Ticker] = {}

    async def load(self) -> None:
        for session_id, id, data in await self._runtime.store.list_documents("schedule"):
            stored = msgspec.json.decode(data, type=Stored)
            self._tickers[session_id, id] = _Ticker(self._runtime, session_id, id, stored)

    def look(self) -> None:
        """Call when code or definitions have changed. A deleted workflow's schedules go too."""
        sessions = self._runtime.library.sessions
        for (session_id, id), ticker in list(self._tickers.items()):
            session = sessions.get(session_id)
            if session is None or ticker.stored.workflow_id not in session.workflows:
                self.remove(session_id, id)
            else:
                ticker.look()

    def put(self, session_id: str, id: str, stored: Stored) -> Schedule:
        """Raises `ValueError` for a bad cron or zone. The same timing keeps its position."""
        Cron("* * * * *", stored.zone)
        ticker = _Ticker(self._runtime, session_id, id, stored)
        if (old := self._tickers.get((session_id, id))) is not None:
            before = old.stored
            stored.last_run = before.last_run
            if (before.cron, before.every, before.zone) == (stored.cron, stored.every, stored.zone):
                stored.next, stored.owed = before.next, before.owed
        if stored.next is None:
            stored.next = ticker.first_after(self._runtime.clock.now())
            if stored.next is None:
                raise ValueError("it never fires")
        if old is not None:
            old.removed, ticker._awake_since = True, old._awake_since
            old.stop()
        self._tickers[session_id, id] = ticker
        ticker.save()
        ticker.look()
        return ticker.shown()

    def follow(self, old_id: str, new_id: str) -> None:
        """A rerun takes the old run's place, so that ticks do not overlap it either."""
        for ticker in self._tickers.values():
            if ticker.stored.last_run == old_id:
                ticker.stored.last_run = new_id
                ticker.save()

    def remove(self, session_id: str, id: str) -> None:
        if (ticker := self._tickers.pop((session_id, id), None)) is None:
            raise NotFound(f"Schedule not found: {id}")
        ticker.removed = True
        ticker.stop()
        ticker.save()

    def of_session(self, session_id: str) -> list[Schedule]:
        return [t.shown() for key, t in sorted(self._tickers.items()) if key[0] == session_id]
