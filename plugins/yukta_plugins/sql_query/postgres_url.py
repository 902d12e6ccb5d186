"""Which PostgreSQL server a URL names, and whether it may be called."""

import os
import re
from collections.abc import Sequence
from typing import Self
from urllib.parse import quote, unquote

import attrs

from yukta.expressions import Piece
from yukta.plugin import BadInput, nearest
from yukta_plugins.outbound import EgressSettings
from yukta_plugins.outbound.egress import public_address
from yukta_plugins.sql_query.call import Connection

# No error here quotes the URL, because any part of a malformed one may be the password.
_FORM = (
    "the URL is not of the form jdbc:postgresql://host:port/database or"
    " postgresql://user:password@host:port/database; percent-encode any odd character"
)
_URL = re.compile(
    r"(?P<jdbc>jdbc:)?postgres(?:ql)?(?:\+\w+)?:"
    r"(?://(?:(?P<login>[^/?]*)@)?(?P<hosts>[^/?@]*)(?:/|(?=\?)|$)|(?!//))"
    r"(?P<name>[^/?@]*)(?:\?(?P<query>.*))?",
    re.IGNORECASE,
)
_HOST = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<name>[^:\[\]]*))(?::(?P<port>[0-9]{1,5}))?")
_AT_A_NAME = re.compile(
    r"[^/?]*://[^/?]*/[^?]*(\?(.*&)?(currentSchema|ApplicationName|application_name)=[^&]*)?"
)

# Those that name no file of this machine and no other host.
_HARMLESS = {
    "user", "password", "dbname", "sslmode", "application_name", "connect_timeout", "options",
    "target_session_attrs", "channel_binding", "keepalives", "keepalives_idle",
    "keepalives_interval", "keepalives_count", "tcp_user_timeout",
}  # fmt: skip
_OPTIONS = _HARMLESS | {
    "host", "port", "passfile", "sslcert", "sslkey", "sslpassword", "sslrootcert", "sslcrl",
    "gssencmode", "require_auth", "load_balance_hosts",
}  # fmt: skip
_JDBC_NAMES = {
    "ApplicationName": "application_name",
    "connectTimeout": "connect_timeout",
    "loginTimeout": "connect_timeout",
    "targetServerType": "target_session_attrs",
    "gssEncMode": "gssencmode",
}
_JDBC_SERVER_TYPES = {
    "master": "primary",
    "secondary": "standby",
    "slave": "standby",
    "preferSecondary": "prefer-standby",
    "preferSlave": "prefer-standby",
}
_JDBC_SESSION = {"currentSchema": "search_path", "readOnly": "default_transaction_read_only"}
_JDBC_TUNING = {
    "stringtype", "prepareThreshold", "reWriteBatchedInserts", "defaultRowFetchSize",
    "socketTimeout", "tcpKeepAlive",
}  # fmt: skip
# Left alone, libpq would offer a stranger this process's own password, ticket or certificate.
_NO_CREDENTIALS = {
    "user": "",
    "password": "",
    "passfile": f"{os.devnull}/none",
    "sslcertmode": "disable",
    "gssencmode": "disable",
    "require_auth": "!gss,!sspi",
}


