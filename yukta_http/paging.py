"""The query parameters of long lists, and the pages that they ask the engine for."""

import functools
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TypeVar
from urllib.parse import quote, unquote

import attrs
import msgspec

import yukta
from yukta_http.call import Call
from yukta_http.envelope import Refusal
from yukta_http.records.runs import Approval, RunSummary
from yukta_http.routing import Page

Item = TypeVar("Item")

PAGE_BYTES = 8 << 20
_USUAL, _LONGEST = 500, 1000
_CURSOR_TIME = "%Y%m%d%H%M%S%f"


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
    call: Call, paging: Paging, show: Callable[[yukta.Session], Item], text: str | None = None
) -> Page[Item]:
    after, limit = unquote(paging.cursor or ""), None if text else paging.size + 1
    sessions = await call.engine.sessions(only=call.caller.sessions, after=after, limit=limit)
    if text:
        sessions = [each for each in sessions if _is_named(each, text.lower())]
    shown = sessions[: paging.size]
    # An id may hold any character, and a header may not.
    cursor = quote(shown[-1].id, safe="") if sessions[paging.size :] else None
    return Page([show(session) for session in shown], cursor)


def _is_named(session: yukta.Session, text: str) -> bool:
    names = session.id, session.definition.name or "", *session.workflow_ids
    return any(text in name.lower() for name in names)


async def page_of_approvals(
    lister: Callable[..., Awaitable[list[yukta.Approval]]], paging: Paging, enough: int = PAGE_BYTES
) -> Page[Approval]:
    """They carry their payloads, so a page is bounded in bytes too."""
    after = None
    if paging.cursor:
        time, _, id = paging.cursor.partition("-")
        try:
            after = datetime.strptime(time, _CURSOR_TIME).replace(tzinfo=UTC), id
        except ValueError:
            raise Refusal(400, "The cursor is not one that an earlier page gave") from None
    approvals, size = await lister(after=after, limit=paging.size + 1), 0
    shown: list[Approval] = []
    for approval in approvals[: paging.size]:
        shown.append(Approval.of(approval))
        if (size := size + len(msgspec.json.encode(shown[-1].payload))) > enough:
            break
    if len(shown) == len(approvals):
        return Page(shown, None)
    return Page(shown, f"{shown[-1].since:{_CURSOR_TIME}}-{shown[-1].approval_id}")
