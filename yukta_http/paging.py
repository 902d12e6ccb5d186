"""The query parameters of long lists, and the pages that they ask the engine for."""

import functools
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import TypeVar
from urllib.parse import quote, unquote

import attrs

import yukta
from yukta_http.call import Call
from yukta_http.records.runs import RunSummary
from yukta_http.routing import Page

Item = TypeVar("Item")

_USUAL, _LONGEST = 500, 1000


@attrs.frozen
class Paging:
    limit: int = _USUAL
    cursor: str | None = None

    @property
    def size(self) -> int:
        return _USUAL if self.limit < 1 else min(self.limit, _LONGEST)


@attrs.frozen
class RunFilter:
    status: str | None = None
    text: str | None = None
    since: datetime | None = None
    until: datetime | None = None


async def page_of_runs(
    lister: Callable[..., Awaitable[list[yukta.RunSummary]]], paging: Paging, matching: RunFilter
) -> Page[RunSummary]:
    list_runs = functools.partial(lister, **attrs.asdict(matching))
    runs = await list_runs(before=paging.cursor, limit=paging.size)
    last = runs[-1].execution_id if len(runs) == paging.size else None
    more = last is not None and await list_runs(before=last, limit=1)
    return Page([RunSummary.of(run) for run in runs], last if more else None)


async def page_of_sessions(
    call: Call, paging: Paging, show: Callable[[yukta.Session], Item]
) -> Page[Item]:
    sessions = await call.engine.sessions(
        only=call.caller.sessions, after=unquote(paging.cursor or ""), limit=paging.size + 1
    )
    shown = sessions[: paging.size]
    # An id may hold any character, and a header may not.
    cursor = quote(shown[-1].id, safe="") if sessions[paging.size :] else None
    return Page([show(session) for session in shown], cursor)
