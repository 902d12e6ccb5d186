"""The flags that every command of the client takes, at any level of the command line."""

import ipaddress
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

DEFAULT_URL = "http://localhost:8080"

_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d{1,7}(?:\.\d+)?)(ms|[smhd])"
_LONGEST_TOKEN_FILE = 16384


class Duration(click.ParamType[float]):
    """Seconds, from `90`, `500ms` or `1m30s`."""

    name = "duration"

    def convert(
        self, value: object, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text = re.sub(r"^[\d.]+$", r"\g<0>s", str(value).strip().lower())
        if not re.fullmatch(f"(?:{_DURATION_PART}){{1,5}}", text):
            self.fail(f"expected a duration such as 500ms, 30s or 1m30s, got {value!r}", param, ctx)
        parts = re.findall(_DURATION_PART, text)
        return sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in parts)


def _given(ctx: click.Context) -> dict[str, Any]:
    given: dict[str, Any] = ctx.meta.setdefault(__name__, {})  # all levels share `meta`
    return given


def _remember(ctx: click.Context, option: click.Parameter, value: object) -> None:
    name = str(option.name)
    if ctx.get_parameter_source(name) is click.ParameterSource.COMMANDLINE:
        _given(ctx)[name] = value


def _flag(names: str, help: str, **options: Any) -> click.Option:
    return click.Option(names.split(), help=help, expose_value=False, callback=_remember, **options)


FLAGS = (
    _flag("--url", f"The server.  [YUKTA_SERVER_URL, or {DEFAULT_URL}]", metavar="URL"),
    _flag("--token", "An API key.  [YUKTA_TOKEN]", metavar="KEY"),
    _flag("--token-file", "A file that holds the key.", type=click.Path(readable=False)),
    _flag(
        "--insecure-token",
        "Send the key over plain http to another machine.  [YUKTA_INSECURE_TOKEN]",
        is_flag=True,
    ),
    _flag("--timeout", "For a reply, not for a stream. 0 is none.  [30s]", type=Duration()),
    _flag(
        "--retries",
        "Of reads and keyed starts. None by default.",
        type=click.IntRange(0),
        metavar="N",
    ),
    _flag("--retry-wait", "Before the first retry; then it doubles.  [1s]", type=Duration()),
    _flag("-o --output", "[table]", type=click.Choice(["table", "json"], case_sensitive=False)),
)


def wants_json() -> bool:
    return _given(click.get_current_context()).get("output") == "json"


class Connection:
    """Which server to call and how, from the flags and then the environment."""

    def __init__(self, ctx: click.Context) -> None:
        given = _given(ctx)
        self.url = given.get("url", os.environ.get("YUKTA_SERVER_URL") or DEFAULT_URL).strip()
        self.is_tls, self.is_loopback = _kind_of(self.url)
        self.timeout: float | None = given.get("timeout", 30) or None
        self.retries: int = given.get("retries", 0)
        self.retry_wait: float = given.get("retry_wait", 1)
        self.token = _token(given)
        if self.token and not (self.is_tls or self.is_loopback or _is_insecure(given)):
            raise click.UsageError(
                f"the key would go to {self.url} unencrypted; use https, or pass --insecure-token"
            )


def header_value(text: str, name: str) -> bytes:
    if not (text := text.strip()) or not text.isprintable():
        raise click.UsageError(f"{name} must be one line of text")  # it may be a secret
    return text.encode()


def _kind_of(url: str) -> tuple[bool, bool]:
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https") or re.search(r"[?#\\\s]", url):
        raise click.UsageError(f"the server's URL must look like {DEFAULT_URL}")
    if "@" in parts.netloc:
        raise click.UsageError("the server's URL may hold no user or password; use --token")
    try:
        is_loopback = ipaddress.ip_address(host).is_loopback
    except ValueError:
        is_loopback = host == "localhost"
    return parts.scheme == "https", is_loopback


def _is_insecure(given: dict[str, Any]) -> bool:
    from_environment = os.environ.get("YUKTA_INSECURE_TOKEN", "").strip().lower()
    return bool(given.get("insecure_token") or from_environment in ("1", "true", "yes", "on"))


def _token(given: dict[str, Any]) -> bytes | None:
    if (path := given.get("token_file")) is None:
        token = given.get("token", os.environ.get("YUKTA_TOKEN"))
        return header_value(token, "the key") if token else None
    if "token" in given:
        raise click.UsageError("give --token or --token-file, not both")
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(_LONGEST_TOKEN_FILE + 1)
    except OSError as error:
        raise click.UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise click.UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if len(text) > _LONGEST_TOKEN_FILE:
        raise click.UsageError(f"{path} is too long to be a key")
    return header_value(text, f"the key in {path}")
