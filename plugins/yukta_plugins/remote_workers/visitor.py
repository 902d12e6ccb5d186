"""A worker's dealings with one engine: claims, replies and heartbeats, all as visits."""

import functools
from collections.abc import Awaitable, Callable

import msgspec
import nats.errors
import trio
from msgspec import Raw

from yukta.plugin import Job
from yukta_plugins.remote_workers import wire
from yukta_plugins.remote_workers.link import LINK_ERRORS, RETRY_SECONDS, Link, log
from yukta_plugins.remote_workers.slots import Slots


class Visitor:
    """One visit at a time, so whatever happens during one goes with the next."""

    def __init__(
        self,
        link: Link,
        engine: str,
        me: wire.Presence,
        slots: Slots,
        start: Callable[[Callable[[], Awaitable[None]]], None],
        perform: Callable[[Job], Awaitable[None]],
    ) -> None:
        self._link, self._subject, self._me = link, wire.engine_subject(engine), me
        self._slots, self._start, self._perform = slots, start, perform
        self._claims: dict[int, None] = {}  # each has a slot
        self._jobs: dict[int, Job] = {}
        self._dropped: list[int] = []
        self._is_silent = self._lost_tickets = False
        self._has_news = trio.Event()

    @property
    def has_more_to_tell(self) -> bool:
        return bool(self._claims or self._jobs or self._dropped)

    def wake(self) -> None:
        self._has_news.set()

    def claim(self, order: int) -> None:
        if self._is_silent:  # its tickets would keep the slots from other engines
            return
        if order not in self._claims and order not in self._jobs:
            self._claims[order] = None
            self._slots.used += 1
            self.wake()

    def cancel(self) -> None:
        """The jobs are still held, so that the engine hears how they end."""
        for job in self._jobs.values():
            job.cancel()
        self._forget_claims(list(self._claims))

    def hand_back(self) -> None:
        """Drop what still runs. The engine finds it missing, and queues it again."""
        for order, job in list(self._jobs.items()):
            if not job.over:
                self._jobs.pop(order).cancel()
                self._dropped.append(order)
        self._forget_claims(list(self._claims))
        self.wake()

    async def serve(self) -> None:
        """Until there is nothing left to hold or to tell."""
        absent_for = 0.0
        while self._jobs or self._has_news.is_set():
            if not self._has_news.is_set():
                with trio.move_on_after(self._me.lease / 3):
                    await self._has_news.wait()
            self._has_news = trio.Event()
            began = trio.current_time()
            try:
                await self._visit()
                absent_for = 0
            except (*LINK_ERRORS, msgspec.DecodeError) as error:
                has_gone = isinstance(error, nats.errors.NoRespondersError)
                timed_out = isinstance(error, nats.errors.TimeoutError)
                self._is_silent = self._is_silent or timed_out
                self._forget_claims(list(self._claims))  # the engine replaces lost tickets
                if has_gone or (timed_out and await self._link.answers()):
                    absent_for += min(trio.current_time() - began, self._me.lease / 3)
                    absent_for += RETRY_SECONDS
                else:
                    absent_for = 0
                if absent_for > self._me.lease:
                    self._give_up()
                if has_gone and (absent_for > self._me.lease or not self._jobs):
                    return
                self.wake()
                await trio.sleep(RETRY_SECONDS)

    def _give_up(self) -> None:
        if count := sum(not job.over for job in self._jobs.values()):
            log.warning("Cancelling %d attempts, whose engine does not answer", count)
        self.hand_back()

    def _forget_claims(self, orders: list[int]) -> None:
        for order in orders:
            del self._claims[order]
            self._slots.release()

    async def _visit(self) -> None:
        if not self._link.is_up:
            raise ConnectionError
        me, jobs, (reports, held) = self._me, dict(self._jobs), self._gather()
        claims, dropped = list(self._claims), list(self._dropped)
        visit = wire.Visit(
            me.instance, me.id, me.lease, claims, held, reports, dropped, self._lost_tickets
        )
        ask = self._link.client.request
        heard = await self._link.call(
            functools.partial(ask, self._subject, wire.encode(visit), me.lease / 3)
        )
        answer = wire.read_answer(heard.data)
        del self._dropped[: len(dropped)]
        self._is_silent, self._lost_tickets = False, self._is_silent
        if self._lost_tickets:
            self.wake()
        for report in reports:
            for _ in report.replies:
                jobs[report.order].replies.popleft()
        for order in jobs.keys() - held.keys():
            self._jobs.pop(order, None)
        for order in answer.unwanted:
            jobs[order].cancel()
        for order, count in answer.read.items():
            jobs[order].note_read(count)
        for order in filter(self._claims.__contains__, visit.claims):
            if order in answer.calls:
                self._begin(order, bytes(answer.calls[order]))
            else:
                self._forget_claims([order])

    def _gather(self) -> tuple[list[wire.Report], dict[int, int]]:
        """As many replies as fit, and the jobs that are still to be heard from after those."""
        reports: list[wire.Report] = []
        held, room = {}, self._link.room - wire.ENTRY_BYTES * len(self._jobs)
        for order, job in self._jobs.items():
            replies: list[Raw] = []
            for reply in job.replies:
                if len(reply) >= room and (reports or replies):
                    self.wake()
                    break
                room -= len(reply) + 1
                replies.append(Raw(reply))
            if replies:
                reports.append(wire.Report(order, job.made - len(job.replies), replies))
            if not job.over or len(replies) < len(job.replies):
                held[order] = job.awaited
        if reports and reports[0].order in held:  # so that one busy stream cannot starve the rest
            self._jobs[reports[0].order] = self._jobs.pop(reports[0].order)
        return reports, held

    def _begin(self, order: int, call: bytes) -> None:
        del self._claims[order]
        job = self._jobs[order] = Job(call, self.wake, self._link.room, self._link.limit)

        async def run() -> None:
            await self._perform(job)
            self._slots.release()

        self._start(run)
