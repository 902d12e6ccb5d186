"""A run's changes of status, in an order that never changes once someone has seen it.

Nothing is written for a run that nobody follows or steers. Its record says what has changed, and
the order is worked out from that: stored while the run is live, and derived once it is over.
"""

from typing import TYPE_CHECKING

import attrs
import msgspec

from yukta.journal import Chunk, Feed, RunFile, RunRecord
from yukta.progress import NodeProgress, Progress, end_of, node_progress, progress_of, time_at
from yukta.runtime.feeds import Cursor, Reader
from yukta.status import Status
from yukta.values import Json, encode

if TYPE_CHECKING:
    from yukta.runtime.run import Run
    from yukta.runtime.runtime import Runtime

_UNTOLD, _BEGUN, _ENDED = "012"  # in `record.told`, one for each node
_NODES_A_BATCH = 2000


class Change(msgspec.Struct, array_like=True):
    """Of a node, or else of the run."""

    node: int | None
    status: Status
    time: float | None = None
    control_state: str | None = None
    received: int = 0
    metadata: dict[str, Json] = {}


_decode_changes = msgspec.json.Decoder(list[Change]).decode


def _untold(record: RunRecord) -> list[Change]:
    before, ended = record.told_state, record.ended is not None
    if before is not None and before[0].is_final:
        return []
    status = (before[0] if before else Status.RUNNING) if ended else record.status
    of_nodes: list[Change] = []
    for index, told in enumerate(record.told.ljust(len(record.outline.nodes), _UNTOLD)):
        if told == _ENDED:
            continue
        began, end = record.began.get(index), end_of(record, index)
        has_begun = began is not None and (end is None or began <= end.time)
        if told == _UNTOLD and has_begun and status is not Status.QUEUED:
            of_nodes.append(Change(index, Status.RUNNING, began, None, record.received[index]))
        if end is not None:
            node = node_progress(record, index)
            of_nodes.append(Change(index, end.status, end.time, None, node.received, node.metadata))
    changes = sorted(of_nodes, key=lambda change: (change.time, change.status.is_final))
    # Whoever changes a live run's state tells the past first, so this is the oldest news.
    if before != (status, record.control_state):
        changes.insert(0, Change(None, status, None, record.control_state))
    if ended:
        changes.append(Change(None, record.status, record.ended, record.control_state))
    return changes


def tell(run: "Run") -> None:
    """Fix the order of all that has changed so far."""
    record = run.record
    if run.sealed or run.over or not (changes := _untold(record)):
        return
    told = list(record.told.ljust(len(record.outline.nodes), _UNTOLD))
    for change in changes:
        if change.node is not None:
            told[change.node] = _ENDED if change.status.is_final else _BEGUN
    run.file.append(Feed.STATUS, Chunk(record.status_count, len(changes), 0, 0, encode(changes)))
    record.status_count += len(changes)
    record.told, record.told_state = "".join(told), (record.status, record.control_state)
    run.touch()
    run.announce()


@attrs.frozen
class Snapshot:
    """A run just after one change. Its gates and counts of waiting messages are not kept."""

    sequence: int
    progress: Progress


class StatusStream(Reader[Snapshot]):
    """A snapshot for each change of the run or of a node, until the run has ended."""

    def __init__(self, runtime: "Runtime", file: RunFile, start: int | None, history: bool) -> None:
        super().__init__()
        self._runtime, self._record = runtime, file.record
        self._cursor = Cursor(runtime, file, Feed.STATUS)
        self._start, self._history = start, history
        self._changes: list[Change] = []  # read and not yet applied, the next one last
        self._applied, self._progress = 0, progress_of(file.record, None)
        self._run_change = Change(None, Status.PENDING)
        self._nodes = [
            NodeProgress(node.id, node.type, Status.PENDING, 0, None, None, {})
            for node in file.record.outline.nodes
        ]

    async def _read(self, wait: bool) -> list[Snapshot] | None:
        if self._start is None:
            self._start = await self._first_shown()
        await self._runtime.scheduler.breathe()
        if not self._changes:
            if self._run_change.status.is_final or not (changes := await self._next_changes(wait)):
                return None
            self._changes = changes[::-1]
        batch: list[Snapshot] = []
        while self._changes and len(batch) * len(self._nodes) < _NODES_A_BATCH:
            self._apply(self._changes.pop())
            if self._applied >= self._start:
                batch.append(Snapshot(self._applied, self._snapshot()))
            self._applied += 1
        return batch

    async def _first_shown(self) -> int:
        record, runtime = self._record, self._runtime
        settings, now = runtime.settings, runtime.clock.now()
        kept = settings.status_history if self._history else 1
        minutes = settings.status_history_minutes
        if minutes is not None and now - (record.ended or now) > minutes * 60:
            kept = 1
        if (most := settings.status_history_runs) is not None:
            kept = kept if await runtime.is_among_newest(record.id, most) else 1
        return max(record.status_count + len(_untold(record)) - kept, 0)

    async def _next_changes(self, wait: bool) -> list[Change]:
        cursor = self._cursor
        cursor.patient = wait
        while True:
            if (run := self._runtime.live.get(self._record.id)) is not None:
                tell(run)
            if cursor.position < cursor.total:
                return [each for c in await cursor.page() for each in _decode_changes(c.data)]
            if self._record.elsewhere:
                await cursor.catch_up(wait=wait)
                if not wait and self._record.elsewhere and cursor.position >= cursor.total:
                    return []
                continue
            if run is None:
                cursor.check_not_left()
                return _untold(self._record)
            if not (wait or run.sealed):
                return []
            await run.wait_for_news()

    def _apply(self, change: Change) -> None:
        if change.node is None:
            self._run_change = change
            return
        began = self._record.began.get(change.node)
        self._nodes[change.node] = attrs.evolve(
            self._nodes[change.node],
            status=change.status,
            received=change.received,
            start_time=time_at(began),
            end_time=time_at(change.time) if change.status.is_final else None,
            metadata=change.metadata,
        )

    def _snapshot(self) -> Progress:
        change, fault = self._run_change, self._record.fault
        return attrs.evolve(
            self._progress,
            status=change.status,
            control_state=change.control_state,
            end_time=time_at(change.time),
            error=fault.error if fault and change.status.is_final else None,
            continued_as=self._progress.continued_as if change.status.is_final else None,
            nodes={node.node_id: node for node in self._nodes},
        )
