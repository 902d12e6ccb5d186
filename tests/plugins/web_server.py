"""A scripted HTTP server on loopback, which can also misbehave."""

import contextlib
import json

import attrs
import h11
import trio


@attrs.frozen
class Seen:
    method: str
    target: str
    headers: dict
    body: bytes


def reply(status=200, body=b"", **headers):
    if not isinstance(body, bytes):
        body, headers = json.dumps(body).encode(), {"content_type": "application/json"} | headers
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} X\r\n{lines}Content-Length: {len(body)}\r\n\r\n".encode() + body


@attrs.define
class WebServer:
    """Each of `replies` is bytes, or an async function of the stream. The last one repeats."""

    url: str = ""
    replies: list = attrs.Factory(lambda: [reply()])
    seen: list = attrs.Factory(list)
    connections: int = 0

    async def _talk(self, stream):
        self.connections += 1
        # A run that fails cancels its other calls, and one of them may be half sent.
        with contextlib.suppress(trio.BrokenResourceError, h11.RemoteProtocolError):
            while seen := await read_request(stream):
                self.seen.append(seen)
                answer = self.replies.pop(0) if self.replies[1:] else self.replies[0]
                if callable(answer):
                    return await answer(stream)
                await stream.send_all(answer)
        return None


async def read_request(stream):
    parser, body = h11.Connection(h11.SERVER), bytearray()
    while not isinstance(event := parser.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            parser.receive_data(await stream.receive_some())
        elif isinstance(event, h11.ConnectionClosed):
            return None
        elif isinstance(event, h11.Request):
            head = event
        else:
            body += event.data
    headers = {name.decode(): value.decode() for name, value in head.headers}
    return Seen(head.method.decode(), head.target.decode(), headers, bytes(body))


async def start_web_server(nursery):
    server = WebServer()
    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    server.url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
    await nursery.start(trio.serve_listeners, server._talk, [listener])
    return server
