"""The server's settings."""

import hashlib
import re
from typing import Literal

import attrs
from attrs.validators import ge, gt, le

from yukta.plugin import Size, setting

_HASHED = "sha256:"
_MEBIBYTE = Size(1 << 20)


def digest_of(key: str) -> bytes:
    """Of a key as the settings hold it."""
    key = key.strip()
    if key.lower().startswith(_HASHED):
        return bytes.fromhex(key[len(_HASHED) :])
    return hashlib.sha256(key.encode(errors="surrogateescape")).digest()


def _stripped(text: str) -> str:
    return text.strip()


def _well_formed(_: object, __: object, key: str) -> None:
    hashed = key.strip().lower()
    if hashed.startswith(_HASHED) and not re.fullmatch("[0-9a-f]{64}", hashed[len(_HASHED) :]):
        raise ValueError("a hashed key is sha256: and then 64 hex digits")


def _not_blank(_: object, __: object, text: str) -> None:
    if not text.strip():
        raise ValueError("must not be blank")


def _printable(_: object, __: object, name: str) -> None:
    if not (name.isprintable() and len(name) <= 256):
        raise ValueError("is printable text of at most 256 characters")


def _some(_: object, __: object, sessions: tuple[str, ...] | None) -> None:
    if sessions == ():
        raise ValueError("names no session; leave it out to allow all")


@attrs.frozen(kw_only=True)
class ApiKey:
    name: str = attrs.field(default="unnamed", validator=_printable)
    key: str = attrs.field(repr=False, validator=[_not_blank, _well_formed])
    role: Literal["VIEWER", "OPERATOR", "ADMIN"] = "VIEWER"
    sessions: tuple[str, ...] | None = attrs.field(default=None, validator=_some)


@attrs.frozen(kw_only=True)
class HttpSettings:
    address: str = attrs.field(
        default="127.0.0.1",
        converter=_stripped,
        metadata=setting(
            "server.address",
            "Where the server listens. One that is not loopback needs an API key",
            variable="YUKTA_SERVER_ADDRESS",
        ),
    )
    port: int = attrs.field(
        default=8080,
        validator=[ge(0), le(65535)],
        metadata=setting("server.port", "The port. 0 takes a free one, which the log names"),
    )
    max_body: Size = attrs.field(
        default=_MEBIBYTE,
        validator=gt(Size(0)),
        metadata=setting(
            "spring.codec.max-in-memory-size",
            "The largest request body, such as `512KB` or `4MB`",
            variable="YUKTA_LIMITS_MAX_BODY",
        ),
    )
    max_streams: int = attrs.field(
        default=10_000,
        validator=gt(0),
        metadata=setting(
            "yukta.limits.max-streams", "Event streams, WebSockets and waiting starts at once"
        ),
    )
    api_key: str = attrs.field(
        default="",
        repr=False,
        validator=_well_formed,
        metadata=setting("yukta.api-key", "One key with the role `ADMIN`"),
    )
    api_keys: tuple[ApiKey, ...] = attrs.field(
        default=(),
        metadata=setting(
            "yukta.api-keys[*]", "Named keys, each with `.name`, `.key`, `.role` and `.sessions`"
        ),
    )
    mcp_key: str = attrs.field(
        default="",
        repr=False,
        validator=_well_formed,
        metadata=setting("yukta.mcp.api-key", "One more `ADMIN` key, which works only on `/mcp`"),
    )
    allowed_hosts: tuple[str, ...] = attrs.field(
        default=(),
        metadata=setting("yukta.allowed-hosts", "More `Host` values to take while no key is set"),
    )
    allowed_origins: tuple[str, ...] = attrs.field(
        default=(),
        metadata=setting("yukta.allowed-origins", "More `Origin` values, while no key is set"),
    )
    profiles: tuple[str, ...] = attrs.field(
        default=(),
        metadata=setting(
            "spring.profiles.active", "`dev` exposes `loggers`, `mappings` and `threaddump` too"
        ),
    )
    exposed: tuple[str, ...] | None = attrs.field(
        default=None,
        metadata=setting(
            "management.endpoints.web.exposure.include",
            "What `/actuator` serves; `*` is all. Unset: `health,info,metrics,prometheus`",
        ),
    )

    def __attrs_post_init__(self) -> None:
        digests = [digest_of(each.key) for each in self.mcp_keys]
        if len(set(digests)) < len(digests):
            raise ValueError("two API keys are the same, so its role would be a matter of luck")

    @property
    def keys(self) -> tuple[ApiKey, ...]:
        if not self.api_key.strip():
            return self.api_keys
        return (ApiKey(name="api-key", key=self.api_key, role="ADMIN"), *self.api_keys)

    @property
    def mcp_keys(self) -> tuple[ApiKey, ...]:
        """Those that `/mcp` takes."""
        admins = (each for each in self.keys if each.role == "ADMIN" and each.sessions is None)
        known = {digest_of(each.key) for each in admins}
        if not self.mcp_key.strip() or digest_of(self.mcp_key) in known:
            return self.keys
        return (*self.keys, ApiKey(name="mcp.api-key", key=self.mcp_key, role="ADMIN"))

    def exposes(self, endpoint: str) -> bool:
        if self.exposed is not None:
            return endpoint in self.exposed or "*" in self.exposed
        return endpoint in ("health", "info", "metrics", "prometheus") or "dev" in self.profiles
