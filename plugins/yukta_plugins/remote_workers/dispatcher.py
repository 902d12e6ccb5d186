"""The engine's side: it queues tickets, hands calls to the workers that claim them, and listens."""

import contextlib
import functools
import itertools
import uuid
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator

import attrs
import trio
from msgspec import Raw
from nats.aio.msg import Msg

from yukta import BadInput, Worker
from yukta.plugin import Order, Placement, PlacementHost, WorkerLost
from yukta_plugins.remote_workers import wire
from yukta_plugins.remote_workers.link import LINK_ERRORS, Link, log
from yukta_plugins.remote_workers.roster import Roster
from yukta_plugins.remote_workers.settings import WorkerSettings

_TICK_SECONDS, _RECOUNT_SECONDS, _OVERTAKEN_SECONDS = 0.1, 1, 10
_ROLL_CALL_SECONDS, _UNWIND_SECONDS = 0.5, 1
_queue_name = functools.lru_cache(maxsize=4096)(wire.queue_name)


@attrs.define(eq=False)
class _Holder:
    """A worker that has some of this engine's orders."""

    instance: str
    id: str
    lease: float
    expires: float = 0
    out_of_reach: bool = False
    errands: set["_Errand"] = attrs.Factory(set)
    turned_away: dict[int, None] = attrs.Factory(dict)  # suspects, while it has another


@attrs.define(eq=False)
class _Errand:
    number: int
    order: Order
    queue: str
    queued_at: float = 0
    holder: _Holder | None = None
    replies: deque[Raw] = attrs.Factory(deque)
    received: int = 0
    awaited: int = 0
    wanted: bool = True
    over: bool = False
    lost: bool = False
    dropped: bool = False
    changed: trio.lowlevel.ParkingLot = attrs.Factory(trio.lowlevel.ParkingLot)

    @property
    def read(self) -> int:
        return self.received - len(self.replies)


