"""Where a call may go. A host that message data has chosen gets no secret and no inner address."""

import fnmatch
import ipaddress
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

import attrs
import trio
from attrs.validators import gt

from yukta.expressions import Interpolated
from yukta.plugin import BadInput, Context, Size, setting
from yukta_plugins.outbound.libraries import imported
from yukta_plugins.outbound.texts import url_of

if TYPE_CHECKING:
    from yukta_plugins.outbound.transport import Channel

TRANSPORT = "yukta_plugins.outbound.transport"
_ALLOWED_HOSTS = "yukta.egress.allowed-hosts"
_USUAL_CAP = Size(16 << 20)
_HOLDING_IPV4 = [ipaddress.ip_network(each) for each in ("::/96", "::ffff:0:0/96", "64:ff9b::/96")]
_PLAIN_HEADERS = ("accept", "content-", "user-agent", "idempotency-key", "x-request-id")


@attrs.frozen(kw_only=True)
class EgressSettings:
    allowed_hosts: tuple[str, ...] = attrs.field(
        default=(),
        metadata=setting(
            _ALLOWED_HOSTS,
            "If set, nodes call only these hosts, and trust them also when a message has chosen"
            " one. Each is `host`, `host:port` or `*.domain`",
        ),
    )
    max_reply: Size = attrs.field(
        default=_USUAL_CAP,
        validator=gt(Size(0)),
        metadata=setting("yukta.egress.max-reply-size", "The largest reply that a node takes"),
    )
    proxy: str | None = attrs.field(
        default=None,
        repr=False,
        metadata=setting("yukta.egress.proxy", "An HTTP proxy for all hosts that are not loopback"),
    )

    def trusts(self, host: str, port: int | None, is_chosen: bool) -> bool:
        """Raises `BadInput` if the host may not be called at all."""
        if not self.allowed_hosts:
            return not is_chosen
        host = host.lower().rstrip(".")
        names = (host, f"[{host}]", f"{host}:{port}", f"[{host}]:{port}")
        for allowed in (each.lower() for each in self.allowed_hosts):
            is_pattern = allowed.startswith("*.")
            if allowed in names or (
                is_pattern and any(fnmatch.fnmatchcase(n, allowed) for n in names)
            ):
                return True
        raise BadInput(f"the host {host!r:.100} is not in {_ALLOWED_HOSTS}")


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):
        if any(ip in network for network in _HOLDING_IPV4):
            return is_public(str(ipaddress.IPv4Address(int(ip) & 0xFFFF_FFFF)))
        if ip.sixtofour or ip.is_site_local:
            return False
    return ip.is_global and not ip.is_multicast


async def public_address(host: str, port: int) -> str:
    """Connect to this very address: a second look-up could give another."""
    try:
        found = await trio.socket.getaddrinfo(host, port, type=trio.socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ConnectionError(f"cannot find the host {host!r:.100}: {error}") from None
    addresses = [str(each[4][0]) for each in found]
    if not all(map(is_public, addresses)):
        raise BadInput(
            f"message data chose the host {host!r:.100}, which has a loopback, private or"
            f" link-local address; to allow that, name it in {_ALLOWED_HOSTS}"
        )
    return addresses[0]


@attrs.frozen
class Destination:
    url: str = attrs.field(repr=False)
    host: str
    port: int
    is_trusted: bool
    settings: EgressSettings = attrs.field(repr=False)

    @classmethod
    def of(cls, url: Interpolated, ctx: Context, settings: EgressSettings) -> Self:
        return cls.at(*url_of(url, ctx), settings)

    @classmethod
    def at(cls, url: str, is_chosen: bool, settings: EgressSettings) -> Self:
        """Raises `BadInput`, which does not quote the URL: that may be a credential."""
        try:
            parts = urlsplit(url)
            port = parts.port or {"http": 80, "https": 443}[parts.scheme]
            host = (parts.hostname or "").encode("idna").decode()
        except (ValueError, KeyError):
            host = ""
        is_plain = url.isprintable() and "\\" not in url.partition("?")[0] and "%" not in host
        if not (host and is_plain and parts.scheme in ("http", "https")):
            raise BadInput("the URL is not of the form http(s)://host/path")
        return cls(url, host, port, settings.trusts(host, port, is_chosen), settings)

    @property
    def name(self) -> str:
        """For errors: with the port, unless that is a usual one."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port in (80, 443) else f"{host}:{self.port}"

    @property
    def is_this_machine(self) -> bool:
        return re.fullmatch(r"localhost|127(\.\d+){3}|::1", self.host) is not None

    def refuse_secrets(
        self, ctx: Context, headers: Mapping[str, Interpolated] = {}, credential: object = None
    ) -> None:
        """Call this once all of the request is resolved. A *credential* may be a literal one."""
        if self.is_trusted:
            return
        # A header that the workflow's author wrote out may be a key, whatever its name.
        written = (name.lower() for name, value in headers.items() if not value.uses_message)
        if ctx.used_secret or credential or any(not n.startswith(_PLAIN_HEADERS) for n in written):
            raise BadInput(
                f"message data chose the host {self.host!r:.100}, so the request may carry no"
                " secret, and no fixed header but the usual ones; to allow that, name it in"
                f" {_ALLOWED_HOSTS}"
            )

    async def channel(self, ctx: Context) -> "Channel":
        """The way there, on the engine's pools of connections."""
        transport = await imported(TRANSPORT)
        pools = await ctx.resource(TRANSPORT, lambda: transport.open_pools(self.settings))
        channel: Channel = transport.Channel(pools, self)
        return channel
