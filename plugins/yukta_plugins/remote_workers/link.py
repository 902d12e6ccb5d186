"""The connection to NATS. It lives on asyncio, and this is how trio uses it."""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import TypeVar

import msgspec
import nats.errors
import nats.js.errors
import trio
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import api

from yukta import Unavailable
from yukta.plugin import PlacementHost
from yukta_plugins.remote_workers import wire
from yukta_plugins.remote_workers.connecting import explain, server_urls, tls_context
from yukta_plugins.remote_workers.settings import WorkerSettings

Result = TypeVar("Result")
Listener = Callable[[Msg], None]

LINK_ERRORS = (nats.errors.Error, OSError)
RETRY_SECONDS = 0.2
_TICKET_SECONDS, _CLOSE_SECONDS, _PING_SECONDS = 3600, 2, 1
log = logging.getLogger("yukta.workers")


class Link:
    """*listeners* go by subject. They and *connected* are called on trio."""

    def __init__(
        self,
        settings: WorkerSettings,
        host: PlacementHost,
        listeners: Mapping[str, Listener],
        connected: Callable[[], None],
    ) -> None:
        self._settings, self._host = settings, host
        self._listeners, self._connected = listeners, connected
        self._urls, self._tls = server_urls(settings), tls_context(settings)
        self._token = trio.lowlevel.current_trio_token()
        self._outbox: deque[tuple[str, bytes]] = deque()
        self._has_mail, self._is_woken = asyncio.Event(), False
        self._trouble, self._is_open = "", False
        self.client = Client()

    @property
    def is_up(self) -> bool:
        return self.client.is_connected

    @property
    def room(self) -> int:
        """The bytes of calls or replies in one message. The rest is for what lists them."""
        return self.client.max_payload * 15 // 16

    @property
    def limit(self) -> str:
        return (
            f"NATS's max_payload of {self.client.max_payload} bytes,"
            f" of which a message may take {self.room}"
        )

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Raises `Unavailable` if NATS cannot be used now. Later outages are waited out."""
        try:
            await self._host.in_asyncio(self._open)
            yield
        finally:
            with trio.move_on_after(_CLOSE_SECONDS, shield=True), contextlib.suppress(OSError):
                await self.call(self._close)

    async def call(self, function: Callable[[], Awaitable[Result]]) -> Result:
        try:
            return await self._host.in_asyncio(function)
        except (RuntimeError, Unavailable) as error:  # the client, or its loop, has closed
            raise ConnectionError("the connection was closed") from error

    async def answers(self) -> bool:
        """Whether a round trip succeeds. A server that hangs leaves the connection up."""
        if not self.is_up:
            return False
        try:
            await self.call(lambda: self.client.flush(_PING_SECONDS))
        except LINK_ERRORS:
            return False
        return True

    def publish(self, subject: str, data: bytes = b"") -> None:
        """During an outage it is dropped."""
        self._outbox.append((subject, data))
        if not self._is_woken:
            self._is_woken = True
            with contextlib.suppress(RuntimeError):  # the application's loop has closed
                self._loop.call_soon_threadsafe(self._has_mail.set)

    async def make_stream(self) -> None:
        """On asyncio. It is in memory, since engines know their own tickets."""
        stream = self.client.jetstream()
        try:
            await stream.stream_info(wire.STREAM)
        except nats.js.errors.NotFoundError:
            await stream.add_stream(
                name=wire.STREAM,
                subjects=[wire.queue_subject("*")],
                retention=api.RetentionPolicy.WORK_QUEUE,
                storage=api.StorageType.MEMORY,
                max_age=_TICKET_SECONDS,
                num_replicas=self._settings.replicas,
            )

    async def _open(self) -> None:
        self._loop = asyncio.get_running_loop()
        where = f"NATS at {', '.join(self._urls)}"
        try:
            await self._connect()
        except (*LINK_ERRORS, ValueError) as error:  # the last, from what is no NATS server
            reason = self._trouble or explain(error, self._settings)
            raise Unavailable(f"cannot connect to {where}: {reason}", "workers") from None
        try:
            await self.make_stream()
        except LINK_ERRORS as error:
            reason = f"{explain(error, self._settings)}; it must run with --jetstream"
            raise Unavailable(f"cannot keep queues on {where}: {reason}", "workers") from None
        self._is_open = True
        self._tasks = [asyncio.create_task(each()) for each in (self._send, self._stay_open)]
        self._on_trio(self._connected)

    async def _connect(self) -> None:
        client = self.client = Client()
        await client.connect(
            self._urls,
            token=self._settings.token or None,
            tls=self._tls,
            name=self._settings.id,
            error_cb=self._hear_of_trouble,
            reconnected_cb=self._note_return,
            reconnect_time_wait=RETRY_SECONDS,  # type: ignore[arg-type]
            ping_interval=max(1, int(self._settings.lease.total_seconds() / 3)),
            max_reconnect_attempts=1,
        )
        # Given to `connect`, this would also retry a wrong address or token without end.
        client.options["max_reconnect_attempts"] = -1
        for subject, listener in self._listeners.items():

            async def hear(message: Msg, listener: Listener = listener) -> None:
                self._on_trio(_tell, listener, message)

            await client.subscribe(subject, cb=hear)

    async def _stay_open(self) -> None:
        """The client reconnects by itself, except after the server has sent it an error."""
        while True:
            await asyncio.sleep(1)
            if self.client.is_closed:
                with contextlib.suppress(*LINK_ERRORS):
                    await self._connect()
                    await self._note_return()

    async def _hear_of_trouble(self, error: Exception) -> None:
        self.note_trouble(error)

    def note_trouble(self, error: Exception) -> None:
        trouble = explain(error, self._settings)
        if self._is_open and trouble != self._trouble:
            log.warning("Trouble with NATS: %s", trouble)
        self._trouble = trouble

    async def _note_return(self) -> None:
        log.info("Connected to NATS again")
        self._trouble = ""
        with contextlib.suppress(*LINK_ERRORS):  # whoever misses the stream tries again
            await self.make_stream()
        self._on_trio(self._connected)

    def _on_trio(self, function: Callable[..., None], *arguments: object) -> None:
        with contextlib.suppress(trio.RunFinishedError):
            self._token.run_sync_soon(function, *arguments)

    async def _send(self) -> None:
        while True:
            await self._has_mail.wait()
            self._has_mail.clear()
            self._is_woken = False
            await self._empty_outbox()

    async def _empty_outbox(self) -> None:
        while self._outbox:
            subject, data = self._outbox.popleft()
            if self.is_up:
                try:
                    await self.client.publish(subject, data)
                except LINK_ERRORS as error:
                    self.note_trouble(error)

    async def _close(self) -> None:
        if self._is_open:
            self._is_open = False
            await self._empty_outbox()
            for task in self._tasks:
                task.cancel()
        if self.client.options and not self.client.is_closed:
            with contextlib.suppress(*LINK_ERRORS):
                await self.client.close()


def _tell(listener: Listener, message: Msg) -> None:
    try:
        listener(message)
    except msgspec.DecodeError:
        log.warning("Ignored a message on %r that is not of this release", message.subject)
    except Exception:  # trio would end the whole program
        log.exception("Failed on a message on %r", message.subject)