@attrs.frozen
class PostgresServer:
    options: frozenset[tuple[str, str]] = attrs.field(repr=False)
    """By libpq's names."""
    is_trusted: bool

    @classmethod
    def at(cls, pieces: Sequence[Piece], login: dict[str, str], egress: EgressSettings) -> Self:
        url, is_chosen = _joined(pieces)
        options = _options_in(url) | login
        if any("\0" in value for value in options.values()):
            raise BadInput("the URL, the username or the password holds a NUL character")
        hosts, ports = options["host"].split(","), options["port"].split(",")
        if len(ports) == 1:
            ports *= len(hosts)
        if len(ports) != len(hosts) or not all(re.fullmatch("[0-9]{1,5}", port) for port in ports):
            raise BadInput(_FORM)
        is_plain = options.keys() <= _HARMLESS | {"host", "port"}
        if is_chosen and not (is_plain and re.fullmatch(r"[\w.:-]+", options["host"], re.ASCII)):
            raise BadInput(
                "message data chose the server, so the URL may name only one host, and no socket"
                " or file"
            )
        trusted = [egress.trusts(h, int(p), is_chosen) for h, p in zip(hosts, ports, strict=True)]
        return cls(frozenset(options.items()), all(trusted))

    async def pinned(self, carries_secret: bool) -> Self:
        """For a server that is not trusted: at an address that has been checked."""
        options = dict(self.options)
        if carries_secret:
            raise BadInput(
                f"message data chose the host {options['host']!r:.100}, so the call may carry no"
                " secret, and no password of the workflow's; to allow that, name it in"
                " yukta.egress.allowed-hosts"
            )
        options["hostaddr"] = await public_address(options["host"], int(options["port"]))
        return attrs.evolve(self, options=frozenset((_NO_CREDENTIALS | options).items()))

    @property
    def has_password(self) -> bool:
        return bool(dict(self.options).get("password"))

    def connect(self, seconds: float) -> Connection:
        from yukta_plugins.sql_query.postgres import PostgresConnection

        return PostgresConnection(dict(self.options), seconds)


def _joined(pieces: Sequence[Piece]) -> tuple[str, bool]:
    """The URL, and whether message data has chosen more than a name, such as the database's."""
    url, is_chosen = "", False
    for piece in pieces:
        is_chosen |= piece.origin == "message" and not _AT_A_NAME.fullmatch(url)
        if piece.origin == "written" or not url:
            url += piece.text
        else:  # one that begins a host may be `host:port`
            url += quote(piece.text, safe=":[]" if url.endswith(("//", "@", ",")) else "")
    return url.strip(), is_chosen


def _options_in(url: str) -> dict[str, str]:
    if not (parts := _URL.fullmatch(url)):
        raise BadInput(_FORM)
    hosts, ports = [], []
    for written in (parts["hosts"] or "").split(","):
        if not (host := _HOST.fullmatch(written)):
            raise BadInput(_FORM)
        hosts.append(unquote(host["v6"] or host["name"]) or "localhost")
        ports.append(host["port"] or "5432")
    user, _, password = (parts["login"] or "").partition(":")
    named = {"user": user, "password": password, "dbname": parts["name"]}
    options = {name: unquote(value) for name, value in named.items() if value}
    query = parts["query"] or ""
    query = query.replace("+", " ") if parts["jdbc"] else query  # as each driver reads it
    return options | {"host": ",".join(hosts), "port": ",".join(ports)} | _query_options(query)


def _query_options(query: str) -> dict[str, str]:
    options: dict[str, str] = {}
    session = []
    for pair in filter(None, query.split("&")):
        name, _, value = map(unquote, pair.partition("="))
        if name == "ssl":
            if value.lower() != "false":
                options.setdefault("sslmode", "verify-full")
        elif name in _JDBC_SESSION:
            session.append(f"-c{_JDBC_SESSION[name]}=" + re.sub(r"([\s\\])", r"\\\1", value))
        elif _JDBC_NAMES.get(name, name) in _OPTIONS:
            value = _JDBC_SERVER_TYPES.get(value, value) if name == "targetServerType" else value
            options[_JDBC_NAMES.get(name, name)] = value
        elif name not in _JDBC_TUNING:
            known = sorted({*_OPTIONS, *_JDBC_NAMES, *_JDBC_SESSION, "ssl"})
            hint = nearest(name, known) or f"; it knows {', '.join(known)}"
            raise BadInput(f"the URL has an option that SQL_QUERY does not know{hint}")
    if session:
        options["options"] = " ".join([options.get("options", ""), *session])
    return options
