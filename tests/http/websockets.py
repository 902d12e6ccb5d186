"""A client of `/engine/ws`."""

import contextlib
import json

import trio
import trio_websocket

UPGRADE = (
    b"GET /engine/ws HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
)
HANDSHAKE = b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
_MARK = "mark"


class Socket:
    def __init__(self, connection):
        self.connection = connection

    async def send(self, type, **data):
        await self.connection.send_message(json.dumps({"type": type, "data": data}))

    async def next(self):
        with trio.fail_after(30):
            return json.loads(await self.connection.get_message())

    async def subscribe(self, *aggregates, id="a", **fields):
        """The acknowledgement's items."""
        await self.send("subscribe", sub_id=id, aggregate_ids=aggregates, **fields)
        reply = await self.next()
        assert (reply["type"], reply["sub_id"]) == ("subscribed", id), reply
        return reply["items"]

    async def until(self, type):
        frames = [await self.next()]
        while frames[-1]["type"] != type:
            frames.append(await self.next())
        return frames

    async def so_far(self):
        """All that the server has queued by now, found by asking it for one more reply."""
        await self.send("unsubscribe", sub_id=_MARK)
        frames = []
        while (frame := await self.next()) != {"type": "unsubscribed", "sub_id": _MARK}:
            frames.append(frame)
        return frames

    async def rest(self):
        """The frames until the server closes the socket, and its code."""
        frames = []
        try:
            while True:
                frames.append(await self.next())
        except trio_websocket.ConnectionClosed as closed:
            return frames, closed.reason.code


@contextlib.asynccontextmanager
async def connect(api, path="/engine/ws", headers=None, **options):
    pairs = [(name.encode(), value.encode()) for name, value in (headers or {}).items()]
    # trio-websocket's own `open_websocket` leaves its socket open after a refusal.
    stream = await trio.open_tcp_stream("127.0.0.1", api.port)
    async with stream, trio.open_nursery() as nursery:
        host = f"127.0.0.1:{api.port}"
        yield Socket(
            await trio_websocket.wrap_client_stream(
                nursery, stream, host, path, extra_headers=pairs, **options
            )
        )
        nursery.cancel_scope.cancel()


async def handshake(api, **options):
    """The status of the reply to an upgrade."""
    status = 101
    try:
        async with connect(api, **options) as socket:
            assert await socket.so_far() == []
    except* trio_websocket.ConnectionRejected as refusals:
        status = refusals.exceptions[0].status_code
    return status
