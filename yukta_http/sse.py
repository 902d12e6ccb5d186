"""Server-sent events: ids, heartbeats, and where a client that comes back goes on."""

import itertools
import logging
import re
from collections.abc import Callable
from typing import Annotated, Any, Self, TypeVar

import msgspec
import trio
from quart.wrappers.response import ResponseBody

import yukta
from yukta_http.binding import Header
from yukta_http.routing import Events

Source = TypeVar("Source", yukta.LogLine, yukta.ResultEvent, yukta.Snapshot)
Item = TypeVar("Item")
LastEventId = Annotated[str, Header("Last-Event-ID")]

HEARTBEAT_SECONDS = 15
HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_encode = msgspec.json.Encoder().encode


def start_after(last_event_id: str) -> int | None:
    return int(last_event_id) + 1 if re.fullmatch(r"[0-9]{1,18}", last_event_id) else None


def events_of(reader: yukta.Reader[Source], show: Callable[[Source], Item]) -> Events[Item]:
    async def next_batch() -> list[tuple[int, Item]]:
        return [(each.sequence, show(each)) for each in await reader.next_batch()]

    return Events(next_batch)


def _frame(id: int, data: Any) -> bytes:
    # Each line of a text is a field of its own, so that none can pass for an event.
    if type(data) is str and ("\n" in data or "\r" in data):
        data = re.sub(r"\r\n?|\n", "\ndata: ", data)
    lines = data.encode() if type(data) is str else _encode(data)
    return b"id: %d\ndata: %b\n\n" % (id, lines)


class EventBytes(ResponseBody):
    """The body of a stream. Not a generator, so that a client's leaving needs no clean-up."""

    def __init__(self, events: Events[Any]) -> None:
        self._next_batch = events.next_batch

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        with trio.move_on_after(HEARTBEAT_SECONDS):
            try:
                batch = await self._next_batch()
            except yukta.YuktaError as error:  # the status is sent, so all that is left is to close
                if getattr(error, "reason", None) != "shutdown":
                    logging.getLogger("yukta.http").warning("A stream is closed: %s", error)
                batch = ()
            if not batch:
                raise StopAsyncIteration
            return b"".join(itertools.starmap(_frame, batch))
        return b": ping\n\n"
