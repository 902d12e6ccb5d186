"""SCHEDULE_TRIGGER: a message at each tick of an interval or a cron expression."""

from collections.abc import Iterator
from typing import Any

import attrs
from attrs.validators import gt, le, optional

from yukta.plugin import Context, Cron, Message, Node, Site, Sleep, Traits, Trigger, doc, iso_time

# Times are whole microseconds, because adding floats tick after tick would drift.
_SECOND = 1_000_000
_MISSED_AFTER = 60 * _SECOND
_CENTURY_MS = 100 * 365 * 86_400_000
# Timers do not follow the calendar when it is set or the computer is suspended, so look again.
_LONGEST_CRON_SLEEP = 3600 * _SECOND


@attrs.frozen(kw_only=True)
class ScheduleTrigger(Trigger):
    """Emits `{"tick": n, "firedAt": "<UTC time>"}` on a schedule, all within one run.

    Ticks count from 1. One that passes while later nodes have no room, or that is over a minute
    late, is not made up. To start a run for each tick, use a stored schedule.
    """

    type_name = "SCHEDULE_TRIGGER"

    interval_ms: float | None = attrs.field(
        default=None,
        validator=optional([gt(0), le(_CENTURY_MS)]),
        metadata=doc("The time between ticks, and before the first. Give this or `cron`"),
    )
    cron: str | None = attrs.field(
        default=None,
        metadata=doc("Six fields, seconds first, as in `0 15 6 * * SAT,SUN`; or a macro: `@daily`"),
    )
    zone: str | None = attrs.field(
        default=None, metadata=doc("The IANA time zone of `cron`. Default: the server's")
    )
    max_runs: int | None = attrs.field(
        default=None, validator=optional(gt(0)), metadata=doc("End after this many ticks")
    )

    def prepare(self, site: Site) -> Node | None:
        if (self.interval_ms is None) == (not self.cron):
            site.refuse("cron", "give exactly one of intervalMs and cron")
        if self.cron:
            cron = self._read_cron(self.cron, site)
            return _Ticker(_Calendar(cron), self.max_runs) if cron else None
        if self.zone:
            site.warn("zone", "has no effect without cron")
        if self.interval_ms is None:
            return None
        return _Ticker(_Interval(max(1, round(self.interval_ms * 1000))), self.max_runs)

    def _read_cron(self, text: str, site: Site) -> Cron | None:
        zone = self.zone or None
        try:
            Cron("@daily", zone)
        except ValueError as error:
            site.refuse("zone", str(error))
            zone = "UTC"  # so that the expression is checked too
        if len(text.split()) == 5:
            site.refuse("cron", "has 5 fields, and needs 6; put the second in front, such as 0")
            return None
        try:
            return Cron(text, zone)
        except ValueError as error:
            site.refuse("cron", str(error))
            return None


@attrs.frozen
class _Interval:
    length: int

    def following(self, due: int, now: int) -> int:
        return due + (max(now - due, 0) // self.length + 1) * self.length

    def plan(self, due: int, now: int) -> tuple[int, int]:
        """When the tick is due, and how long to sleep."""
        due = min(due, now + self.length)  # the calendar may have been set back
        return due, due - now


@attrs.frozen
class _Calendar:
    cron: Cron

    def following(self, due: int, now: int) -> int | None:
        seconds = self.cron.next_after(max(due, now) / _SECOND)
        return None if seconds is None else round(seconds * _SECOND)

    def plan(self, due: int, now: int) -> tuple[int, int]:
        return due, min(due - now, _LONGEST_CRON_SLEEP)


@attrs.frozen
class _Ticker(Trigger):
    schedule: _Interval | _Calendar
    max_runs: int | None

    def traits(self) -> Traits:
        return Traits(quick=True, source=True, idle_timeout=None)

    def process(self, message: Message, ctx: Context) -> Iterator[Any]:
        now = round(ctx.now() * _SECOND)
        ticks, due = ctx.wake.memo if ctx.wake else (0, self.schedule.following(now, now))
        if due is not None and due <= now:
            # A crash between a tick and the next sleep brings the old memo back.
            if ctx.state.get("ticks", 0) > ticks:
                ticks += 1
            elif now - due > _MISSED_AFTER:
                ctx.log(f"Missed the tick of {iso_time(due / _SECOND)}", "WARN")
            else:
                ctx.state["ticks"] = ticks = ticks + 1
                yield {"tick": ticks, "firedAt": iso_time(now / _SECOND)}
                now = round(ctx.now() * _SECOND)
            if ticks == self.max_runs:
                return
            passed, due = self.schedule.following(due, due), self.schedule.following(due, now)
            if passed is not None and passed != due:
                first, last = iso_time(passed / _SECOND), iso_time(now / _SECOND)
                ctx.log(f"Skipped the ticks from {first} to {last}", "WARN")
        if due is not None:
            due, pause = self.schedule.plan(due, now)
            yield Sleep(pause / _SECOND, memo=[ticks, due])
