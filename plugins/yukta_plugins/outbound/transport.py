"""The HTTP transport of every node: pooled, under the egress rules, and with a cap on replies."""

import base64
import contextlib
import zlib
from collections.abc import AsyncIterator
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2
import trio

from yukta.plugin import BadInput
from yukta_plugins.outbound.egress import Destination, EgressSettings, public_address
from yukta_plugins.outbound.failures import ReplyTooLarge, ServiceFailed, failure_behind
from yukta_plugins.outbound.libraries import distrust_loggers, unlogged

_KEPT_ALIVE, _GZIP_OR_ZLIB = 100, 47
_STAND_IN = b"/-"

distrust_loggers("httpx2", "httpcore2.http11", "httpcore2.proxy")


class Pools:
    def __init__(self, settings: EgressSettings) -> None:
        def pool(kept_alive: int, proxy: str | None = None) -> httpx2.AsyncHTTPTransport:
            limits = httpx2.Limits(max_connections=None, max_keepalive_connections=kept_alive)
            return httpx2.AsyncHTTPTransport(verify=tls, limits=limits, proxy=proxy)

        tls = httpx2.create_ssl_context()
        self.direct = pool(_KEPT_ALIVE)
        self.proxied = pool(_KEPT_ALIVE, settings.proxy) if settings.proxy else None
        # These go to an address. Kept alive, one would serve a name that it was not verified for.
        self.pinned = pool(0)


@contextlib.asynccontextmanager
async def open_pools(settings: EgressSettings) -> AsyncIterator[Pools]:
    pools = await trio.to_thread.run_sync(Pools, settings)  # it reads the certificates
    async with pools.direct, pools.pinned, pools.proxied or contextlib.nullcontext():
        yield pools


async def _unwind(parts: AsyncIterator[bytes]) -> None:
    """A cancellation ends httpx's nested generators, which closing the outermost would not."""
    with trio.move_on_after(0), contextlib.suppress(httpx2.HTTPError):
        async for _ in parts:
            pass


class _Capped(httpx2.AsyncByteStream):
    """Counts what a body decompresses to."""

    def __init__(self, response: httpx2.Response, destination: Destination) -> None:
        self._response, self._destination = response, destination

    async def __aiter__(self) -> AsyncIterator[bytes]:
        host, cap = self._destination.name, self._destination.settings.max_reply
        coding = self._response.headers.get("content-encoding", "identity").lower()
        # Not httpx's decoders, which put no bound on what one part becomes.
        inflater = None if coding == "identity" else zlib.decompressobj(_GZIP_OR_ZLIB)
        assert isinstance(self._response.stream, httpx2.AsyncByteStream)
        parts, room = aiter(self._response.stream), int(cap)
        async for part in parts:
            try:
                data = inflater.decompress(part, room + 1) if inflater else part
            except zlib.error:
                await _unwind(parts)
                raise ServiceFailed(f"the reply of {host} cannot be decompressed") from None
            if (room := room - len(data)) < 0:
                await _unwind(parts)
                raise ReplyTooLarge(
                    f"the reply of {host} is larger than the limit of {cap} bytes"
                    " (yukta.egress.max-reply-size)"
                )
            yield data
        if inflater and room < cap and not inflater.eof:
            raise ServiceFailed(f"the reply of {host} is cut short")

    async def aclose(self) -> None:
        await self._response.aclose()


class Channel(httpx2.AsyncBaseTransport):
    """Reaches one destination, and no other host. Closing it leaves the pools open."""

    def __init__(self, pools: Pools, destination: Destination) -> None:
        self._pools, self.destination = pools, destination
        try:
            self._url = httpx2.URL(destination.url)
        except httpx2.InvalidURL:
            raise BadInput("the URL is not of the form http(s)://host/path") from None
        if self._url.raw_host.decode().lower() != destination.host:
            raise BadInput("the URL's host can be read in two ways")

    def for_sdk(self) -> tuple[httpx2.AsyncClient, str]:
        """A client, which costs little and needs no closing, and the URL to give the SDK.

        That stands in for the real one, because clients and SDKs log URLs, and it may be a secret.
        """
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        client = httpx2.AsyncClient(
            transport=self, trust_env=False, timeout=None, cookies=no_cookies
        )
        return client, f"{self._url.scheme}://{self._url.netloc.decode()}{_STAND_IN.decode()}"

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        """For an SDK: what it adds to the stand-in is added to the real path."""
        if request.url.netloc != self._url.netloc or not request.url.raw_path.startswith(_STAND_IN):
            raise BadInput(f"{self.destination.name} redirects, and redirects are not followed")
        path, _, query = self._url.raw_path.partition(b"?")
        more, _, more_query = request.url.raw_path.removeprefix(_STAND_IN).partition(b"?")
        query = b"&".join(filter(None, (query, more_query)))
        target = (path.rstrip(b"/") + more if more else path) + (b"?" + query if query else b"")
        headers, url = request.headers.copy(), self._url.copy_with(raw_path=target)
        real = httpx2.Request(request.method, url, headers=headers, stream=request.stream)
        real.extensions = request.extensions
        response = await self._send(real)
        headers = response.headers.copy()
        if headers.pop("content-encoding", None):
            headers.pop("content-length", None)
        stream = _Capped(response, self.destination)
        return httpx2.Response(response.status_code, headers=headers, stream=stream)

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        destination, pools, url = self.destination, self._pools, request.url
        if url.userinfo:
            login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
            request.headers.setdefault("authorization", f"Basic {login}")
        request.headers["accept-encoding"] = "gzip"
        pool = pools.direct
        if pools.proxied and not destination.is_this_machine:
            pool = pools.proxied
        if not destination.is_trusted:
            address = await public_address(destination.host, destination.port)
            if pool is pools.direct:
                request.extensions = {**request.extensions, "sni_hostname": destination.host}
                pool, request.url = pools.pinned, url.copy_with(host=address)
        return await pool.handle_async_request(request)

    async def fetch(
        self, method: str, headers: dict[str, str], body: bytes | None, seconds: float
    ) -> tuple[int, httpx2.Headers, bytes]:
        """One whole exchange. Raises one of `CALL_ERRORS`, but not for any status."""
        host = self.destination.name
        named = {"user-agent": "yukta", "accept": "*/*"} | headers
        encoded = {name: value.encode() for name, value in named.items()}
        request = httpx2.Request(method, self._url, headers=list(encoded.items()), content=body)  # type: ignore[arg-type]
        try:
            with unlogged(), trio.move_on_after(seconds):
                response = await self._send(request)
                try:
                    parts = [part async for part in _Capped(response, self.destination)]
                finally:
                    await response.aclose()
                return response.status_code, response.headers, b"".join(parts)
        except httpx2.HTTPError as error:
            raise failure_behind(error, host) or error from None
        raise TimeoutError(f"{host} did not answer within {seconds:g} s")
