"""One live execution. Each method is one indivisible step on the engine's loop."""

import contextvars
import logging
from collections import deque
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import trio

from yukta.definition.graph import GraphNode
from yukta.errors import AbortRun
from yukta.journal import Chunk, Fault, Feed, NodeEnd, RunFile
from yukta.messages import Envelope
from yukta.nodes import Collector
from yukta.runtime.endings import Endings
from yukta.runtime.failures import describe, storable
from yukta.runtime.flow import Batch, deliver
from yukta.runtime.gathering import Gathering, Pairing
from yukta.runtime.lane import Lane
from yukta.runtime.plan import Plan
from yukta.runtime.scheduler import Timer
from yukta.runtime.station import Station
from yukta.status import Status, StopMode
from yukta.values import Json, encode

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime

_MAX_LINE_CHARS = 65_536
_SUCCESS = Status.SUCCESS  # an enum's attributes are slow to read
_NOTHING: dict[str, Json] = {}
_node_log = logging.getLogger("yukta.nodes")
_node_log.addHandler(logging.NullHandler())


class Run:
    __slots__ = (
        "_abort", "_causes", "_changed", "_deadline", "_drain_timer", "_endings", "_over_event",
        "_when_over", "_worked", "_working_since", "children", "context", "file", "last_delivery",
        "open", "over", "pending", "plan", "ready_stations", "record", "runtime", "stations",
        "unwinding", "working",
    )  # fmt: skip

    def __init__(self, runtime: "Runtime", plan: Plan, file: RunFile) -> None:
        self.runtime, self.plan, self.file, self.record = runtime, plan, file, file.record
        self.pending: deque[Batch] = deque()
        self.ready_stations: Sequence[Station] = ()
        self.context = contextvars.copy_context()
        self.stations: dict[int, Station] = {}
        self.children: Sequence[Run] = ()
        self.last_delivery = 0
        self.open = 0  # deliveries that are not done
        self.working = 0  # attempts and backoffs; at zero the run only waits
        self.unwinding = 0  # abandoned attempts and cancelled children that are still cleaning up
        self.over = False  # final, and cleaned up
        self._endings: Endings | None = None
        self._causes: dict[str | None, BaseException | None] | None = None
        self._abort: Fault | None = None
        self._changed: trio.Event | None = None
        self._over_event: trio.Event | None = None
        self._when_over: Sequence[Callable[[], None]] = ()
        self._deadline: Timer | None = None
        self._drain_timer: Timer | None = None
        self._worked = self._working_since = 0.0

    def start(self) -> None:
        record, pending = self.record, self.pending
        for edge in self.plan.graph.entries:
            lineage = (edge.target.index,)
            envelope = Envelope(lineage, lineage, record.started, _NOTHING, _NOTHING)
            pending.append((edge, (record.payload,), (envelope,), (), None))
        self.advance()

    def advance(self, feeder: Lane | None = None) -> None:
        """Do all that follows, without waiting, from what has just happened."""
        record, pending = self.record, self.pending
        try:
            while record.ended is None:
                if pending:
                    deliver(self, feeder)
                elif self.ready_stations:
                    station, *self.ready_stations = self.ready_stations
                    station.emit_ready()
                elif (endings := self._endings) is None:
                    # With nothing held and nothing failed, every node's end is known already.
                    if not (self.open or self.plan.speak_when_empty):
                        return self.finish(_SUCCESS, all_done=True)
                    self._begin_endings()
                elif endings.untold:
                    endings.tell_children(endings.untold.popleft())
                elif fault := self._abort or endings.fault:
                    self.finish(Status.FAILURE, fault)
                elif not endings.open_terminals:
                    self.finish(_SUCCESS)
                else:
                    return None
        except BaseException:  # as when Ctrl-C lands in a pure function
            self.finish(Status.CANCELLED)
            raise
        return None

    def _begin_endings(self) -> Endings:
        endings = self._endings = Endings(self)
        for edge in self.plan.graph.entries:
            endings.end_input(edge.target)
        return endings

    def open_station(self, node: GraphNode) -> Station:
        station: Station
        if (caller := self.plan.callers[node.index]) is not None:
            station = Lane(self, node, caller)
        else:
            station = (Gathering if isinstance(node.behaviour, Collector) else Pairing)(self, node)
        self.stations[node.index] = station
        return station

    def end_node(
        self, node: GraphNode, status: Status | None = None, fault: Fault | None = None
    ) -> None:
        """Without a *status*, the node's input has ended and its work is done."""
        record, index = self.record, node.index
        if index in record.ends:
            return
        if status is not None and index not in self.stations:
            self.stations[index] = Station(self, node)  # so that its frame runs no more
        status = status or (_SUCCESS if index in record.received else Status.SKIPPED)
        record.ends[index] = NodeEnd(status, self.runtime.clock.now(), fault)
        if (station := self.stations.get(index)) is not None:
            station.close()
        (self._endings or self._begin_endings()).untold.append(node)

    def fail_node(
        self, node: GraphNode, error: BaseException, status: Status = Status.FAILURE
    ) -> None:
        if node.index in self.record.ends:
            return
        fault, cause = describe(node.id, error, self.runtime.secrets.mask)
        self._causes = {**(self._causes or {}), node.id: cause}
        self.log(node, fault.error, "ERROR")
        if isinstance(error, AbortRun):
            self._abort = fault
        self.end_node(node, status, fault)

    def work(self, change: int) -> None:
        """Count work that begins or ends. The run's deadline counts only time with work."""
        before = self.working
        self.working = before + change
        if before and self.working:
            return
        runtime = self.runtime
        runtime.count_working(change)
        if self.plan.timeout and self.record.ended is None:
            now = runtime.scheduler.monotonic()
            if before:
                self._worked += now - self._working_since
            else:
                self._working_since = now
                if self._deadline is None:
                    self._watch_deadline()

    def _watch_deadline(self) -> None:
        scheduler, self._deadline = self.runtime.scheduler, None
        if self.working:
            worked = self._worked + scheduler.monotonic() - self._working_since
            left = max(self.plan.timeout - worked, 0)
            expire = self._watch_deadline if left > 1e-9 else self._time_out
            self._deadline = scheduler.later(left, expire)

    def _time_out(self) -> None:
        reason = f"TimeoutError: the run worked for longer than {self.plan.timeout:g} s"
        self.finish(Status.TIMED_OUT, Fault(None, reason))

    @property
    def busy(self) -> bool:
        return self.working > 0 or any(child.busy for child in self.children)

    def stop(self, mode: StopMode) -> None:
        if mode is not StopMode.DRAIN or not self.busy:
            return self.finish(Status.STOPPED)
        if self._drain_timer is None:
            self.record.control_state = "STOPPING"
            timeout = self.runtime.settings.drain_timeout.total_seconds()
            self._drain_timer = self.runtime.scheduler.later(timeout, self.finish, Status.STOPPED)
            for node in self.plan.sources:
                lane = self.stations.get(node.index)
                if isinstance(lane, Lane) and not lane.ended:
                    lane.stop()
        return None

    def finish(self, status: Status, fault: Fault | None = None, all_done: bool = False) -> None:
        record = self.record
        if record.ended is not None:
            return
        record.status = Status.STOPPED if self._drain_timer and status is _SUCCESS else status
        record.ended, record.fault = (now := self.runtime.clock.now()), fault
        if fault is not None and self._causes:
            record.cause = self._causes.get(fault.node_id)
        self.unwinding += 1
        if not all_done:
            for index in record.received.keys() - record.ends.keys():
                record.ends[index] = NodeEnd(Status.CANCELLED, now)
        for station in self.stations.values():
            if not station.ended:
                station.close()
        if self._deadline is not None:
            self._deadline.cancel()
        if self._drain_timer is not None:
            self._drain_timer.cancel()
        self.unwound()

    def unwound(self) -> None:
        self.unwinding -= 1
        if self.unwinding or self.record.ended is None or self.over:
            return
        self.over = True
        self.stations, self._endings = {}, None
        self.runtime.forget(self)
        self.file.finish()
        self._announce()
        if self._over_event is not None:
            self._over_event.set()
        for callback in self._when_over:
            callback()

    def when_over(self, callback: Callable[[], None]) -> None:
        if self.over:
            callback()
        else:
            self._when_over = (*self._when_over, callback)

    async def wait_over(self) -> None:
        if not self.over:
            if self._over_event is None:
                self._over_event = trio.Event()
            await self._over_event.wait()

    async def wait_for_news(self) -> None:
        """Return when there is a new result or log line, or the run is over."""
        if self._changed is None:
            self._changed = trio.Event()
        await self._changed.wait()

    def _announce(self) -> None:
        if (changed := self._changed) is not None:
            self._changed = None
            changed.set()

    def tally(self, node: GraphNode, name: str, count: int = 1) -> None:
        tallies = self.record.tallies.setdefault(node.index, {})
        tallies[name] = tallies.get(name, 0) + count

    def record_results(self, node: GraphNode, payloads: Sequence[Json]) -> None:
        record, runtime = self.record, self.runtime
        chunk = Chunk(
            record.result_count, len(payloads), node.index, runtime.clock.now(), encode(payloads)
        )
        record.result_count += len(payloads)
        self.file.append(Feed.RESULTS, chunk, runtime.settings.retained_results)
        self._announce()

    def log(self, node: GraphNode, text: str, level: str = "INFO", stream: str = "STDOUT") -> None:
        if self.over:
            return
        record, runtime = self.record, self.runtime
        text = storable(text, runtime.secrets.mask, _MAX_LINE_CHARS)
        data = encode([(level, stream, text)])
        chunk = Chunk(record.log_count, 1, node.index, runtime.clock.now(), data)
        record.log_count += 1
        self.file.append(Feed.LOG, chunk, runtime.settings.retained_log_lines)
        self._announce()
        severity = logging.getLevelNamesMapping().get(level, logging.INFO)
        _node_log.log(severity, "[%s] %r: %r", record.id, node.id, text)
