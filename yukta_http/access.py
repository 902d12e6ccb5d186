"""Who is calling, and whether the request may come in at all."""

import base64
import enum
import hashlib
import hmac
import ipaddress
import re
from collections.abc import Mapping, Sequence

import attrs

from yukta import Invalid
from yukta_http.envelope import Refusal
from yukta_http.settings import ApiKey, HttpSettings, digest_of

KEY_PROTOCOL, MCP_PATH = "yukta.key.", "/mcp"
_GUARDED = re.compile(r"/(api|engine|actuator(?!/health$))(/|$)")
_AMBIGUOUS_PATH = re.compile(r"[;\\]|//|(^|/)\.\.?(/|$)|%(2[ef5]|5c|3b)", re.IGNORECASE)
_AMBIGUOUS = (
    "A path may have no ';', '//', backslash or dot segment, nor an encoded '/', '.' or '%'"
)
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


class Role(enum.IntEnum):
    ANYONE = 0
    VIEWER = 1
    OPERATOR = 2
    ADMIN = 3


@attrs.frozen
class Caller:
    role: Role
    name: str | None = None
    sessions: frozenset[str] | None = None
    actor: str | None = None
    """As the audit shows it, which is only where keys have names."""

    def sees(self, session_id: str | None) -> bool:
        return self.sessions is None or session_id in self.sessions

    def require(self, role: Role) -> None:
        if self.role < role and self is STRANGER:
            raise Refusal(401, "An API key is missing or wrong")
        if self.role < role:
            raise Refusal(403, f"This needs the role {role.name}; the key has {self.role.name}")

    def require_session(self, session_id: str | None) -> None:
        if not self.sees(session_id):
            raise Refusal(403, "The key is limited to sessions, and this is outside them")


STRANGER, _OWNER = Caller(Role.ANYONE), Caller(Role.ADMIN)


def is_loopback(address: str) -> bool:
    try:
        parsed = ipaddress.ip_address(address)
    except ValueError:
        return address.lower() == "localhost"
    return (getattr(parsed, "ipv4_mapped", None) or parsed).is_loopback


def check_exposure(settings: HttpSettings) -> None:
    if not (settings.keys or is_loopback(settings.address)):
        raise Invalid(
            f"server.address={settings.address} would open the API to the network;"
            " set yukta.api-key or yukta.api-keys"
        )


def _callers_by_digest(keys: Sequence[ApiKey], are_named: bool) -> list[tuple[bytes, Caller]]:
    def caller(key: ApiKey) -> Caller:
        sessions = None if key.sessions is None else frozenset(key.sessions)
        return Caller(Role[key.role], key.name, sessions, f"key:{key.name}" if are_named else None)

    return [(digest_of(each.key), caller(each)) for each in keys]


class Doorkeeper:
    def __init__(self, settings: HttpSettings, behind_own_auth: bool) -> None:
        self._behind_own_auth = behind_own_auth
        self._callers = _callers_by_digest(settings.keys, bool(settings.api_keys))
        self._mcp_callers = _callers_by_digest(settings.mcp_keys, bool(settings.api_keys))
        own = [settings.address] if is_loopback(settings.address) else []
        hosts = ("localhost", "127.0.0.1", "[::1]", *own, *settings.allowed_hosts)
        self._hosts = {host.lower() for host in hosts}
        self._origins = {origin.lower().rstrip("/") for origin in settings.allowed_origins}

    def identify(self, path: str, headers: Mapping[str, str], protocols: Sequence[str]) -> Caller:
        if not (callers := self._mcp_callers if path == MCP_PATH else self._callers):
            return _OWNER
        digest, found = hashlib.sha256(_presented_key(headers, protocols)).digest(), STRANGER
        for known, caller in callers:  # all of them, so that the time tells nothing
            if hmac.compare_digest(known, digest):
                found = caller
        return found

    def admit(
        self, caller: Caller, method: str, path: str, headers: Mapping[str, str], local: str | None
    ) -> None:
        """The checks that need no route. *local* is the IP address that the request came to."""
        if path == MCP_PATH:
            caller.require(Role.VIEWER)
        if self._callers:
            if _AMBIGUOUS_PATH.search(path):
                raise Refusal(400, _AMBIGUOUS)
            if _GUARDED.match(path):
                caller.require(Role.VIEWER)
            return
        if not (self._behind_own_auth or local in (None, "127.0.0.1") or is_loopback(local or "")):
            raise Refusal(403, "Without an API key, the server answers only on loopback")
        host = headers.get("host", "").lower()
        if host not in self._hosts and re.sub(r":\d*$", "", host) not in self._hosts:
            raise Refusal(403, "The Host is not loopback, nor in yukta.allowed-hosts")
        if method not in _SAFE_METHODS and "origin" in headers:
            origin = headers["origin"].lower()
            if origin not in self._origins and origin.partition("://")[2] != host:
                raise Refusal(403, "The Origin is not the Host, nor in yukta.allowed-origins")


def _presented_key(headers: Mapping[str, str], protocols: Sequence[str]) -> bytes:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return token.strip(" ").encode("latin-1")
    for protocol in protocols:
        if protocol.startswith(KEY_PROTOCOL):
            try:
                return base64.urlsafe_b64decode(protocol.removeprefix(KEY_PROTOCOL) + "==")
            except ValueError:
                return b""
    return headers.get("x-api-key", "").encode("latin-1")
