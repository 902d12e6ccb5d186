"""NOTIFY_TERMINAL: a line of text to a chat's webhook."""

import json
from typing import Literal

import attrs
from attrs.validators import gt

from yukta.expressions import Interpolated
from yukta.plugin import BadInput, Context, Message, Site, Terminal, Traits, doc
from yukta_plugins.outbound import CALL_ERRORS, Destination, EgressSettings, status_failure


@attrs.frozen(kw_only=True)
class NotifyTerminal(Terminal):
    """Posts `{"text": "..."}` for each message, one at a time, and makes the message a result."""

    type_name = "NOTIFY_TERMINAL"

    url: Interpolated = attrs.field(
        converter=Interpolated,
        metadata=doc(
            "`https`, or `http` to this machine. It is often a credential, so it may be a secret"
        )
        | {"kind": "SECRET"},
    )
    text: str | None = attrs.field(
        default=None, metadata=doc("Default: `payload.text`, or else the payload as JSON")
    )
    timeout_ms: float = attrs.field(default=10_000, validator=gt(0), metadata=doc("For each call"))
    failure_mode: Literal["ERROR", "CONTINUE"] = attrs.field(
        default="ERROR", metadata=doc("`CONTINUE` logs a failed call, and goes on")
    )
    _egress: EgressSettings = attrs.field(init=False, repr=False, eq=False, factory=EgressSettings)

    def prepare(self, site: Site) -> None:
        site.require("httpx2", extra="http")
        object.__setattr__(self, "_egress", site.settings(EgressSettings))
        if self.url.uses_message:
            site.refuse("url", "cannot hold message data; use HTTP_REQUEST for that")
        site.check(
            "url", self.url, lambda url: _guarded(Destination.at(str(url), False, self._egress))
        )

    def traits(self) -> Traits:
        return Traits(idle_timeout=None)

    async def process(self, message: Message, ctx: Context) -> Message:
        destination = _guarded(Destination.of(self.url, ctx, self._egress))
        body = json.dumps({"text": self._text(message)}, ensure_ascii=False).encode()
        channel, headers = await destination.channel(ctx), {"content-type": "application/json"}
        try:
            status, told, _ = await channel.fetch("POST", headers, body, self.timeout_ms / 1000)
            if not 200 <= status < 300:
                # Without the body: a 404 often quotes the path, which is the secret part.
                raise status_failure(destination.name, status, told, "")
        except CALL_ERRORS as error:
            if self.failure_mode == "ERROR":
                raise
            ctx.log(f"The notification failed: {error}", "WARN", "STDERR")
        return message

    def _text(self, message: Message) -> str:
        payload = message.payload
        own = payload.get("text") if isinstance(payload, dict) else None
        told = next((each for each in (self.text, own) if each is not None), payload)
        if isinstance(told, str):
            return told
        return json.dumps(told, ensure_ascii=False, separators=(",", ":"))


def _guarded(destination: Destination) -> Destination:
    if not (destination.url.lower().startswith("https:") or destination.is_this_machine):
        raise BadInput("the URL must be https, unless its host is this machine")
    return destination
