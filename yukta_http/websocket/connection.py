"""One client's socket: its subscriptions, and one bounded queue of all that it is to be sent."""

import logging
from collections import deque
from typing import Annotated, Any

import msgspec
import quart
import trio

import yukta
from yukta import events
from yukta_http.access import KEY_PROTOCOL, Role
from yukta_http.call import Call
from yukta_http.websocket.hub import CATALOG, CLUSTER, Numbered
from yukta_http.websocket.state import State, catalog_state, cluster_state, flow_state
from yukta_http.websocket.vocabulary import OTHER_NAMES, SOURCES

MAX_MESSAGE = 64 << 10
_QUEUE_BYTES, _MOST_AGGREGATES = 32 << 20, 10_000
_TOO_BIG, _FAILED, _TRY_AGAIN = 1009, 1011, 1013
_SHUTTING_DOWN, _LAST_EVENTS_SECONDS = (1001, "The server is shutting down"), 1
_log = logging.getLogger("yukta.http")


class _Named(msgspec.Struct):
    sub_id: Annotated[str, msgspec.Meta(min_length=1, max_length=256)]


class _Wanted(_Named):
    aggregate_ids: list[tuple[str, ...]] | None = None
    event_types: list[str] | None = None
    include_state: bool | None = None


class _Subscribe(msgspec.Struct, tag="subscribe"):
    data: _Wanted


class _Unsubscribe(msgspec.Struct, tag="unsubscribe"):
    data: _Named


_decode = msgspec.json.Decoder(_Subscribe | _Unsubscribe).decode


class _Subscription:
    def __init__(self, connection: "_Connection", wanted: _Wanted) -> None:
        self._connection, self._call, self.id = connection, connection.call, wanted.sub_id
        self._with_state, self.aggregates = wanted.include_state, wanted.aggregate_ids or []
        self._types = {OTHER_NAMES.get(name, name) for name in wanted.event_types or ()}
        self.floors: dict[tuple[str, ...], int] = {}  # events below these are part of the state
        everything = not self.aggregates or () in self.aggregates
        self._runs: set[str | None] = {id[1] for id in self.aggregates if _is_one_flow(id)}
        if everything or ("flow",) in self.aggregates:
            self._runs = {None}
        names = self._types & SOURCES.keys() if self._types else SOURCES
        # The hub needs a run's first and last events to count the rest.
        kinds = [events.WorkflowStatusChanged, events.RunOver]
        sources = [*kinds, *(kind for name in names for kind in SOURCES[name])]
        observe = self._call.engine.observe
        self._observations = [observe(self._hear, execution=id, types=sources) for id in self._runs]
        if everything or CATALOG in self.aggregates:
            self._observations.append(observe(self._hear, types=[events.NodeTypeChanged]))
        for id in self._runs:
            self._call.service.hub.watch(id)

    def close(self) -> None:
        for observation in self._observations:
            observation.close()
        for id in self._runs:
            self._call.service.hub.unwatch(id)
        self._observations, self._runs = [], set()

    def _hear(self, event: events.Event) -> None:
        for each in self._call.service.hub.tell(event):
            if (not self._types or each.type in self._types) and self._call.caller.sees(
                each.session_id
            ):
                self._connection.put((self, each), each.size)

    async def acknowledgement(self) -> State:
        """Made when its turn comes to be sent. The subscription has listened since before that."""
        items = None
        if self._with_state:
            read = [(id, await self._state(id)) for id in self.aggregates]
            items = [{"id": id, "data": s[0], "sequence": s[1]} for id, s in read if s is not None]
        return {"type": "subscribed", "sub_id": self.id, "items": items}

    async def _state(self, id: tuple[str, ...]) -> tuple[State | None, int] | None:
        engine, hub, caller = self._call.engine, self._call.service.hub, self._call.caller
        await trio.lowlevel.checkpoint()
        if id == CLUSTER and caller.sees(None):
            return cluster_state(engine), 0
        if id == CATALOG and caller.sees(None):
            self.floors[id] = hub.catalog_sequence
            return catalog_state(engine, hub.catalog_updated), self.floors[id]
        if not _is_one_flow(id):
            return None, 0
        try:
            run = await engine.execution(id[1])
        except yukta.NotFound:
            return None
        if not caller.sees(run.session_id):
            return None
        # With no wait in between, so that the number is that of this very state.
        now, is_over = run.peek(), engine.live_execution(run.id) is None
        self.floors[id] = hub.next_sequence(now, is_over or not self._runs)
        return await flow_state(engine, run, now, is_over), self.floors[id]


def _is_one_flow(id: tuple[str, ...]) -> bool:
    return len(id) == 2 and id[0] == "flow"


_Outgoing = State | _Subscription | tuple[_Subscription, Numbered] | None  # None is the end


