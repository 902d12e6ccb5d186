"""One live execution. Each method is one indivisible step on the engine's loop."""

import contextvars
import itertools
import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING

import trio
from msgspec.structs import replace

from yukta import events
from yukta.control import compensation
from yukta.definition.graph import Edge, GraphNode
from yukta.errors import AbortRun
from yukta.journal import Chunk, Fault, Feed, MemoryStore, NodeEnd, NodeMemory, RunFile, RunRecord
from yukta.journal.entries import Journal, write_last_entry
from yukta.journal.records import Undoing
from yukta.messages import Envelope
from yukta.runtime.child_clocks import hold_timeouts
from yukta.runtime.cutting import CHUNK_BYTES, cut_up
from yukta.runtime.deliveries import Delivery
from yukta.runtime.endings import Endings
from yukta.runtime.failures import describe, storable
from yukta.runtime.flow import Batch, deliver
from yukta.runtime.gates import clocks_are_held, has_gate
from yukta.runtime.gathering import Gathering
from yukta.runtime.instant import Passage
from yukta.runtime.lane import Lane
from yukta.runtime.outputs_kept import Sent, store_outputs
from yukta.runtime.pairing import Pairing
from yukta.runtime.plan import Plan
from yukta.runtime.run_clock import RunClock
from yukta.runtime.scheduler import Timer
from yukta.runtime.station import Station
from yukta.status import Status, StopMode
from yukta.values import Json, encode

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime

MAX_LINE_CHARS, _WIDE = 65_536, 8
# An enum's attributes are slow to read.
_SUCCESS, _QUEUED, _RESULTS = Status.SUCCESS, Status.QUEUED, Feed.RESULTS
_NOTHING: dict[str, Json] = {}
_MEASURED_TALLIES = {
    "retries": ("yukta.node.retries", "module"),
    "bufferDropped": ("yukta.edge.dropped", "type"),
}
_NO_MEMORY = NodeMemory()
_node_log = logging.getLogger("yukta.nodes")
_node_log.addHandler(logging.NullHandler())


