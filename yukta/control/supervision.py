"""The host of supervisors: their feeds, their commands, and their reviews of everyone's."""

import functools
import logging
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

import attrs
import trio

from yukta import events
from yukta.commands import Command
from yukta.control.event_feed import Subscription
from yukta.errors import Invalid, YuktaError
from yukta.runtime.flow import is_node_error
from yukta.supervisors import Sent, Supervisor, SupervisorStatus

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime

REVIEW_SECONDS, _FIRST_RESTART, _LONGEST_RESTART = 5, 1, 60
_RATE_LIMITED, _DRY_RUN = "rate limit exceeded", "dry-run"
_log = logging.getLogger("yukta")


@attrs.define
class _Hosted:
    supervisor: Supervisor
    feed: Subscription | None = None
    counts: Counter[str] = attrs.field(factory=Counter)
    sending: trio.StrictFIFOLock = attrs.field(factory=trio.StrictFIFOLock)
    second: int = 0
    sent_this_second: int = 0


class Supervision:
    def __init__(self, runtime: "Runtime", supervisors: Iterable[Supervisor]) -> None:
        self._runtime, self._settings = runtime, runtime.settings
        found: dict[str, Supervisor] = {}
        for each in supervisors:
            if not (isinstance(each, Supervisor) and isinstance(getattr(each, "id", None), str)):
                raise Invalid(f"{each!r} is no supervisor: derive from Supervisor, and set `id`")
            if found.setdefault(each.id, each) is not each:
                raise Invalid(f"two supervisors have the id {each.id!r}")
        ordered = sorted(found.values(), key=lambda each: (each.order, each.id))
        self._hosted = [_Hosted(each) for each in ordered]
        self._reviewers = [
            h for h in self._hosted if type(h.supervisor).review is not Supervisor.review
        ]
        for hosted in self._hosted:
            if type(supervisor := hosted.supervisor).watch is not Supervisor.watch:
                accepts = functools.partial(_concerns, supervisor.id)
                hosted.feed = Subscription(
                    runtime.events, supervisor.event_types, None, accepts, lossy=True
                )

    def start(self) -> None:
        for hosted in self._hosted:
            if hosted.feed is not None:
                self._runtime.spawn(self._keep_watching, hosted, hosted.feed)

    async def _keep_watching(self, hosted: _Hosted, feed: Subscription) -> None:
        delay = _FIRST_RESTART
        while True:
            began = trio.current_time()
            try:
                await hosted.supervisor.watch(feed, functools.partial(self._send, hosted))
                return feed.close()
            except BaseException as error:
                if not is_node_error(error):
                    raise
                delay = _FIRST_RESTART if trio.current_time() - began > _LONGEST_RESTART else delay
                _log.exception("Supervisor %r crashed; again in %d s", hosted.supervisor.id, delay)
            await trio.sleep(delay)
            hosted.counts["restarts"] += 1
            delay = min(2 * delay, _LONGEST_RESTART)

    async def _send(self, hosted: _Hosted, command: Command) -> Sent:
        async with hosted.sending:
            try:
                sent = await self._try(hosted, attrs.evolve(command, actor=hosted.supervisor.id))
            except YuktaError as refusal:
                sent = Sent("rejected", str(refusal))
        hosted.counts[sent.outcome] += 1
        return sent

    async def _try(self, hosted: _Hosted, command: Command) -> Sent:
        runtime = self._runtime
        if (second := int(runtime.clock.now())) != hosted.second:
            hosted.second, hosted.sent_this_second = second, 0
        hosted.sent_this_second += 1
        if hosted.sent_this_second > self._settings.supervisor_rate:
            unsent = Sent("rate-limited", _RATE_LIMITED)
        elif self._settings.supervisor_dry_run:
            unsent = Sent("dry-run", _DRY_RUN)
        else:
            made = await runtime.bus.execute(command)
            return Sent("applied", None, made.record.id if made else None)
        command = runtime.bus.checked(command)
        run = runtime.live.get(command.execution_id)
        session_id = run.record.outline.session_id if run else None
        runtime.bus.audit(command, session_id, applied=False, reason=unsent.reason)
        return unsent

    async def review(self, command: Command, session_id: str | None) -> str | None:
        """The first reviewer's reason to deny *command*, if there is one."""
        for hosted in self._reviewers:
            if (reason := await _ask(hosted.supervisor, command)) is None:
                continue
            if not self._settings.supervisor_dry_run:
                return reason
            hosted.counts["dry-run"] += 1
            noted = f"{_DRY_RUN}: {hosted.supervisor.id} would deny this: {reason}"
            self._runtime.bus.audit(command, session_id, applied=False, reason=noted)
        return None

    def statuses(self) -> list[SupervisorStatus]:
        return [
            SupervisorStatus(
                each.supervisor.id,
                each.supervisor.kind,
                type(each.supervisor).__name__,
                each.supervisor.order,
                self._settings.supervisor_dry_run,
                self._settings.supervisor_rate,
                applied=each.counts["applied"],
                rejected=each.counts["rejected"],
                recorded=each.counts["dry-run"],
                rate_limited=each.counts["rate-limited"],
                dropped_events=each.feed.dropped if each.feed else 0,
                restarts=each.counts["restarts"],
            )
            for each in self._hosted
        ]


async def _ask(reviewer: Supervisor, command: Command) -> str | None:
    try:
        with trio.move_on_after(REVIEW_SECONDS):
            verdict = await reviewer.review(command)
            return None if verdict is None else str(verdict) or f"denied by {reviewer.id}"
        trouble = f"did not answer in {REVIEW_SECONDS} s"
    except BaseException as error:
        if not is_node_error(error):
            raise
        _log.exception("Supervisor %r failed to review %s", reviewer.id, command.name)
        trouble = "failed"
    # A broken reviewer must not leave an operator unable to stop a run.
    return None if command.is_stop else f"the review by {reviewer.id} {trouble}"


def _concerns(supervisor_id: str, event: events.Event) -> bool:
    if not isinstance(event, events.ControlOutcome):
        return True
    # Reacting to commands that were never sent, two supervisors could feed each other for ever.
    unsent = not event.applied and (event.reason or "").startswith((_RATE_LIMITED, _DRY_RUN))
    return event.actor != supervisor_id and not unsent