class _Connection:
    def __init__(self, call: Call, socket: quart.Websocket) -> None:
        self.call, self._socket = call, socket
        self._subscriptions: dict[str, _Subscription] = {}
        self._aggregates = self._queued_bytes = 0
        self._queue: deque[tuple[_Outgoing, int]] = deque()
        self._arrived = trio.lowlevel.ParkingLot()
        self._scope, self._farewell = trio.CancelScope(), (1000, "")

    async def serve(self) -> None:
        # Nothing is ever heard of this type, but the engine closes all who listen.
        with self._scope, self.call.engine.events(types=[]) as engine_life:
            try:
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._guarded, self._read)
                    nursery.start_soon(self._guarded, self._write)
                    await engine_life.next_batch()
                    # The runs that ended during the shutdown have their last events in the queue.
                    self.put(None, 0)
                    await trio.sleep(_LAST_EVENTS_SECONDS)
                    self._end(*_SHUTTING_DOWN)
            finally:
                for subscription in self._subscriptions.values():
                    subscription.close()
        await self._socket.close(*self._farewell)

    async def _guarded(self, work: Any) -> None:
        try:
            await work()
        except Exception as error:
            unexpected = None if isinstance(error, yukta.Unavailable) else error
            _log.warning("A WebSocket is closed: %r", error, exc_info=unexpected)
            self._end(_FAILED, "The state could not be read")

    def _end(self, code: int, reason: str) -> None:
        if not self._scope.cancel_called:
            self._farewell = code, reason
            self._queue.clear()
            self._scope.cancel()

    def put(self, outgoing: _Outgoing, size: int) -> None:
        if self._queue and self._queued_bytes + size > _QUEUE_BYTES:
            self._end(_TRY_AGAIN, "Too slow a reader; subscribe again with include_state")
        if not self._scope.cancel_called:
            self._queue.append((outgoing, size))
            self._queued_bytes += size
            self._arrived.unpark_all()

    async def _read(self) -> None:
        while True:
            text = await self._socket.receive() or ""
            data = text.encode() if isinstance(text, str) else text
            if len(data) > MAX_MESSAGE:
                return self._end(_TOO_BIG, f"A message has at most {MAX_MESSAGE} bytes")
            try:
                self._obey(_decode(data), len(data))
            except (msgspec.DecodeError, RecursionError, UnicodeError, yukta.OverLimit) as error:
                self.put({"type": "error", "message": str(error)[:500]}, 1000)

    def _obey(self, request: _Subscribe | _Unsubscribe, size: int) -> None:
        id = request.data.sub_id
        old = self._subscriptions.get(id)
        weight = self._aggregates - (max(len(old.aggregates), 1) if old else 0)
        if isinstance(request, _Unsubscribe):
            self._subscriptions.pop(id, None)
            self.put({"type": "unsubscribed", "sub_id": id}, 1000)
        else:
            weight += max(len(request.data.aggregate_ids or ()), 1)
            if weight > _MOST_AGGREGATES:
                limit = f"A connection follows at most {_MOST_AGGREGATES} aggregates"
                raise yukta.OverLimit(limit, "limit")
            self._subscriptions[id] = _Subscription(self, request.data)
            self.put(self._subscriptions[id], 1000 + size)
        self._aggregates = weight
        if old is not None:
            old.close()

    async def _write(self) -> None:
        while True:
            while not self._queue:
                await self._arrived.park()
            outgoing, size = self._queue.popleft()
            self._queued_bytes -= size
            if outgoing is None:
                return self._end(*_SHUTTING_DOWN)
            if isinstance(outgoing, _Subscription):
                outgoing = await outgoing.acknowledgement()
            elif isinstance(outgoing, tuple):
                if outgoing[1].sequence < outgoing[0].floors.get(outgoing[1].id, 0):
                    continue
                outgoing = await _frame_of(*outgoing)
            await self._socket.send(msgspec.json.encode(outgoing).decode())


async def _frame_of(subscription: _Subscription, event: Numbered) -> State:
    return {
        "type": event.type,
        "sub_id": subscription.id,
        "id": event.id,
        "data": event.data | (await event.more_data() if event.more_data else {}),
        "timestamp": int(event.time.timestamp() * 1000),
        "sequence": event.sequence,
    }


async def serve_socket(call: Call, socket: quart.Websocket) -> None:
    call.caller.require(Role.VIEWER)
    call.hold_stream()
    # A browser gives up unless one of its protocols is chosen, and its key may be the only one.
    offered = socket.requested_subprotocols
    ours = [each for each in sorted(offered) if each == "yukta" or each.startswith(KEY_PROTOCOL)]
    await socket.accept(subprotocol=ours[0] if ours else None)
    await _Connection(call, socket).serve()
