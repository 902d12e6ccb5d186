"""HTTP_REQUEST: one call for each message."""

import base64
import contextlib
import json
import re
from collections.abc import Mapping
from typing import Any

import attrs

from yukta.expressions import Interpolated
from yukta.plugin import BadInput, Context, Json, Message, Site, Traits, doc, is_json
from yukta_plugins.outbound import (
    Calling,
    Destination,
    EgressSettings,
    ReplyTooLarge,
    headers_of,
    required_text,
    seconds_of,
    status_failure,
)
from yukta_plugins.outbound.texts import body_of
from yukta_plugins.transform.objects import interpolated_values

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD")
_BINARY = re.compile(r"(image|audio|video|font)/(?!svg)|application/(pdf|g?zip)\b", re.IGNORECASE)
_GET, _USUAL_TIMEOUT = Interpolated("GET"), Interpolated(30)


def _method(text: object) -> str:
    if (method := str(text).strip().upper()) not in _METHODS:
        raise BadInput(f"the method must be one of {', '.join(_METHODS)}; got {text!r:.40}")
    return method


@attrs.frozen(kw_only=True)
class HttpRequest(Calling):
    """Makes an HTTP request for each message, under the [egress rules](calling-out.md#egress).

    Emits `{"status", "success", "headers", "body"}`, and sets the metadata `status`. A JSON body is
    parsed. A binary body, or text that is not valid in its charset, is base64, and `bodyEncoding`
    then says `"base64"`. Header names are in lower case. Redirects are not followed. With
    `CONTINUE`, a call that got no reply has the status 0, and its error as the body.
    """

    type_name = "HTTP_REQUEST"

    url: Interpolated = attrs.field(
        converter=Interpolated, metadata=doc("Values are percent-encoded, unless one begins it")
    )
    method: Interpolated = attrs.field(
        default=_GET, converter=Interpolated, metadata=doc(", ".join(f"`{m}`" for m in _METHODS))
    )
    headers: dict[str, Interpolated] = attrs.field(
        factory=dict,
        converter=interpolated_values,
        metadata=doc("One that resolves to nothing is left out"),
    )
    body: Interpolated | None = attrs.field(
        default=None,
        converter=attrs.converters.optional(Interpolated),
        metadata=doc("An object or a list goes as JSON. In text, values are escaped for its type"),
    )
    timeout: Interpolated = attrs.field(
        default=_USUAL_TIMEOUT,
        converter=Interpolated,
        metadata=doc("Seconds for the whole call") | {"kind": "NUMBER"},
    )
    _egress: EgressSettings = attrs.field(init=False, repr=False, eq=False, factory=EgressSettings)

    def prepare(self, site: Site) -> None:
        super().prepare(site)
        site.require("httpx2", extra="http")
        object.__setattr__(self, "_egress", site.settings(EgressSettings))
        site.check("method", self.method, _method)
        site.check("timeout", self.timeout, lambda value: seconds_of("it", value))
        site.check("url", self.url, lambda url: Destination.at(str(url), False, self._egress))

    def traits(self) -> Traits:
        # The call's own timeout is all the clock that it needs.
        return Traits(ports=self.ports, concurrency=self.concurrency, idle_timeout=None)

    async def process(self, message: Message, ctx: Context) -> Any:
        destination = Destination.of(self.url, ctx, self._egress)
        method, headers = (
            _method(required_text("method", self.method, ctx)),
            headers_of(self.headers, ctx),
        )
        body = None
        if self.body is not None:
            body, content_type = body_of(self.body, headers.get("content-type"), ctx)
            headers |= {"content-type": content_type} if content_type else {}
        seconds = seconds_of("timeout", self.timeout.resolve(ctx))
        destination.refuse_secrets(ctx, self.headers)
        channel = await destination.channel(ctx)
        try:
            status, told, data = await channel.fetch(method, headers, body, seconds)
        except (ConnectionError, TimeoutError, ReplyTooLarge) as error:
            if self.failure_mode == "ERROR":
                raise
            return self._output(message, 0, {}, str(error))
        text = _text(data, told.get("content-type", ""))
        if self.failure_mode == "ERROR" and not 200 <= status < 300:
            shown = data.decode(errors="replace") if text is None else text
            raise status_failure(destination.name, status, told, ctx.masked(shown))
        firsts = dict(reversed(told.multi_items()))
        if text is None:
            # Once it is encoded, no mask would find a secret that the reply echoes.
            data = _masked(data, ctx) if ctx.used_secret else data
            encoded = base64.b64encode(data).decode()
            return self._output(message, status, firsts, encoded, bodyEncoding="base64")
        return self._output(message, status, firsts, _parsed(text, firsts))

    def _output(self, message: Message, status: int, headers: Json, body: Json, **more: str) -> Any:
        success = 200 <= status < 300
        payload = {"status": status, "success": success, "headers": headers, "body": body} | more
        metadata = message.metadata | {"status": status}
        return self.routed(message.replace(payload, metadata=metadata), success)


def _text(data: bytes, content_type: str) -> str | None:
    """None if text could not hold all of it."""
    if data and _BINARY.match(content_type):
        return None
    named = re.search(r"""charset=["']?([\w-]+)""", content_type, re.IGNORECASE)
    for charset in (named[1], "utf-8") if named else ("utf-8",):
        with contextlib.suppress(LookupError, UnicodeError):
            return data.decode(charset).removeprefix("\ufeff")
    return None


def _masked(data: bytes, ctx: Context) -> bytes:
    return ctx.masked(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def _parsed(text: str, headers: Mapping[str, str]) -> Json:
    if "json" in headers.get("content-type", "").partition(";")[0].lower():
        with contextlib.suppress(ValueError, RecursionError):
            if is_json([value := json.loads(text)]):  # in a list, as it will be in the payload
                return value
    return text
