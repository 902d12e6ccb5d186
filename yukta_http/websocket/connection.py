"""One client's socket: its subscriptions, and one bounded queue of all that it is to be sent."""

import logging
from collections import deque
from typing import Any

import msgspec
import quart
import trio

import yukta
from yukta_http.access import KEY_PROTOCOL, Role
from yukta_http.call import Call
from yukta_http.websocket.hub import Numbered
from yukta_http.websocket.state import State
from yukta_http.websocket.subscription import Named, Subscription, Wanted

MAX_MESSAGE = 64 << 10
_QUEUE_BYTES, _MOST_AGGREGATES = 128 << 20, 10_000
_TOO_BIG, _FAILED, _TRY_AGAIN = 1009, 1011, 1013
_SHUTTING_DOWN, _LAST_EVENTS_SECONDS = (1001, "The server is shutting down"), 1
_log = logging.getLogger("yukta.http")


class _Subscribe(msgspec.Struct, tag="subscribe"):
    data: Wanted


class _Unsubscribe(msgspec.Struct, tag="unsubscribe"):
    data: Named


_decode = msgspec.json.Decoder(_Subscribe | _Unsubscribe).decode


_Outgoing = State | Subscription | tuple[Subscription, Numbered] | None  # None is the end


class _Connection:
    def __init__(self, call: Call, socket: quart.Websocket) -> None:
        self.call, self._socket = call, socket
        self._subscriptions: dict[str, Subscription] = {}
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
        weight = self._aggregates - (old.weight if old else 0)
        if isinstance(request, _Unsubscribe):
            self._subscriptions.pop(id, None)
            self.put({"type": "unsubscribed", "sub_id": id}, 1000)
        else:
            weight += request.data.weight
            if weight > _MOST_AGGREGATES:
                limit = f"At most {_MOST_AGGREGATES} aggregates at once, with all runs as 100"
                raise yukta.OverLimit(limit, "limit")
            self._subscriptions[id] = Subscription(self.call, request.data, self.put)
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
            if isinstance(outgoing, Subscription):
                outgoing = await self._acknowledgement(outgoing)
            elif isinstance(outgoing, tuple):
                outgoing = await outgoing[0].frame_of(outgoing[1])
            if outgoing is not None:
                await self._socket.send(msgspec.json.encode(outgoing).decode())

    async def _acknowledgement(self, subscription: Subscription) -> State:
        try:
            return await subscription.acknowledgement()
        except yukta.OverLimit as error:
            subscription.close()
            self._queue = deque(each for each in self._queue if not _is_for(each[0], subscription))
            self._queued_bytes = sum(size for _, size in self._queue)
            return {"type": "error", "sub_id": subscription.id, "message": str(error)}


def _is_for(outgoing: _Outgoing, subscription: Subscription) -> bool:
    return isinstance(outgoing, tuple) and outgoing[0] is subscription


async def serve_socket(call: Call, socket: quart.Websocket) -> None:
    call.caller.require(Role.VIEWER)
    call.hold_stream()
    # A browser gives up unless one of its protocols is chosen, and its key may be the only one.
    offered = socket.requested_subprotocols
    ours = [each for each in sorted(offered) if each == "yukta" or each.startswith(KEY_PROTOCOL)]
    await socket.accept(subprotocol=ours[0] if ours else None)
    await _Connection(call, socket).serve()
