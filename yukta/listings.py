"""Pages of runs, and the open approvals, of one session or of several."""

import heapq
import itertools
import re
from collections.abc import Collection, Iterable
from datetime import datetime
from operator import attrgetter
from typing import TypedDict

from msgspec.structs import replace

from yukta.control.approvals import Place
from yukta.errors import Invalid, NotFound
from yukta.execution import Approval
from yukta.journal import RunQuery, RunRow
from yukta.progress import RunSummary, summary_of
from yukta.runtime.deliveries import Delivery
from yukta.runtime.lane import Lane
from yukta.runtime.runtime import Runtime
from yukta.status import Status

Wait = tuple[Lane, Delivery]

MAX_PAGE = 1000
_EXECUTION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


class RunFilter(TypedDict, total=False):
    """All that are given must match."""

    status: Status | str | None
    text: str | None
    """A part of the execution id, in any case."""
    since: datetime | None
    """With `until`, the bounds of the start time. Both count as inside."""
    until: datetime | None
    before: str | None
    """The last execution id of the page before. That run need not exist any more."""
    limit: int


def _query(workflow: str | None, given: RunFilter) -> RunQuery:
    if unknown := given.keys() - RunFilter.__annotations__.keys():
        raise TypeError(f"runs cannot be listed by {', '.join(sorted(unknown))}")
    limit, status, before = given.get("limit", 100), given.get("status"), given.get("before")
    if not 0 < limit <= MAX_PAGE:
        raise Invalid(f"limit must be from 1 to {MAX_PAGE}; page on with before=")
    if status is not None and status.upper() not in Status.__members__:
        raise Invalid(f"the statuses are {', '.join(Status)}; got {status!r:.80}")
    if before is not None and not _EXECUTION_ID.fullmatch(before):
        raise Invalid(f"a page goes on after an execution id; got {before!r:.80}")
    since, until = given.get("since"), given.get("until")
    chosen = None if status is None else Status[status.upper()]
    text = (given.get("text") or "").lower()
    # A time is shown to the microsecond, and must find the run that it was read from.
    bounds = (
        since.timestamp() - 1e-6 if since else None,
        until.timestamp() + 1e-6 if until else None,
    )
    return RunQuery(None, workflow, chosen, before, limit, text, *bounds)


async def list_runs(
    runtime: Runtime, sessions: Collection[str] | None, workflow: str | None, given: RunFilter
) -> list[RunSummary]:
    query, rows = _query(workflow, given), list[RunRow]()
    await runtime.scheduler.breathe()
    for session_id in [None] if sessions is None else set(sessions):
        rows += await runtime.store.list_runs(replace(query, session_id=session_id))
    return [summary_of(row) for row in heapq.nlargest(query.limit, rows, attrgetter("id"))]


def _of_sessions(waits: Iterable[Wait], sessions: Collection[str] | None) -> Iterable[Wait]:
    if sessions is None:
        return waits
    return (wait for wait in waits if wait[0].run.record.outline.session_id in sessions)


def own_approvals(
    runtime: Runtime,
    sessions: Collection[str] | None,
    execution_id: str | None,
    after: Place | None,
    limit: int | None,
) -> list[Approval]:
    """At least that page."""
    waits: Iterable[Wait]
    if execution_id is None:
        waits = itertools.islice(_of_sessions(runtime.approvals.after(after), sessions), limit)
    else:
        run = runtime.live.get(execution_id)
        waits = () if run is None else _of_sessions(runtime.approvals.within(run), sessions)
    return [Approval.of(*wait) for wait in waits]


async def list_approvals(
    runtime: Runtime,
    sessions: Collection[str] | None,
    execution_id: str | None = None,
    after: Place | None = None,
    limit: int | None = None,
) -> list[Approval]:
    if limit is not None and limit < 1:
        raise Invalid("limit must be at least 1")
    await runtime.scheduler.breathe()
    sent = after and (after[0].isoformat(), after[1])
    wanted = None if sessions is None else list(sessions), execution_id, sent, limit
    others = [] if execution_id in runtime.live else await runtime.ask_others("approvals", *wanted)
    approvals = own_approvals(runtime, sessions, execution_id, after, limit)
    await runtime.committed(patient=False)  # an id that is shown must outlast a crash
    approvals += (Approval._from_fields(runtime, each) for some in others for each in some)
    by_place = {(each.since, each.id): each for each in approvals}  # a run may be changing hands
    places = sorted(place for place in by_place if after is None or place > after)
    return [by_place[place] for place in places[:limit]]


async def find_approval(runtime: Runtime, sessions: Collection[str] | None, id: str) -> Approval:
    wait = runtime.approvals.waits.get(id)
    if wait is not None and (sessions is None or wait[0].run.record.outline.session_id in sessions):
        return Approval.of(*wait)
    for approval in await list_approvals(runtime, sessions, str(id).partition("_")[0]):
        if approval.id == id:
            return approval
    raise NotFound(f"No open approval has the id {id}")


def count_own_approvals(runtime: Runtime, sessions: Collection[str] | None) -> int:
    return sum(1 for _ in _of_sessions(runtime.approvals.waits.values(), sessions))


async def count_approvals(runtime: Runtime, sessions: Collection[str] | None) -> int:
    await runtime.scheduler.breathe()
    others = await runtime.ask_others("approval count", None if sessions is None else [*sessions])
    return count_own_approvals(runtime, sessions) + int(sum(others))
