"""The worker: it announces itself, draws tickets, and drains when it is told to stop."""

import time
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence

import trio
from msgspec.structs import replace
from nats.aio.msg import Msg

from yukta import Invalid, Workflow
from yukta.plugin import PlacementHost
from yukta_plugins.remote_workers import wire
from yukta_plugins.remote_workers.drawing import draw
from yukta_plugins.remote_workers.link import Link, log
from yukta_plugins.remote_workers.settings import WorkerSettings
from yukta_plugins.remote_workers.slots import Slots
from yukta_plugins.remote_workers.visitor import Visitor

_TICK_SECONDS, _UNWIND_SECONDS, _HAND_BACK_SECONDS = 0.1, 2, 1


class RemoteWorker:
    def __init__(
        self,
        settings: WorkerSettings,
        host: PlacementHost,
        workflows: Mapping[str, Sequence[Workflow]],
    ) -> None:
        self._settings, self._slots = settings, Slots(settings.capacity)
        self._performer = performer = host.performer(settings.plugin_types, workflows)
        functions = [
            (pool, kind)
            for kind, pools in performer.functions.items()
            for pool in pools
            if pool in settings.pools
        ]
        served = [(pool, type) for pool in settings.pools for type in performer.types] + functions
        if not served:
            raise Invalid(
                "this worker would run nothing: set yukta.workers.plugin-types, or give a .py file"
                f" with functions that are placed in its pools ({', '.join(settings.pools)})"
            )
        self._me = wire.Presence(
            uuid.uuid4().hex,
            str(settings.id),
            settings.pools,
            tuple(sorted([*performer.types, *(["PYTHON"] if functions else [])])),
            frozenset(wire.queue_name(*each) for each in served),
            settings.capacity,
            time.time(),
            settings.lease.total_seconds(),
        )
        listeners = {
            wire.ROLL_CALL: lambda _: self._announce(),
            wire.worker_subject(self._me.instance): self._invited,
        }
        self._link = Link(settings, host, listeners, self._connected)
        self._drawing = trio.CancelScope()
        self._visitors: dict[str, Visitor] = {}

    async def serve(self, stop: Callable[[], Awaitable[object]]) -> None:
        """Until `stop()` returns, and the attempts that it holds then are over."""
        async with self._link.opened(), trio.open_nursery() as self._nursery:
            self._nursery.start_soon(self._keep_announcing)
            async with trio.open_nursery() as drawing:
                drawing.start_soon(self._keep_drawing)
                log.info("Worker %r serves %s", self._me.id, ", ".join(self._me.pools))
                await stop()
                drawing.cancel_scope.cancel()
            log.info("Draining; another signal ends the attempts in flight at once")
            self._announce(draining=True)
            await self._drain()
            self._announce(gone=True)
            self._nursery.cancel_scope.cancel()

    def _connected(self) -> None:
        self._announce()
        self._drawing.cancel()  # a server that was restarted answers no earlier request

    async def _keep_drawing(self) -> None:
        while True:
            async with trio.open_nursery() as nursery:
                self._drawing = nursery.cancel_scope
                for queue in self._me.queues:
                    nursery.start_soon(draw, self._link, queue, self._slots, self._take)

    async def _drain(self) -> None:
        with trio.move_on_after(self._settings.drain_timeout.total_seconds()):
            await self._until_idle()
        for visitor in self._visitors.values():
            visitor.cancel()
        with trio.move_on_after(_UNWIND_SECONDS):
            await self._until_idle()
        if self._slots.used:
            log.warning("Leaving %d attempts that did not end when cancelled", self._slots.used)
        for visitor in self._visitors.values():
            visitor.hand_back()
        with trio.move_on_after(_HAND_BACK_SECONDS):
            await self._until_all_is_told()

    async def _until_idle(self) -> None:
        await self._slots.wait_until_free(self._slots.capacity)
        await self._until_all_is_told()

    async def _until_all_is_told(self) -> None:
        while any(each.has_more_to_tell for each in self._visitors.values()):
            await trio.sleep(_TICK_SECONDS / 5)

    def _announce(self, **changes: bool) -> None:
        self._me = replace(self._me, used_slots=self._slots.used, **changes)
        self._link.publish(wire.PRESENCE, wire.encode(self._me))

    async def _keep_announcing(self) -> None:
        while True:
            with trio.move_on_after(self._me.lease / 3):
                while self._slots.used == self._me.used_slots:
                    await trio.sleep(_TICK_SECONDS)
            self._announce()
            await trio.lowlevel.checkpoint()

    def _invited(self, message: Msg) -> None:
        if visitor := self._visitors.get(message.data.decode()):
            visitor.wake()

    def _take(self, ticket: wire.Ticket) -> None:
        if (visitor := self._visitors.get(ticket.engine)) is None:
            work = self._slots, self._nursery.start_soon, self._performer.perform
            visitor = Visitor(self._link, ticket.engine, self._me, *work)
            self._visitors[ticket.engine] = visitor
            self._nursery.start_soon(self._visit, ticket.engine)
        visitor.claim(ticket.order)

    async def _visit(self, engine: str) -> None:
        await self._visitors[engine].serve()
        del self._visitors[engine]
