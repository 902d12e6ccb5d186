"""The ASGI app. Before any route: ids, the access checks and a bounded body. After: the log."""

import logging
from collections.abc import Awaitable, Callable, MutableMapping
from time import perf_counter
from typing import Any
from urllib.parse import quote, unquote

import trio

from yukta_http.access import MCP_PATH, Doorkeeper
from yukta_http.call import SCOPE_KEY, Call, Service
from yukta_http.envelope import Refusal
from yukta_http.tracing import current_ids, ids_of

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]
App = Callable[[Any, Receive, Send], Awaitable[None]]

_BODY_SECONDS, _LINGER_SECONDS, _LINGER_BYTES, _LOGGED_PATH = 60, 1, 16 << 20, 512
_VANISHED = 499  # as nginx logs a client that left before its reply
_PATH_CHARACTERS = "/%!$&'()*+,;=:@~\\"
_STARTS = ("http.response.start", "websocket.http.response.start", "websocket.accept")
# Routing needs nothing of the client's but its method and path, so it is told nothing else.
_ROUTED = {"headers": [(b"host", b"yukta")], "query_string": b"", "root_path": ""}
_access_log = logging.getLogger("yukta.http.access")


class Gate:
    def __init__(self, router: App, service: Service, doorkeeper: Doorkeeper, prefix: str) -> None:
        self._router, self._service, self._doorkeeper = router, service, doorkeeper
        self._prefix = f"/{prefix.strip('/')}".rstrip("/")

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await _sit_out_lifespan(receive, send)
        began, call, status = perf_counter(), self._call_of(scope), _VANISHED
        ids = ids_of(call.headers)
        token = current_ids.set(ids)

        async def send_traced(message: Message) -> None:
            nonlocal status
            if message["type"] in _STARTS:
                status = message.get("status", 101)
                message["headers"] = [
                    *message.get("headers", ()),
                    (b"x-request-id", ids[0].encode()),
                    (b"x-correlation-id", ids[1].encode()),
                    (b"x-content-type-options", b"nosniff"),
                ]
            if message["type"] != "http.response.body" or message.get("more_body"):
                return await send(message)
            # hypercorn reports a disconnect in the middle of this, at which Quart would cancel it
            # before the connection is closed or timed.
            with trio.CancelScope(shield=True):
                return await send(message)

        try:
            await self._handle(call, scope, receive, send_traced)
        finally:
            for clean_up in call.when_over:
                clean_up()
            _access_log.info(
                "%s %s -> %d in %dms%s",
                ascii(call.method[:16])[1:-1],
                (call.prefix + call.path)[:_LOGGED_PATH],
                status,
                1000 * (perf_counter() - began),
                f" key:{call.caller.name}" if call.caller.name else "",
            )
            current_ids.reset(token)

    async def refuse(self, scope: Any, refusal: Refusal, send: Send) -> None:
        """Without the engine's loop, and so on any."""
        kind = "http" if scope["type"] == "http" else "websocket.http"
        await send_refusal(kind, refusal, self._call_of(scope), send)

    def _call_of(self, scope: Any) -> Call:
        headers: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1").lower(), raw_value.decode("latin-1")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        # Decoded before routing, `%2F` in an id would lead to another route.
        path = quote(scope.get("raw_path") or quote(scope["path"]), _PATH_CHARACTERS)
        prefix, path = _split(path, scope.get("root_path", "").rstrip("/") + self._prefix)
        path = MCP_PATH if path == f"{MCP_PATH}/" else path  # as clients are often set up
        caller = self._doorkeeper.identify(path, headers, scope.get("subprotocols", ()))
        method = scope.get("method", "WEBSOCKET")
        return Call(self._service, caller, method, prefix, path, scope["query_string"], headers)

    async def _handle(self, call: Call, scope: Any, receive: Receive, send: Send) -> None:
        is_http, body = scope["type"] == "http", _Body(receive)
        try:
            address, port = scope.get("server") or (None, None)  # a Unix socket has no port
            local = None if port is None else address
            self._doorkeeper.admit(call.caller, call.method, call.path, call.headers, local)
            if not call.path.startswith("/") or (self._prefix and not call.prefix):
                raise Refusal(404, "No route has this path")
            if is_http:
                call.body = await body.read(call.headers, self._service.settings.max_body)
        except Refusal as refusal:
            if is_http:
                return await body.refuse(refusal, call, send)
            return await send_refusal("websocket.http", refusal, call, send)
        if not body.vanished:
            await self._router(
                scope | _ROUTED | {"path": call.path, SCOPE_KEY: call}, receive, send
            )
        return None


def _split(path: str, prefix: str) -> tuple[str, str]:
    """The part of *path* that spells *prefix*, if it begins so, and the rest."""
    if prefix:
        start = "/".join(path.split("/")[: prefix.count("/") + 1])
        if unquote(start) == prefix:
            return start, path[len(start) :] or "/"
    return "", path


class _Body:
    """Counted as it comes, because a chunked body states no length."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self.vanished = self._whole = False

    async def _next_part(self) -> bytes:
        message = await self._receive()
        self.vanished = message["type"] == "http.disconnect"
        self._whole = not message.get("more_body")
        part: bytes = message.get("body", b"")
        return part

    async def read(self, headers: dict[str, str], limit: int) -> bytes:
        stated, body = headers.get("content-length", ""), bytearray()
        too_large = stated.isdecimal() and float(stated) > limit
        with trio.move_on_after(_BODY_SECONDS):
            while not (self._whole or too_large):
                body += await self._next_part()
                too_large = len(body) > limit
        if too_large:
            raise Refusal(413, f"The body is larger than the limit of {limit} bytes")
        if not self._whole:
            raise Refusal(408, f"The body did not arrive within {_BODY_SECONDS} s")
        return bytes(body)

    async def refuse(self, refusal: Refusal, call: Call, send: Send) -> None:
        # Most clients read no reply until they have sent their whole request.
        discarded = 0
        with trio.move_on_after(_LINGER_SECONDS):
            while not self._whole and discarded < _LINGER_BYTES:
                discarded += len(await self._next_part())
        async with trio.open_nursery() as nursery:
            if not self._whole:  # hypercorn cannot end an exchange while its queue of parts is full
                nursery.start_soon(self._discard_the_rest)
                refusal.headers["Connection"] = "close"
            await send_refusal("http", refusal, call, send)
            nursery.cancel_scope.deadline = trio.current_time() + _LINGER_SECONDS

    async def _discard_the_rest(self) -> None:
        while not self.vanished:
            await self._next_part()


async def send_refusal(kind: str, refusal: Refusal, call: Call, send: Send) -> None:
    body = refusal.rpc_body() if call.path == MCP_PATH else refusal.body(call.prefix + call.path)
    named = refusal.headers | {"Content-Type": "application/json", "Content-Length": str(len(body))}
    headers = [(name.lower().encode(), value.encode()) for name, value in named.items()]
    await send({"type": f"{kind}.response.start", "status": refusal.status, "headers": headers})
    await send({"type": f"{kind}.response.body", "body": body})


async def _sit_out_lifespan(receive: Receive, send: Send) -> None:
    """Whoever opened the engine closes it, so there is nothing to do."""
    for phase in ("startup", "shutdown"):
        await receive()
        await send({"type": f"lifespan.{phase}.complete"})
