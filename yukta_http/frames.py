"""Sending a WebSocket's small messages together.

hypercorn takes two turns of the loop and a system call for each. A busy run gets a whole time
slice at every turn, so its watchers would fall behind it.
"""

from collections.abc import Awaitable, Callable
from typing import Any

import trio
from wsproto.frame_protocol import FrameProtocol

from yukta_http.gate import App, Receive, Send

_ENOUGH = 1 << 16


class Frames:
    """*write* must keep the order of its calls, among them and with those that *send* makes."""

    def __init__(self, send: Send, write: Callable[[bytes], Awaitable[None]]) -> None:
        self._send, self._write = send, write
        # Uncompressed, which a message may be even where compression was agreed on.
        self._protocol = FrameProtocol(client=False, extensions=[])
        self._unsent, self._arrived = bytearray(), trio.lowlevel.ParkingLot()

    async def serve(self, app: App, scope: Any, receive: Receive) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._flush_when_idle)
            await app(scope, receive, self._take)
            nursery.cancel_scope.cancel()

    async def _take(self, message: Any) -> None:
        text = message.get("text") if message["type"] == "websocket.send" else None
        if text is None or len(text) > _ENOUGH:
            await self._flush()
            return await self._send(message)
        self._unsent += self._protocol.send_data(text)
        if len(self._unsent) > _ENOUGH:
            return await self._flush()
        if self._arrived:
            self._arrived.unpark_all()
        return None

    async def _flush(self) -> None:
        if self._unsent:
            data, self._unsent = bytes(self._unsent), bytearray()
            await self._write(data)

    async def _flush_when_idle(self) -> None:
        while True:
            while not self._unsent:
                await self._arrived.park()
            await self._flush()
