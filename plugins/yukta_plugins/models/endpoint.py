"""One model at one address, and what every request to it has in common."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, TypeVar

import attrs
import msgspec
import trio

from yukta.plugin import BadInput, Json, NodeError
from yukta_plugins.models.conversation import UnusableReply, as_text
from yukta_plugins.outbound import status_failure
from yukta_plugins.outbound.libraries import distrust_loggers, unlogged

if TYPE_CHECKING:
    import httpx2

    from yukta_plugins.outbound.transport import Channel

Shape = TypeVar("Shape")

_USUAL_HEADERS = (
    "host",
    "accept",
    "content-",
    "connection",
    "user-agent",
    "anthropic-version",
    "x-stainless-raw-response",  # the SDKs read this one back
)

# These log whole prompts, and headers of the reply, which can echo a key.
distrust_loggers("anthropic._base_client", "openai._base_client")


def key_of(text: str | None) -> str | None:
    key = (text or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise BadInput("the API key has a character that a header may not")
    return key or None


class _Complaint(msgspec.Struct):
    error: dict[str, Json] | str


@attrs.frozen(kw_only=True)
class Endpoint:
    channel: "Channel"
    model: str
    key: str | None = attrs.field(repr=False)
    seconds: float
    mask: Callable[[str], str] = str

    @property
    def name(self) -> str:
        return self.channel.destination.name

    @property
    def credentials(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.key}"} if self.key else {}

    def masked(self, text: str) -> str:
        """Also without the key if that was written out, which the engine takes for no secret."""
        text = self.mask(text)
        return text.replace(self.key, "<apiKey>") if self.key and len(self.key) > 7 else text

    def failure(self, status: int, headers: Mapping[str, str], body: bytes) -> NodeError:
        return status_failure(
            self.name, status, headers, self.masked(body.decode(errors="replace"))
        )

    def read(self, data: bytes, reader: Callable[[bytes, str], Shape]) -> Shape:
        """Some gateways send an error with the status 200."""
        try:
            return reader(data, self.name)
        except UnusableReply as malformed:
            try:
                error = msgspec.json.decode(data, type=_Complaint).error
            except (ValueError, RecursionError, msgspec.DecodeError):
                raise malformed from None
        said = self.masked(
            as_text(error.get("message") or error if isinstance(error, dict) else error)
        )
        raise UnusableReply(f"{self.name} answered with an error: {said!r:.300}")

    @contextlib.contextmanager
    def request(self) -> Iterator[None]:
        """Under the timeout, and out of the libraries' logs."""
        try:
            with unlogged(), trio.move_on_after(self.seconds) as scope:
                yield
        except ConnectionError as error:  # it may quote what the server sent
            error.args = (self.masked(str(error)),)
            raise
        if scope.cancelled_caught:
            raise TimeoutError(f"{self.name} did not answer within {self.seconds:g} s")

    async def post(self, json: bytes) -> bytes:
        """For an API that has no SDK."""
        headers = {"content-type": "application/json"} | self.credentials
        with self.request():
            status, told, data = await self.channel.fetch("POST", headers, json, math.inf)
        if not 200 <= status < 300:
            raise self.failure(status, told, data)
        return data

    def for_sdk(self) -> "tuple[httpx2.AsyncClient, str]":
        """The SDKs add keys and other headers from the environment, so the last word is ours."""

        async def keep_own_headers(request: "httpx2.Request") -> None:
            for name in [name for name in request.headers if not name.startswith(_USUAL_HEADERS)]:
                del request.headers[name]
            request.headers.update(self.credentials)

        client, url = self.channel.for_sdk()
        client.event_hooks["request"].append(keep_own_headers)
        return client, url
