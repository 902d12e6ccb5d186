"""The HTTP under one exchange. The SDK hides statuses and broken streams, so it notes them."""

from collections.abc import AsyncIterator

import httpx2

from yukta.plugin import Context, NodeError
from yukta_plugins.outbound import ReplyTooLarge, status_failure
from yukta_plugins.outbound.transport import Channel

_FAREWELL = httpx2.Timeout(1).as_dict()


class Wire:
    def __init__(self, channel: Channel, headers: dict[str, str], ctx: Context) -> None:
        self._host, self._ctx = channel.destination.name, ctx
        self.client, self.url = channel.for_sdk()
        self.client.headers.update({"user-agent": "yukta"})
        self.client.headers.update([(n.encode(), text.encode()) for n, text in headers.items()])
        self.client.event_hooks = {"request": [self._sending], "response": [self._received]}
        self.bad_status: NodeError | None = None
        """Of the latest message."""
        self.too_large: ReplyTooLarge | None = None

    async def _sending(self, request: httpx2.Request) -> None:
        if request.method == "POST":
            self.bad_status = None
        elif request.method == "DELETE":  # ending a session is a courtesy, not worth a long wait
            request.extensions["timeout"] = _FAREWELL
        elif self.too_large:  # resuming the stream would only fetch that reply again
            raise self.too_large

    async def _received(self, response: httpx2.Response) -> None:
        if response.is_success:
            response.stream = _Watched(response.stream, self)
        elif response.request.method == "POST":
            await response.aread()
            status, body = response.status_code, self._ctx.masked(response.text)
            self.bad_status = status_failure(self._host, status, response.headers, body)
            # The SDK would take either for the sign of an older revision, and ask again at once.
            if status == 429 or status < 400:
                raise self.bad_status


class _Watched(httpx2.AsyncByteStream):
    def __init__(self, stream: object, wire: Wire) -> None:
        assert isinstance(stream, httpx2.AsyncByteStream)
        self._stream, self._wire = stream, wire

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for part in self._stream:
                yield part
        except ReplyTooLarge as error:
            self._wire.too_large = error
            raise

    async def aclose(self) -> None:
        await self._stream.aclose()
