"""Calling the REST API: retries, pages, and what a refusal means."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

import click
import httpx2

from yukta import cli
from yukta_http.client.failures import Exit, Failed, fault_text
from yukta_http.client.flags import Connection
from yukta_http.client.paths import path

Returned = TypeVar("Returned")

_LONGEST_PAGE, _LONGEST_DOUBLED_WAIT, _LONGEST_TIMEOUT = 1000, 30, 30 * 86400
_PASSING = (429, 502, 503, 504)


class Reply(NamedTuple):
    message: str
    data: Any
    cursor: str | None


class Api:
    """Keywords that a method does not name are the query. Those that are None are left out."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        try:
            self.http = httpx2.Client(
                base_url=connection.url,
                headers={b"Authorization": b"Bearer " + connection.token}
                if connection.token
                else {},
                timeout=connection.timeout and min(connection.timeout, _LONGEST_TIMEOUT),
                # Loading certificates takes longer than a call, and no redirect is followed.
                verify=connection.is_tls and httpx2.create_ssl_context(),
                trust_env=not connection.is_loopback,  # or a proxy would get to read the key
            )
        except (httpx2.InvalidURL, ValueError, OSError, ImportError) as error:
            raise click.UsageError(f"cannot call {connection.url}: {error}") from None

    def get(self, url: str, /, **query: Any) -> Any:
        return self.call("GET", url, **query).data

    def post(self, url: str, body: object = None, /, **query: Any) -> Reply:
        return self.call("POST", url, body, **query)

    def call(
        self,
        method: str,
        url: str,
        body: object = None,
        /,
        *,
        key: bytes | None = None,
        **query: Any,
    ) -> Reply:
        response = self._send(method, url, body, key, query)
        if response.status_code == httpx2.codes.NO_CONTENT:
            return Reply("", None, None)
        envelope = self._object_in(response, "message")
        cursor = response.headers.get("X-Next-Cursor")
        return Reply(str(envelope["message"]), envelope.get("data"), cursor)

    def get_bare(self, url: str, field: str, /, **query: Any) -> dict[str, Any]:
        """A reply that has no envelope, and that must have *field*."""
        return self._object_in(self._send("GET", url, None, None, query), field)

    def get_list(self, url: str, /, limit: int = 0, **query: Any) -> list[Any]:
        """The first *limit* items, or all of them, over as many pages as it takes."""
        items: list[Any] = []
        cursor = None
        while True:
            size = min(limit - len(items), _LONGEST_PAGE) if limit else _LONGEST_PAGE
            _, page, cursor = self.call("GET", url, limit=size, cursor=cursor, **query)
            items += page
            if cursor is None:
                return items
            if 0 < limit <= len(items):
                cli.report("warning", f"there are more than {limit}; --limit 0 lists them all")
                return items

    def progress(self, execution: str, session: str | None = None) -> dict[str, Any]:
        """A run of another session than *session* counts as unknown, as it does on the server."""
        run: dict[str, Any] = self.get(path("executions", execution))
        if session not in (None, run["sessionId"]):
            raise Failed(f"Session {session} has no execution {execution}", Exit.NOT_FOUND)
        return run

    def steer(self, session: str | None, execution: str, /, *rest: str, **query: Any) -> Reply:
        """Post a command to a run, which must be one of *session* if that is given."""
        if session is not None:
            self.progress(execution, session)
        return self.post(path("executions", execution, *rest), **query)

    def _send(
        self, method: str, url: str, body: object, key: bytes | None, query: dict[str, object]
    ) -> httpx2.Response:
        content = None if body is None else _encoded(body)
        headers = {} if content is None else {b"Content-Type": b"application/json"}
        headers |= {} if key is None else {b"Idempotency-Key": key}

        def send() -> httpx2.Response:
            with self.plain_failures():
                response = self.http.request(
                    method, url, params=parameters(query), content=content, headers=headers
                )
            self.check(response)
            return response

        return self.retrying(send) if method == "GET" or key is not None else send()

    def retrying(
        self,
        attempt: Callable[[], Returned],
        retries: int | None = None,
        on_first_failure: Callable[[Failed], None] = lambda _: None,
    ) -> Returned:
        for retry in range(self.connection.retries if retries is None else retries):
            try:
                return attempt()
            except Failed as failure:
                if not failure.passing:
                    raise
                if retry == 0:
                    on_first_failure(failure)
            time.sleep(self.wait_before(retry))
        return attempt()

    def wait_before(self, retry: int) -> float:
        first = min(self.connection.retry_wait, _LONGEST_TIMEOUT)
        return min(first * (1 << min(retry, 30)), max(first, _LONGEST_DOUBLED_WAIT))

    @contextmanager
    def plain_failures(self) -> Iterator[None]:
        url = self.connection.url
        try:
            yield
        except httpx2.TimeoutException:
            raise Failed(f"{url} did not answer in time", Exit.TIMEOUT, passing=True) from None
        except httpx2.ConnectError as error:
            raise Failed(f"cannot reach {url}: {error}", passing=True) from None
        except httpx2.SSEError:
            raise self._foreign() from None
        except httpx2.RequestError as error:
            raise Failed(f"the connection to {url} broke: {error}", passing=True) from None
        except (httpx2.InvalidURL, UnicodeError) as error:
            raise click.UsageError(f"an argument cannot be sent: {error}") from None

    def check(self, response: httpx2.Response) -> None:
        if response.is_success:
            return
        status, message = response.status_code, self._complaint(response)
        if status == httpx2.codes.UNAUTHORIZED:
            message += "; give it with --token, --token-file or YUKTA_TOKEN"
        if response.headers.get("X-Refused-By") == "supervisor":
            raise Failed(f"a supervisor refused: {message}", Exit.VETOED)
        other = Exit.SERVER_ERROR if response.is_server_error else Exit.FAILURE
        code = Exit.NOT_FOUND if status == httpx2.codes.NOT_FOUND else other
        raise Failed(message, code, passing=status in _PASSING)

    def _complaint(self, response: httpx2.Response) -> str:
        try:
            envelope = json.loads(response.read())
            message, faults = str(envelope["message"]), envelope.get("errors", ())
            lines = [fault_text(each) for each in faults]
        except (ValueError, LookupError, TypeError, AttributeError):  # a proxy's page, say
            moved = f", to {response.headers['Location']}" if response.has_redirect_location else ""
            status = (
                f"{response.status_code} {httpx2.codes.get_reason_phrase(response.status_code)}"
            )
            return f"{self.connection.url} answered {status}{moved}"
        # The message of a bad graph is its first problem once more.
        repeats = bool(faults) and message.endswith(str(faults[0].get("message")))
        return "\n".join(lines if repeats else [message, *lines])

    def _object_in(self, response: httpx2.Response, field: str) -> dict[str, Any]:
        try:
            reply = json.loads(response.content)
        except ValueError:
            reply = None
        if not isinstance(reply, dict) or field not in reply:
            raise self._foreign()
        return reply

    def _foreign(self) -> Failed:
        return Failed(f"{self.connection.url} does not answer as a Yukta server does")


def parameters(query: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in query.items() if value is not None}


def _encoded(body: object) -> bytes:
    try:
        text = json.dumps(body, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except ValueError:
        raise Failed("JSON has no NaN or infinite numbers") from None
    except RecursionError:
        raise Failed("the JSON is nested too deeply") from None
    return text.encode(errors="backslashreplace")
