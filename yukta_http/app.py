"""Putting the routes on a Quart app, and turning what their handlers return into responses."""

import functools
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, cast
from urllib.parse import unquote

import msgspec
import quart
from quart.routing import QuartRule
from quart_trio import QuartTrio
from quart_trio.wrappers import TrioResponse

import yukta
from yukta_http import sse
from yukta_http.access import Doorkeeper
from yukta_http.binding import Binding
from yukta_http.call import SCOPE_KEY, Call, Service
from yukta_http.changing import make_change
from yukta_http.envelope import Refusal, refusal_for, wrapped
from yukta_http.gate import Gate
from yukta_http.mcp import with_mcp
from yukta_http.metrics import Metrics
from yukta_http.routes import ROUTES
from yukta_http.routing import Bare, Document, Events, Finished, Page, Route
from yukta_http.settings import HttpSettings
from yukta_http.websocket.connection import serve_socket
from yukta_http.websocket.hub import Hub


class _Rule(QuartRule):
    """Werkzeug compiles two URL builders for each rule. That is most of the cost of making an
    app, and no route of ours builds a URL, so they are compiled only if one is called."""

    def _compile_builder(self, append_unknown: bool = True) -> Callable[..., tuple[str, str]]:
        builder = functools.partial(super()._compile_builder, append_unknown)
        return lambda rule, /, **values: builder()(rule, **values)


def build_app(engine: yukta.Engine, prefix: str, behind_own_auth: bool) -> Gate:
    settings = engine.settings.of(HttpSettings)
    routes = [each for each in ROUTES if each.actuator is None or settings.exposes(each.actuator)]
    service = Service(engine, settings, routes, Metrics(engine), Hub(engine))
    app = QuartTrio(__name__, static_folder=None)
    app.config["RESPONSE_TIMEOUT"] = app.config["MAX_CONTENT_LENGTH"] = None  # the gate's business
    app.url_map.merge_slashes = False
    app.url_rule_class = _Rule
    for route in routes:
        rule = re.sub(r"\{(\w+)\}", r"<\1>", route.path).replace("<path>", "<path:path>")
        app.add_url_rule(rule, f"{route.method} {route.path}", _view(route), methods=[route.method])
    app.add_websocket("/engine/ws", "websocket", _websocket)
    app.register_error_handler(Exception, _on_error)
    return Gate(with_mcp(app), service, Doorkeeper(settings, behind_own_auth), prefix)


def _current_call() -> Call:
    source = quart.request if quart.has_request_context() else quart.websocket
    return cast(dict[str, Call], source.scope)[SCOPE_KEY]


async def _websocket() -> None:
    await serve_socket(_current_call(), quart.websocket._get_current_object())  # type: ignore[attr-defined]


async def _on_error(error: Exception) -> TrioResponse:
    return _refused(refusal_for(error), _current_call())


def _refused(refusal: Refusal, call: Call) -> TrioResponse:
    return _json(refusal.body(call.prefix + call.path), refusal.status, refusal.headers)


def _json(body: bytes, status: int, headers: Mapping[str, str] | None = None) -> TrioResponse:
    return TrioResponse(body, status, dict(headers or {}), content_type="application/json")


def _view(route: Route) -> Callable[..., Awaitable[TrioResponse]]:
    binding = Binding(route)

    async def view(**raw: str) -> TrioResponse:
        call = _current_call()
        path = {name: unquote(part) for name, part in raw.items()}
        try:
            arguments = await binding.arguments(call, path)
            if route.method == "GET":
                outcome = await route.handler(**arguments)
            else:
                change = functools.partial(route.handler, **arguments)
                stored = route.path.startswith("/api")
                outcome = await make_change(call, change, stored=stored, waits=route.waits)
            return _response(route, call, outcome, arguments)
        except Exception as error:
            return _refused(refusal_for(error, route.starts), call)

    return view


def _response(route: Route, call: Call, outcome: Any, arguments: dict[str, Any]) -> TrioResponse:
    match outcome:
        case Page(items, cursor):
            headers = {} if cursor is None else {"X-Next-Cursor": cursor}
            return _json(wrapped(200, route.message, items), 200, headers)
        case Bare(value, status):
            return _json(msgspec.json.encode(value), status)
        case Finished(value, message, headers):
            return _json(wrapped(200, message, value), 200, headers)
        case Document(content, content_type, headers):
            return TrioResponse(content, 200, dict(headers), content_type=content_type)
        case Events():
            call.hold_stream()
            body: Any = [] if call.method == "HEAD" else sse.EventBytes(outcome)
            return TrioResponse(body, 200, sse.HEADERS, content_type="text/event-stream")
    if route.status == 204:
        response = TrioResponse(b"", 204)
        response.headers.clear()
        return response
    return _json(wrapped(route.status, route.message.format_map(arguments), outcome), route.status)
