"""Following server-sent events across broken connections and restarts of the server."""

import sys
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

import httpx2

from yukta import cli
from yukta_http.client.api import Api, Returned, parameters
from yukta_http.client.failures import Failed

_LONGEST_SILENCE = 60  # the server pings every 15 s
_LAST_WORD_SECONDS = 0.5
_RECONNECTS = 15


class _FlushingFirst(httpx2.SyncByteStream):
    """What was printed shows before each wait, so that a line needs no system call of its own."""

    def __init__(self, body: Any) -> None:
        self._body = body

    def __iter__(self) -> Iterator[bytes]:
        for part in self._body:
            yield part
            sys.stdout.flush()

    def close(self) -> None:
        self._body.close()


class Stream:
    def __init__(self, api: Api, url: str, /, **query: object) -> None:
        self._api, self._url, self._query = api, url, parameters(query)
        self._last_id = ""
        self._has_been_open = False

    def of_run(self, execution: str) -> Iterator[str]:
        """The data of each event, once and in order, until the run has ended."""
        had_ended = False
        while True:
            before = self._last_id
            with ExitStack() as connection:
                closed_in_order = yield from self._read(self._open(connection))
            # A server that shuts down closes its streams in order too. So the end is only certain
            # when a run that had ended has nothing more to give.
            if closed_in_order and had_ended and self._last_id == before:
                return
            had_ended = bool(self._patiently(lambda: self._api.progress(execution))["endTime"])
            if not (had_ended and closed_in_order):
                self._pause()

    def of_feed(self, is_over: Callable[[], bool]) -> Generator[str, None, None]:
        """The data of each event. Each time that the feed opens, *is_over* may say to end it."""
        while True:
            with ExitStack() as connection:
                events = self._open(connection)
                if ending := is_over():
                    # The last events are on their way only if they came after the opening.
                    events.response.request.extensions["timeout"]["read"] = _LAST_WORD_SECONDS
                yield from self._read(events)
            if ending:
                return
            cli.report("warning", "the feed broke off; events are missed until it is back")
            self._pause()

    def _pause(self) -> None:
        time.sleep(self._api.wait_before(0))

    def _read(self, events: httpx2.EventSource) -> Generator[str, None, bool]:
        events.response.stream = _FlushingFirst(events.response.stream)
        try:
            with self._api.plain_failures():
                for event in events:
                    self._last_id = event.id
                    yield event.data
        except Failed as failure:
            if not failure.passing:
                raise
            return False
        finally:
            sys.stdout.flush()
        return True

    def _open(self, connection: ExitStack) -> httpx2.EventSource:
        def attempt() -> httpx2.EventSource:
            opening = self._api.http.sse(
                self._url,
                params=self._query,
                headers={"Last-Event-ID": self._last_id} if self._last_id else {},
                timeout=httpx2.Timeout(self._api.http.timeout.connect, read=_LONGEST_SILENCE),
                max_event_size=None,  # a result is as large as the server lets a payload be
            )
            with ExitStack() as unless_refused, self._api.plain_failures():
                events = unless_refused.enter_context(opening)
                self._api.check(events.response)
                connection.enter_context(unless_refused.pop_all())
            return events

        events = self._patiently(attempt) if self._has_been_open else self._api.retrying(attempt)
        self._has_been_open = True
        return events

    def _patiently(self, attempt: Callable[[], Returned]) -> Returned:
        def say(failure: Failed) -> None:
            cli.report("warning", f"{failure.message}; reconnecting")

        return self._api.retrying(attempt, _RECONNECTS, say)
