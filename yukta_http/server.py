"""Serving an app with hypercorn's protocols, on connections that we accept ourselves.

hypercorn's own trio server lets an error in one connection end them all, cannot cancel a write to
a client that has stopped reading, and keeps a closed connection until its keep-alive ends.
"""

import contextlib
import logging
import math
from collections.abc import AsyncIterator, Sequence
from typing import Any, cast

import trio
from hypercorn.config import Config
from hypercorn.events import RawData
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.utils import wrap_app

from yukta_http.frames import Frames
from yukta_http.gate import App, Receive, Send
from yukta_http.websocket.connection import MAX_MESSAGE

_KEEP_ALIVE_SECONDS, _WRITE_SECONDS, _GRACE_SECONDS = 30, 60, 2
_SOCKET_WRITE_SECONDS, _PING_SECONDS, _SILENCE_SECONDS = 10, 54, 60
_CLOSE_FRAME, _PIECE, _HEAD_BYTES = b"\x88", 1 << 18, 1 << 16
_log = logging.getLogger("yukta.http")


class _Connection:
    """The stream that hypercorn is given, with a bound on every wait for the client."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self._stream, self.socket = stream, stream.socket
        self.scope = trio.CancelScope()
        self._is_websocket = self._said_goodbye = False

    def become_websocket(self) -> None:
        self._is_websocket = True
        self._end_in(_SILENCE_SECONDS)

    def _end_in(self, seconds: float) -> None:
        self.scope.deadline = trio.current_time() + seconds

    async def receive_some(self, most: int) -> bytes:
        try:
            data = await self._stream.receive_some(most)
            while data and self._said_goodbye:  # hypercorn would go on buffering it
                data = await self._stream.receive_some(most)
        except (trio.BrokenResourceError, trio.ClosedResourceError):
            data = b""
        if not data:
            self._end_in(0.1)
        elif self._is_websocket:
            self._end_in(_SILENCE_SECONDS)
        return data

    async def send_all(self, data: bytes) -> None:
        if self._said_goodbye:  # no frame may follow that one
            return
        if self._is_websocket and data.startswith(_CLOSE_FRAME):
            self._said_goodbye = True
            self._end_in(1)
        seconds = _SOCKET_WRITE_SECONDS if self._is_websocket else _WRITE_SECONDS
        for start in range(0, len(data), _PIECE):
            with trio.move_on_after(seconds) as patience:
                await self._stream.send_all(data[start : start + _PIECE])
            if patience.cancelled_caught:
                self.abort()
                raise trio.BrokenResourceError("the client has stopped reading")

    async def send_eof(self) -> None:
        await self._stream.send_eof()

    async def aclose(self) -> None:
        self.socket.close()
        self._end_in(0.1)

    def abort(self) -> None:
        self.socket.close()
        self.scope.cancel()


class Server:
    def __init__(self, listeners: Sequence[trio.SocketListener], nursery: trio.Nursery) -> None:
        self._listeners, self._nursery = list(listeners), nursery
        self._context, self._accepting = WorkerContext(None), trio.CancelScope()
        self._connections: set[_Connection] = set()
        self._config = Config.from_mapping(
            errorlog=_log,
            h11_max_incomplete_size=_HEAD_BYTES,
            include_server_header=False,
            keep_alive_timeout=_KEEP_ALIVE_SECONDS,
            keep_alive_max_requests=math.inf,
            websocket_max_message_size=MAX_MESSAGE,
            websocket_ping_interval=_PING_SECONDS,
        )

    def serve(self, app: App) -> None:
        async def noting_websockets(scope: Any, receive: Receive, send: Send) -> None:
            if scope["type"] != "websocket" or scope["http_version"] != "1.1":
                return await app(scope, receive, send)
            scope["state"]["connection"].become_websocket()
            return await Frames(send, scope["state"]["write"]).serve(app, scope, receive)

        self._app = wrap_app(noting_websockets, 0, "asgi")
        self._nursery.start_soon(self._accept)

    async def _accept(self) -> None:
        with self._accepting:
            await trio.serve_listeners(self._talk, self._listeners, handler_nursery=self._nursery)

    async def _talk(self, stream: trio.SocketStream) -> None:
        self._connections.add(connection := _Connection(stream))

        async def write(data: bytes) -> None:
            await server.protocol_send(RawData(data))

        state: Any = {"connection": connection, "write": write}
        server = TCPServer(self._app, self._config, self._context, state, cast(Any, connection))
        try:
            with connection.scope:
                await server
        except Exception as error:
            _log.warning("A connection broke: %.200r", error)
        finally:
            self._connections.remove(connection)

    async def stop(self) -> None:
        """Replies that are under way get a moment to leave."""
        self._accepting.cancel()
        try:
            await self._context.terminated.set()
            with trio.move_on_after(_GRACE_SECONDS):
                while self._connections:
                    await trio.sleep(0.01)
        finally:
            for connection in self._connections:
                connection.abort()


@contextlib.asynccontextmanager
async def open_server(listeners: Sequence[trio.SocketListener]) -> AsyncIterator[Server]:
    async with trio.open_nursery() as nursery:
        server = Server(listeners, nursery)
        try:
            yield server
        finally:
            await server.stop()
