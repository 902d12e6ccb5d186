"""An HTTP client that outlasts the server's deaths, and that can vanish at any point."""

import contextlib
import json
import socket
import struct
from urllib.parse import urlencode

import h11
import trio
import trio_websocket

_BROKEN = (OSError, trio.BrokenResourceError, h11.RemoteProtocolError)
_SOCKET_BROKEN = (trio_websocket.ConnectionClosed, trio_websocket.HandshakeError)
_KEPT_SECONDS = 2  # well within the server's patience with an idle connection


class Lost(Exception):
    """The server was killed before it had answered."""


@contextlib.contextmanager
def excused_by_death(life):
    try:
        yield
    except* (*_BROKEN, *_SOCKET_BROKEN) as broken:
        assert life.over.is_set(), f"a living server broke a connection: {broken.exceptions[0]!r}"
    else:
        return
    raise Lost


class Connection:
    def __init__(self, stream, life):
        self._others = life.connections
        self._others.add(self)
        self.stream, self._http, self.last_used = stream, h11.Connection(h11.CLIENT), 0

    @classmethod
    async def to(cls, life):
        return cls(await trio.open_tcp_stream("127.0.0.1", life.port), life)

    async def send(self, method, path, body=None, headers=None):
        data = b"" if body is None else json.dumps(body).encode()
        usual = {"Host": "localhost", "Content-Type": "application/json"}
        pairs = [*(usual | {"Content-Length": str(len(data))} | (headers or {})).items()]
        request = h11.Request(method=method, target=path, headers=pairs)
        parts = request, h11.Data(data=data), h11.EndOfMessage()
        await self.stream.send_all(b"".join(map(self._http.send, parts)))

    async def head(self):
        return await self._next()

    async def read(self):
        """The next part of the body, or nothing at its end."""
        event = await self._next()
        return bytes(event.data) if isinstance(event, h11.Data) else b""

    async def _next(self):
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self.stream.receive_some())
        return event

    def keep_for(self, life):
        if life.over.is_set() or self._http.their_state is not h11.DONE:
            return self.close()
        self._http.start_next_cycle()
        self.last_used = trio.current_time()
        return life.idle_connections.append(self)

    def close(self, rudely=False):
        if rudely and self.stream.socket.fileno() >= 0:  # a reset, with no goodbye
            self.stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.stream.socket.close()
        self._others.discard(self)


class Client:
    def __init__(self, server, counts):
        self.server, self.counts = server, counts

    async def once(self, method, path, body=None, headers=None, **query):
        """The data of a reply that must be a success, and its headers. Raises `Lost`."""
        life, data = await self.server.life(), b""
        idle = life.idle_connections
        while idle and trio.current_time() - idle[0].last_used > _KEPT_SECONDS:
            idle.pop(0).close()
        self.counts["requests"] += 1
        with excused_by_death(life), contextlib.ExitStack() as unless_whole:
            connection = idle.pop() if idle else await Connection.to(life)
            unless_whole.callback(connection.close)
            await connection.send(method, f"{path}?{urlencode(query)}", body, headers)
            head = await connection.head()
            while part := await connection.read():
                data += part
            unless_whole.pop_all()
        connection.keep_for(life)
        assert head.status_code < 300, f"{method} {path} gave {head.status_code}: {data[:400]}"
        reply = json.loads(data)
        return reply.get("data", reply), dict(head.headers)

    async def insist(self, *request, **query):
        """Like `once`, for a request that is safe to repeat."""
        while True:
            with contextlib.suppress(Lost):
                return await self.once(*request, **query)
            self.counts["replies lost to a kill"] += 1

    async def get(self, path, **query):
        return (await self.insist("GET", path, **query))[0]

    async def all_runs(self, **query):
        runs = []
        while True:
            page, headers = await self.insist("GET", "/api/executions", limit=1000, **query)
            runs += page
            if b"x-next-cursor" not in headers:
                return runs
            query["cursor"] = headers[b"x-next-cursor"].decode()

    @contextlib.asynccontextmanager
    async def connected(self, rudely=False):
        """A connection of its own. Raises `Lost`."""
        life = await self.server.life()
        with excused_by_death(life):
            connection = await Connection.to(life)
            try:
                yield connection
            finally:
                connection.close(rudely)

    @contextlib.asynccontextmanager
    async def socket(self, rudely=False):
        life = await self.server.life()

        async def break_at_death():  # trio-websocket waits for ever for a handshake that is cut off
            await life.over.wait()
            raise trio.BrokenResourceError

        async with self.connected(rudely) as connection, trio.open_nursery() as nursery:
            nursery.start_soon(break_at_death)
            yield await trio_websocket.wrap_client_stream(
                nursery, connection.stream, "localhost", "/engine/ws", max_message_size=1 << 26
            )
            nursery.cancel_scope.cancel()
