"""Saying why a call failed, in an error whose class tells the engine whether to try again."""

import contextlib
import os
import re
import socket
import ssl
import sys
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime

from yukta.plugin import BadInput, NodeError, RetryAfter

_EXCERPT, _LONGEST_DELAY = 300, 86_400


class RequestRefused(BadInput):
    """The service has said no, and would say so again."""


class ServiceFailed(NodeError):
    """The service may do better at another try."""


class ReplyTooLarge(BadInput):
    pass


def status_failure(
    host: str, status: int, headers: Mapping[str, str], masked_body: str
) -> NodeError:
    """The body must be masked already, because cutting it could leave half a secret."""
    excerpt = " ".join(masked_body[: 4 * _EXCERPT].split())[:_EXCERPT]
    hint = " (redirects are not followed)" if 300 <= status < 400 else ""
    text = f"{host} answered {status}{hint}" + (f": {excerpt}" if excerpt else "")
    if status < 500 and status not in (408, 429):
        return RequestRefused(text)
    delay = _delay_in(headers)
    return ServiceFailed(text) if delay is None else RetryAfter(text, min(delay, _LONGEST_DELAY))


def _delay_in(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    with contextlib.suppress(ValueError, OverflowError):
        return max(
            parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 0
        )
    return None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        for member in error.exceptions if isinstance(error, BaseExceptionGroup) else ():
            yield from _chain(member)
        error = error.__cause__ or error.__context__


def failure_behind(error: BaseException, host: str) -> Exception | None:
    """The failure of the transport that an SDK, or a task group, has wrapped in *error*."""
    httpx2, causes = sys.modules["httpx2"], list(_chain(error))
    for cause in causes:
        if isinstance(cause, NodeError):
            return cause
        if isinstance(cause, ssl.SSLCertVerificationError):
            return RequestRefused(
                f"the certificate of {host} is not trusted: {cause.verify_message}"
            )
    for cause in causes:
        if isinstance(cause, httpx2.TimeoutException):
            return TimeoutError(f"{host} did not answer in time")
        if isinstance(cause, httpx2.LocalProtocolError | httpx2.InvalidURL):
            return BadInput(f"the request to {host} is not valid HTTP; check its URL and headers")
        if isinstance(cause, httpx2.TransportError):
            what = (
                "cannot reach"
                if isinstance(cause, httpx2.ConnectError)
                else "lost the connection to"
            )
            return ConnectionError(f"{what} {host}: {_reason(causes) or str(cause) or 'closed'}")
    return None


def _reason(causes: list[BaseException]) -> str | None:
    for cause in reversed(causes):
        if isinstance(cause, socket.gaierror | ssl.SSLError):
            return cause.strerror
        if isinstance(cause, OSError) and cause.errno:
            return os.strerror(cause.errno)
    return None