class Dispatcher(Placement):
    def __init__(self, settings: WorkerSettings) -> None:
        self._settings, self._instance = settings, uuid.uuid4().hex
        self._numbers = itertools.count()
        self._errands: dict[int, _Errand] = {}
        self._unclaimed: dict[int, _Errand] = {}  # the oldest ticket first
        self._not_deferred: dict[int, _Errand] = {}  # of those
        self._latest_claimed: dict[str, float] = {}  # by queue: when that ticket was queued
        self._holders: dict[str, _Holder] = {}
        # Seconds in which workers could be heard, so that no outage or stall here ends a lease.
        self._now = 0.0

    @contextlib.asynccontextmanager
    async def opened(self, host: PlacementHost) -> AsyncIterator[None]:
        self._roster = Roster(host)
        listeners = {
            wire.engine_subject(self._instance): self._receive,
            wire.PRESENCE: lambda heard: self._roster.hear(
                wire.read_presence(heard.data), self._now
            ),
        }
        self._link = Link(self._settings, host, listeners, self._connected)
        async with self._link.opened(), trio.open_nursery() as nursery:
            nursery.start_soon(self._keep_time)
            nursery.start_soon(self._replace_lost_tickets)
            try:
                yield
            finally:
                for errand in list(self._errands.values()):
                    self._end(errand)
            nursery.cancel_scope.cancel()

    def workers(self) -> list[Worker]:
        return self._roster.workers()

    async def carry(self, order: Order) -> AsyncGenerator[bytes, None]:
        if (size := len(order.call)) > self._link.room:
            raise BadInput(f"the message, of {size} bytes, does not fit {self._link.limit}")
        errand = _Errand(next(self._numbers), order, _queue_name(order.pool, order.kind))
        self._errands[errand.number] = self._not_deferred[errand.number] = errand
        self._enqueue(errand)
        try:
            while errand.replies or not errand.over:
                if not errand.replies:
                    await errand.changed.park()
                    continue
                yield bytes(errand.replies.popleft())
                if 0 < errand.awaited <= errand.read:
                    errand.awaited = 0
                    self._invite(errand)
            if errand.lost and errand.holder is not None:
                raise WorkerLost(f"the worker {errand.holder.id!r} fell silent")
        finally:
            errand.wanted = False
            try:
                if errand.holder is not None and not errand.over:
                    await self._call_off(errand)
                    if errand.lost or errand.dropped or not errand.over:
                        order.end_unknown()
            finally:
                self._end(errand)
            for reply in errand.replies:
                order.replied_late(bytes(reply))

    async def _call_off(self, errand: _Errand) -> None:
        """Give it a moment to clean up, so that a retry does not overlap it."""
        self._invite(errand)
        unheard_for = 0
        while not errand.over:
            with trio.move_on_after(_UNWIND_SECONDS, shield=True):
                while not errand.over:
                    await errand.changed.park()
            if errand.over or not errand.order.needs_its_end:
                break
            if errand.holder is None or not errand.holder.out_of_reach:
                unheard_for = 0
                continue
            if not unheard_for:
                log.warning("Waiting for NATS, to hear whether a cancelled attempt needs its undo")
            if (unheard_for := unheard_for + _UNWIND_SECONDS) > errand.holder.lease:
                break

    def _invite(self, errand: _Errand) -> None:
        assert errand.holder is not None
        self._link.publish(wire.worker_subject(errand.holder.instance), self._instance.encode())

    def _enqueue(self, errand: _Errand) -> None:
        self._unclaimed.pop(errand.number, None)
        self._unclaimed[errand.number], errand.queued_at = errand, self._now
        ticket = wire.encode(wire.Ticket(self._instance, errand.number))
        self._link.publish(wire.queue_subject(errand.queue), ticket)

    def _end(self, errand: _Errand) -> None:
        errand.over = True
        for index in (self._errands, self._unclaimed, self._not_deferred):
            index.pop(errand.number, None)
        if errand.holder is not None:
            errand.holder.errands.discard(errand)
            if errand.order.suspect:
                self._call_next_suspect(errand.holder)
        errand.changed.unpark_all()

    def _call_next_suspect(self, holder: _Holder) -> None:
        for number in list(holder.turned_away):
            del holder.turned_away[number]
            if errand := self._unclaimed.get(number):
                self._enqueue(errand)
                break

    def _receive(self, message: Msg) -> None:
        visit = wire.read_visit(message.data)
        if (holder := self._holders.get(visit.instance)) is None:
            holder = self._holders[visit.instance] = _Holder(visit.instance, visit.id, visit.lease)
        holder.expires = self._now + visit.lease
        if holder.out_of_reach:
            holder.out_of_reach = False
            for each in holder.errands:
                each.order.began()
        for report in visit.reports:
            if (errand := self._errands.get(report.order)) in holder.errands:
                assert errand is not None
                news = report.replies[errand.received - report.first :]
                errand.replies += news
                errand.received += len(news)
                errand.changed.unpark_all()
        for errand in [each for each in holder.errands if each.number not in visit.held]:
            errand.dropped = errand.number in visit.dropped
            self._end(errand)
        answer = wire.Answer(self._grant(visit.claims, holder), [], {})
        for number, awaited in visit.held.items():
            errand = self._errands.get(number)
            if errand is None or errand.holder is not holder or not errand.wanted:
                answer.unwanted.append(number)
            elif awaited:
                answer.read[number] = errand.read
                errand.awaited = awaited if errand.read < awaited else 0
        self._link.publish(message.reply, wire.encode(answer))
        if visit.lost_tickets:
            self._enqueue_all()

    def _grant(self, claims: list[int], holder: _Holder) -> dict[int, Raw]:
        calls: dict[int, Raw] = {}
        room = self._link.room
        for errand in filter(None, map(self._unclaimed.get, claims)):
            if errand.order.suspect and any(each.order.suspect for each in holder.errands):
                holder.turned_away[errand.number] = None
                continue
            if calls and len(errand.order.call) > room:
                self._enqueue(errand)
                continue
            room -= len(errand.order.call) + wire.ENTRY_BYTES
            calls[errand.number], errand.holder = Raw(errand.order.call), holder
            holder.errands.add(errand)
            self._latest_claimed[errand.queue] = errand.queued_at
            del self._unclaimed[errand.number]
            self._not_deferred.pop(errand.number, None)
            errand.order.began()
        return calls

    def _connected(self) -> None:
        self._allow_for_outage()
        self._link.publish(wire.ROLL_CALL)
        self._enqueue_all()

    def _enqueue_all(self) -> None:
        for errand in list(self._unclaimed.values()):
            self._enqueue(errand)

    def _allow_for_outage(self) -> None:
        """No worker could be heard, so the silence counts against no lease and no clock."""
        self._roster.renew(self._now)
        for holder in self._holders.values():
            holder.expires, holder.out_of_reach = self._now + holder.lease, True
            for errand in holder.errands:
                errand.order.out_of_reach()

    async def _keep_time(self) -> None:
        while True:
            await trio.sleep(_TICK_SECONDS)
            if not await self._link.answers():
                self._allow_for_outage()
                continue
            self._now += _TICK_SECONDS
            self._roster.expire(self._now)
            for holder in [each for each in self._holders.values() if each.expires < self._now]:
                del self._holders[holder.instance]
                for errand in list(holder.errands):
                    errand.lost = True
                    self._end(errand)
            if self._now > _ROLL_CALL_SECONDS:
                self._tell_of_waits()

    def _tell_of_waits(self) -> None:
        free_slots = functools.cache(self._roster.free_slots)
        for errand in list(self._not_deferred.values()):
            waited = self._now - errand.queued_at > 1.5 * _TICK_SECONDS
            if waited and not (free := free_slots(errand.queue)):
                del self._not_deferred[errand.number]
                errand.order.deferred(unserved=free is None)

    async def _replace_lost_tickets(self) -> None:
        """One is lost if its queue is empty, or if much later ones have been drawn."""
        while True:
            await trio.sleep(_RECOUNT_SECONDS)
            due = self._now - _RECOUNT_SECONDS / 2
            waiting = [each for each in self._unclaimed.values() if each.queued_at < due]
            if not (waiting and self._link.is_up):
                continue
            try:
                lengths = await self._link.call(self._queue_lengths)
            except LINK_ERRORS:
                continue
            for errand in waiting:
                lead = self._latest_claimed.get(errand.queue, 0) - errand.queued_at
                is_empty = not lengths.get(wire.queue_subject(errand.queue))
                if errand.number in self._unclaimed and (is_empty or lead > _OVERTAKEN_SECONDS):
                    self._enqueue(errand)

    async def _queue_lengths(self) -> dict[str, int]:
        await self._link.make_stream()
        stream = self._link.client.jetstream()
        info = await stream.stream_info(wire.STREAM, subjects_filter=wire.queue_subject("*"))
        return info.state.subjects or {}