class Run:
    __slots__ = (
        "_abort", "_advance_due", "_causes", "_clock", "_drain_timer", "_endings", "_over_event",
        "_when_over", "children", "context", "file", "gated", "held", "journal", "news", "open",
        "over", "parent", "pending", "plan", "ready_stations", "record", "replaying", "runtime",
        "sealed", "sent", "sent_count", "stations", "stranded", "unwinding", "working",
    )  # fmt: skip

    def __init__(self, runtime: "Runtime", plan: Plan, file: RunFile) -> None:
        self.runtime, self.plan, self.file, self.record = runtime, plan, file, file.record
        self.journal: Journal | None = None
        if runtime.committer is not None:
            self.journal = Journal(self, runtime.committer)
        self.context = contextvars.copy_context()
        self.pending: list[Batch] = []
        self.ready_stations: Sequence[Station] = ()
        self.stations: dict[int, Station] = {}
        self.stranded: list[tuple[int, Delivery]] = []  # open, and at no working station
        self.sent: list[Sent] = []
        self.parent: Run | None = None
        self.children: Sequence[Run] = ()  # only while it is held
        self.held: str | None = None  # why a recovered run has not resumed
        self.sent_count = 0
        self.open = 0  # deliveries that are not done
        self.working = 0  # attempts, backoffs and working children; at zero the run only waits
        self.unwinding = 0  # abandoned attempts, cancelled children and undoing, still to finish
        self.gated = file.record.paused or file.record.status is _QUEUED  # see gates.py
        self.replaying: Collection[GraphNode] = ()  # for now, these have no gates
        self._advance_due = False
        self.sealed = False  # its record is final
        self.over = False  # and stored
        self._endings: Endings | None = None
        self._causes: dict[str | None, BaseException | None] | None = None
        self._abort: Fault | None = None
        self.news: trio.Event | None = None
        self._over_event: trio.Event | None = None
        self._when_over: Sequence[Callable[[], None]] = ()
        self._clock: RunClock | None = None
        self._drain_timer: Timer | None = None

    def feed_triggers(self, entries: Sequence[Edge]) -> None:
        record = self.record
        for edge in entries:
            lineage = (edge.target.index,)
            envelope = Envelope(lineage, lineage, record.started, _NOTHING, _NOTHING)
            self.pending.append((edge, (record.payload,), (envelope,), (), None))

    def advance(self, feeder: Lane | None = None) -> None:
        """Do all that follows, without waiting, from what has just happened."""
        record = self.record
        if self.journal is not None:
            self.journal.touch()
        if self._advance_due:
            feeder = None  # not all that is pending is its doing
        while record.ended is None:
            if self.pending or self.ready_stations:
                deliver(self, feeder)
            if (endings := self._endings) is None:
                # With nothing held and nothing failed, every node's end is known already.
                if not (self.open or self.plan.speak_when_empty):
                    return self.finish(_SUCCESS, all_done=True)
                self.begin_endings()
            elif endings.untold:
                endings.tell_children(endings.untold.pop(0))
            elif fault := self._abort or endings.fault:
                self.finish(Status.FAILURE, fault)
            elif not endings.open_terminals:
                self.finish(_SUCCESS)
            else:
                break
        return None

    def advance_with_siblings(self, feeder: Lane) -> None:
        """In a wide fan-out many branches end in one tick, and one advance serves them all."""
        if self.journal or not feeder.ended or not (self._advance_due or self.working >= _WIDE):
            self.advance(feeder)
        elif not self._advance_due:
            self._advance_due = True
            self.work(+1)
            self.runtime.scheduler.soon(self._advance_now)

    def _advance_now(self) -> None:
        self._advance_due = False
        self.advance()
        self.work(-1)

    def begin_endings(self) -> Endings:
        endings = self._endings = Endings(self)
        nodes = self.plan.graph.nodes
        endings.untold += (nodes[index] for index in self.record.ends)
        for edge in self.plan.graph.entries:
            endings.end_input(edge.target)
        return endings

    def open_station(self, node: GraphNode, needs_lane: bool = False) -> Station:
        station: Station
        if self.plan.frames[index := node.index] is not None and not needs_lane:
            station = Passage(self, node)
        elif (caller := self.plan.callers[index]) is not None:
            station = Lane(self, node, caller)
        else:
            station = (Gathering if node.gathers else Pairing)(self, node)
        self.stations[index] = station
        if index not in self.record.recorded and self.plan.frames[index] is None:
            self.record.recorded[index] = 0
        return station

    def deliveries(self) -> Iterator[tuple[int, Delivery]]:
        """All that are not done, each with the index of its node."""
        yield from self.stranded
        for index, station in self.stations.items():
            if station.open:
                yield from zip(itertools.repeat(index), station.deliveries())

    def live_nodes(self) -> set[int]:
        record = self.record
        under_way = record.status is Status.RUNNING and self.held is None
        return record.received.keys() - record.ends.keys() if under_way else set()

    def note_gates(self) -> None:
        record, nodes = self.record, self.plan.graph.nodes
        controlled = (has_gate(self, nodes[index]) for index in record.memories)
        self.gated = record.paused or record.status is _QUEUED or any(controlled)

    def look_at_gates(self, nodes: Sequence[GraphNode] | None = None) -> None:
        """Act on a change to the gates of *nodes*, or to all."""
        self.note_gates()
        for station in list(self.stations.values()):
            if not station.ended and (nodes is None or station.node in nodes):
                station.hold_clocks(clocks_are_held(self, station.node))
                station.look_at_gate()
        self.note_time_worked()
        self.hold_child_timeouts()
        self.advance()

    def hold_child_timeouts(self) -> None:
        hold_timeouts(self)
        if self.parent is not None:
            self.parent.hold_child_timeouts()

    def memory(self, node: GraphNode) -> NodeMemory:
        return self.record.memories.get(node.index, _NO_MEMORY)

    def remember(self, node: GraphNode, **changes: object) -> None:
        self.record.memories[node.index] = replace(self.memory(node), **changes)
        self.touch(node)

    def touch(self, node: GraphNode | None = None) -> None:
        """Note that the record has changed, perhaps in what it says of *node*."""
        if (journal := self.journal) is not None:
            journal.touch()
            if node is not None:
                journal.nodes.append(node.index)

    def end_node(
        self, node: GraphNode, status: Status | None = None, fault: Fault | None = None
    ) -> None:
        """Without a *status*, the node's input has ended and its work is done."""
        record, index = self.record, node.index
        if index in record.ends:
            return
        if status is not None and index not in self.stations:
            self.stations[index] = Station(self, node)  # so that its frame runs no more
            if self.plan.frames[index] is None:
                record.recorded.setdefault(index, 0)
        complete = status is None
        status = status or (_SUCCESS if index in record.received else Status.SKIPPED)
        record.ends[index] = NodeEnd(status, self.runtime.clock.now(), fault)
        if self.journal is not None:
            self.journal.nodes.append(index)
        if self.runtime.events.wanted or self.news is not None:
            self.node_changed(index)
        if not complete:
            self.stations[index].close()
        elif (station := self.stations.pop(index, None)) is not None:  # nothing can reach it now
            Station.close(station)
        if self._endings is None:
            self.begin_endings()
        else:
            self._endings.untold.append(node)

    def node_changed(self, index: int) -> None:
        self.announce()
        self.runtime.events.node_statuses(self, (index,))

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
        """Count work that begins or ends."""
        before = self.working
        self.working = before + change
        if self.runtime.closing:
            self.runtime.stir()
        if not (before and self.working):
            self.runtime.working_runs += change
            if self.parent is not None:
                self.parent.work(change)
            if before and self._drain_timer is not None:
                self.runtime.scheduler.soon(self._stop_if_drained)
            if self.plan.timeout and self.record.ended is None:
                self._clock = self._clock or RunClock(self)
                self._clock.set_running(not (before or self.record.paused))

    def note_time_worked(self) -> None:
        if self._clock is not None and self.working and self.record.ended is None:
            self._clock.set_running(not self.record.paused)

    def stop(self, mode: StopMode) -> None:
        record = self.record
        if mode is not StopMode.DRAIN or self.held or record.status is _QUEUED:
            self.finish(Status.STOPPED)
        elif record.drain_until is None and record.ended is None:
            timeout = self.runtime.settings.drain_timeout.total_seconds()
            record.control_state, record.drain_until = (
                "STOPPING",
                self.runtime.clock.now() + timeout,
            )
            was_working = self.working
            self.drain(timeout)  # which may flush a batch, and so make work
            if not (was_working or self.working):
                self.finish(Status.STOPPED)

    def drain(self, seconds: float) -> None:
        self._drain_timer = self.runtime.scheduler.later(seconds, self.finish, Status.STOPPED)
        for node in self.plan.sources:
            if isinstance(lane := self.stations.get(node.index), Lane) and not lane.ended:
                lane.publish_streams()
            self.end_node(node, Status.STOPPED)
        self.look_at_gates(None if self.gated else ())

    def _stop_if_drained(self) -> None:
        """Stop now if none of the waits that remain can end before the drain does."""
        limit = self.record.drain_until or 0
        waits = (delivery.progress.parked for _, delivery in self.deliveries())
        if not self.working and not any(
            wait and (wait.signal or wait.child_id or (wait.until or 0) <= limit) for wait in waits
        ):
            self.finish(Status.STOPPED)

    def break_down(self, node: GraphNode, error: Exception) -> None:
        logging.getLogger("yukta").error("Run %s broke down", self.record.id, exc_info=error)
        self.record.lost_work = True
        self.pending.clear()
        self.finish(Status.ERROR, describe(node.id, error, self.runtime.secrets.mask)[0])

    def finish(
        self, status: Status, fault: Fault | None = None, all_done: bool = False, undo: bool = False
    ) -> None:
        record = self.record
        if record.ended is not None:
            if self.held and not self.sealed and status is not Status.ABORTED:
                compensation.give_up(self)
            return
        if self.open or status is not _SUCCESS:
            # Output that is already made goes on, so that a retry finds it and does not redo it.
            for station in list(self.stations.values()):
                station.hand_over()
            deliver(self, None)
            if self.journal is not None:
                self.journal.start_over()
        if status is not _SUCCESS:
            if undo or status in (Status.FAILURE, Status.TIMED_OUT):
                record.undoing = Undoing()
        elif record.drain_until is not None:
            status = Status.STOPPED
        elif record.undo_count:
            compensation.note_child_done(self)
        if record.status is _QUEUED:
            self.runtime.admission.leave_queue(self)
        told = set(record.ends) if self.runtime.events.wanted else None
        record.status, record.fault = status, fault
        record.ended = now = self.runtime.clock.now()
        if fault is not None and self._causes:
            record.cause = self._causes.get(fault.node_id)
        self.unwinding += 1
        if not all_done:
            for index in record.received.keys() - record.ends.keys():
                record.ends[index] = NodeEnd(Status.CANCELLED, now)
            for station in list(self.stations.values()):
                if not station.ended:
                    station.close()
            for child in self.children if self.held else ():
                child.finish(status if status is Status.ABORTED else Status.CANCELLED, fault)
        if told is not None:
            untold = [index for index in range(len(record.outline.nodes)) if index not in told]
            self.runtime.events.node_statuses(self, untold)
            self.runtime.events.run_status(self)
        if self._clock or self._drain_timer:
            self._stop_clocks()
        if self.news is not None:
            self.announce()
        self.unwound()

    def unwound(self) -> None:
        self.unwinding -= 1
        record = self.record
        if self.unwinding or record.ended is None or self.sealed:
            return self.touch()
        if record.undoing is not None and record.undoing.done < record.undo_count:
            return self.runtime.undo(self)
        self.sealed = True
        if self.sent:
            store_outputs(self)
        if self.stations or self.stranded or self.journal:
            write_last_entry(self)
            for station in self.stations.values():
                if station.open:  # the traceback of a failure may keep it alive
                    station.forget_deliveries()
            self.stations, self.stranded = {}, []
        self._endings = self._clock = None
        self.file.finish()
        if self.runtime.committer is None:
            return self.let_go()
        return self.runtime.committer.after(self.let_go)

    def let_go(self) -> None:
        """The run is over, or the engine has closed without it: nobody waits any longer."""
        if self.over:
            return
        self.over, self.journal = True, None
        self.runtime.forget(self)
        if self.news is not None:
            self.announce()
        if self._over_event is not None:
            self._over_event.set()
        for callback in self._when_over if self.record.ended is not None else ():
            callback()

    def detach(self) -> None:
        """It is another engine's now. What still stirs here gets a record that nobody stores."""
        record = self.record = RunRecord.unpack(self.record.pack(), self.record.outline)
        record.ended, record.elsewhere = self.runtime.clock.now(), True
        self.file, self.journal = MemoryStore().create_run(record), None
        self.sealed, self._when_over = True, ()
        del self.runtime.live[record.id]

    def drop(self) -> None:
        """Cancel its work. All runs that go together have been detached."""
        for station in list(self.stations.values()):
            if not station.ended:
                station.close()
        if (undoing := self.runtime.undo_scopes.get(self)) is not None:
            undoing.cancel()
        self._stop_clocks()
        self.runtime.admission.leave_queue(self)
        self.let_go()

    def _stop_clocks(self) -> None:
        if self._clock is not None:
            self._clock.stop()
        if self._drain_timer is not None:
            self._drain_timer.cancel()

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
        """Return when there is a new result, log line, status or approval, or the run is over."""
        if self.news is None:
            self.news = trio.Event()
        await self.news.wait()

    def announce(self) -> None:
        if (changed := self.news) is not None:
            self.news = None
            changed.set()

    def tally(self, node: GraphNode, name: str, count: int = 1) -> None:
        tallies = self.record.tallies.get(node.index, {})
        self.record.tallies[node.index] = tallies | {name: tallies.get(name, 0) + count}
        self.touch(node)
        if name in _MEASURED_TALLIES:
            metric, tag = _MEASURED_TALLIES[name]
            self.runtime.events.measure(metric, count, **{tag: node.type_name})

    def record_results(self, node: GraphNode, count: int, data: bytes) -> None:
        if len(data) > CHUNK_BYTES and count > 1:
            for part in cut_up(data):
                self.record_results(node, *part)
            return
        record, runtime = self.record, self.runtime
        chunk = Chunk(record.result_count, count, node.index, runtime.clock.now(), data)
        record.result_count += count
        self.file.append(_RESULTS, chunk, runtime.settings.retained_results)
        if self.news is not None:
            self.announce()

    def log(self, node: GraphNode, text: str, level: str = "INFO", stream: str = "STDOUT") -> None:
        if self.sealed or self.over:
            return
        record, runtime = self.record, self.runtime
        text = storable(text, runtime.secrets.mask, MAX_LINE_CHARS)
        data = encode([(level, stream, text)])
        chunk = Chunk(record.log_count, 1, node.index, runtime.clock.now(), data)
        record.log_count += 1
        self.file.append(Feed.LOG, chunk, runtime.settings.retained_log_lines)
        self.touch()
        self.announce()
        if runtime.events.wanted:
            facts = {"line": text, "level": level, "stream": stream}
            runtime.events.of_node(events.LogLine, self, node.index, **facts)
        severity = logging.getLevelNamesMapping().get(level, logging.INFO)
        _node_log.log(severity, "[%s] %r: %r", record.id, node.id, text)
