"""One model at one address, and what every request to it has in common."""

import contextlib
import importlib
import logging
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from types import ModuleType
from typing import TYPE_CHECKING

import attrs
import trio

from yukta.plugin import BadInput, NodeError
from yukta_plugins.outbound import status_failure

if TYPE_CHECKING:
    import httpx2

    from yukta_plugins.outbound.transport import Channel

TRANSPORT = "yukta_plugins.outbound.transport"
_USUAL_HEADERS = (
    "host",
    "accept",
    "content-",
    "connection",
    "user-agent",
    "anthropic-version",
    "x-stainless-raw-response",  # the SDKs read this one back
)
# These log whole prompts, and a server's headers and status line, which can echo a key.
_TELLING_LOGGERS = (
    "anthropic._base_client",
    "openai._base_client",
    "httpx2",
    "httpcore2.http11",
    "httpcore2.proxy",
)
_in_request = ContextVar("in_request", default=False)
_imported: dict[str, ModuleType] = {}


def _is_not_ours(_: logging.LogRecord) -> bool:
    return not _in_request.get()


async def imported(name: str) -> ModuleType:
    """An SDK takes seconds to import, so that happens in a thread."""
    if name not in _imported:
        module = await trio.to_thread.run_sync(
            importlib.import_module, name, abandon_on_cancel=True
        )
        _imported[name] = module
        for logger in _TELLING_LOGGERS:
            logging.getLogger(logger).addFilter(_is_not_ours)
    return _imported[name]


def key_of(text: str | None) -> str | None:
    key = (text or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise BadInput("the API key has a character that a header may not")
    return key or None


@attrs.frozen(kw_only=True)
class Endpoint:
    channel: "Channel"
    model: str
    key: str | None = attrs.field(repr=False)
    seconds: float
    mask: Callable[[str], str] = str

    @property
    def host(self) -> str:
        return self.channel.destination.host

    @property
    def credentials(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.key}"} if self.key else {}

    def masked(self, text: str) -> str:
        """Also without the key if that was written out, which the engine takes for no secret."""
        text = self.mask(text)
        return text.replace(self.key, "<apiKey>") if self.key and len(self.key) > 7 else text

    def failure(self, status: int, headers: Mapping[str, str], body: bytes) -> NodeError:
        return status_failure(
            self.host, status, headers, self.masked(body.decode(errors="replace"))
        )

    @contextlib.contextmanager
    def request(self) -> Iterator[None]:
        """Under the timeout, and out of the libraries' logs."""
        token = _in_request.set(True)
        try:
            with trio.move_on_after(self.seconds) as scope:
                yield
        except ConnectionError as error:  # it may quote what the server sent
            error.args = (self.masked(str(error)),)
            raise
        finally:
            _in_request.reset(token)
        if scope.cancelled_caught:
            raise TimeoutError(f"{self.host} did not answer within {self.seconds:g} s")

    def for_sdk(self) -> "tuple[httpx2.AsyncClient, str]":
        """The SDKs add keys and other headers from the environment, so the last word is ours."""

        async def keep_own_headers(request: "httpx2.Request") -> None:
            for name in [name for name in request.headers if not name.startswith(_USUAL_HEADERS)]:
                del request.headers[name]
            request.headers.update(self.credentials)

        client, url = self.channel.for_sdk()
        client.event_hooks["request"].append(keep_own_headers)
        return client, url
