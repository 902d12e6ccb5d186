"""Taking up the runs that an earlier process left, under their own ids."""

import itertools
import logging
from collections import Counter, deque
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from yukta.errors import NodeError, NotFound, Unavailable
from yukta.journal.entries import replay
from yukta.journal.records import FATAL_DEATHS, Fault, Outline, RunRecord
from yukta.runtime.deliveries import Delivery
from yukta.runtime.plan import NO_PLAN, Plan
from yukta.runtime.run import Run
from yukta.runtime.station import Station
from yukta.status import Status

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime

SUSPECT_DEATHS = 2
_WATCH_SECONDS = 0.02
_log = logging.getLogger("yukta")


def resume(run: Run, ended_children: dict[str, RunRecord]) -> None:
    """Put a run's stranded deliveries back at their nodes, and let it go on."""
    record, plan, runtime = run.record, run.plan, run.runtime
    run.held, run.children = None, ()
    if record.ended is not None:  # it was being cleaned up or undone
        run.unwinding += 1
        return run.unwound()
    by_node: dict[int, list[Delivery]] = {}
    for index, delivery in run.stranded:
        by_node.setdefault(index, []).append(delivery)
    run.stranded = [pair for pair in run.stranded if pair[0] in record.ends]
    for index, end in record.ends.items():
        if end.status not in (Status.SUCCESS, Status.SKIPPED) and index not in run.stations:
            run.stations[index] = station = Station(run, plan.graph.nodes[index])
            station.close()
    run.note_gates()
    lost = []
    for node in plan.graph.nodes:
        index, deliveries = node.index, by_node.get(node.index, [])
        if index in record.ends:
            continue
        if any(delivery.progress.lost for delivery in deliveries):
            lost.append(node)
        elif deliveries or (node.policy.deadline_ms and index in record.received):
            begun = any(delivery.progress.begun for delivery in deliveries)
            station = run.stations.get(index) or run.open_station(node, needs_lane=begun)
            station.adopt(deliveries, ended_children)
            record.received.setdefault(index, len(deliveries))
    run.begin_endings()
    for node in lost:
        record.lost_work = True
        reason = "a value with no JSON form was held here, and is gone; restart the run"
        run.fail_node(node, NodeError(reason))
        if run.journal is not None:
            run.journal.start_over()
    if run.gated:
        run.look_at_gates()
    if record.drain_until is not None:
        run.drain(record.drain_until - runtime.clock.now())
    return run.advance()


class Recovery:
    """Holds recovered runs until this engine has their code."""

    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self._held: dict[str, Run] = {}  # the tops of trees
        self._ended_children: dict[str, RunRecord] = {}
        self._suspects: deque[Run] = deque()
        self._on_trial: list[Delivery] | None = None

    async def load(self) -> None:
        """All reading comes first, so that a failure of the store leaves nothing half taken up."""
        runtime, cluster = self._runtime, self._runtime.cluster
        if cluster is not None and runtime.live:  # or a run that is here might still be on offer
            await runtime.committed(patient=False)
        me = cluster and cluster.sharing.engine_id
        claimed = [(f, c, *replay(f.record, c)) for f, c in await runtime.store.claim_runs()]
        waits = [id for f, _, open, _ in claimed for id in _children_of(f.record, open)]
        ended_children = {}
        for child_id in set(waits) - {file.record.id for file, *_ in claimed}:
            if file := await runtime.store.find_run(child_id):
                ended_children[child_id] = file.record
        if not claimed or runtime.closing or me != (cluster and cluster.sharing.engine_id):
            return
        self._ended_children |= ended_children
        runs = {}
        for file, chunks, deliveries, sent in claimed:
            file = cluster.elsewhere.take_up(file) if cluster else file
            run = runs[file.record.id] = Run(runtime, NO_PLAN, file)
            run.stranded, run.held = deliveries, "it waits for its workflow to be defined"
            run.sent, run.sent_count = sent, len(sent)
            if run.journal is not None:
                run.journal.go_on_from(chunks)
        if cluster is not None:
            cluster.sharing.accept(list(runs))
            runtime.commit_soon()
        self._hold(runs)

    def _hold(self, runs: dict[str, Run]) -> None:
        runtime = self._runtime
        runtime.live |= runs
        self._held |= runs
        for run in runs.values():
            for child_id in _children_of(run.record, run.stranded):
                if (child := self._held.pop(child_id, None)) is not None:
                    run.children, child.parent = (*run.children, child), run
        for run in runs.values():
            self._count_deaths(run)
        runtime.admission.count_slots()
        if not runtime.settings.auto_resume:
            for run in runs.values():
                fault = Fault(None, "its process ended, and yukta.restart.auto-resume is off")
                run.finish(Status.ABORTED, fault)

    def held_trees(self) -> list[list[Run]]:
        return [tree for top in self._held.values() if (tree := list(_tree(top)))]

    def can_run(self, outline: Outline) -> bool:
        try:
            self._plan_for(outline)
        except Unavailable:
            return False
        return True

    def _count_deaths(self, run: Run) -> None:
        """A delivery that is still marked as running was in flight when a process died."""
        for index, delivery in run.stranded if run.record.ended is None else ():
            progress = delivery.progress
            if progress.running and index not in run.record.ends and run.journal is not None:
                progress.running, progress.deaths = False, progress.deaths + 1
                run.journal.progressed(delivery)
                if progress.deaths >= FATAL_DEATHS:
                    node_id = run.record.outline.nodes[index].id
                    reason = (
                        f"the process died {progress.deaths} times while it handled one message"
                    )
                    _log.error("Run %s is aborted at node %r: %s", run.record.id, node_id, reason)
                    return run.finish(Status.ABORTED, Fault(node_id, reason))
        return None

    def resume_ready(self, defined: Collection[tuple[str, str]] = ()) -> None:
        """Resume what can run now. Warn of what cannot although its workflow was just *defined*."""
        still_held = Counter[str]()
        for id, run in list(self._held.items()):
            if run.sealed:
                del self._held[id]
                continue
            try:
                plans = [(each, self._plan_for(each.record.outline)) for each in _tree(run)]
            except Unavailable as error:
                outline = run.record.outline
                if (outline.session_id, outline.workflow_id) in defined:
                    still_held[str(error)] += 1
                for each in _tree(run):
                    each.held = str(error)
                continue
            del self._held[id]
            for each, plan in plans:
                each.plan = plan
            if _suspicious(run):
                run.held = "it waits to be recovered alone, because it may have killed its process"
                self._suspects.append(run)
            else:
                self._resume_tree(run)
        for reason, count in still_held.items():
            _log.warning("%d unfinished runs are held: %s", count, reason)
        if self._on_trial is None:
            self._try_next_suspect()
        if not (self._held or self._suspects):
            self._ended_children = {}

    def _plan_for(self, outline: Outline) -> Plan:
        library = self._runtime.library
        plan = library.plan_like(outline)
        # A workflow that it would call must not fail it merely by being defined a moment later.
        wanted, seen = list(plan.called_workflows), set()
        while wanted:
            if (workflow_id := wanted.pop()) not in seen:
                seen.add(workflow_id)
                try:
                    wanted += library.plan_of(outline.session_id, workflow_id).called_workflows
                except NotFound:
                    continue
        return plan

    def _resume_tree(self, top: Run) -> None:
        if top.record.parent_id is None and top.record.ended is None:
            self._runtime.admission.enter(top)
        for run in reversed(list(_tree(top))):
            for child in run.children:
                self._ended_children[child.record.id] = child.record
            resume(run, self._ended_children)

    def _try_next_suspect(self, previous: Run | None = None) -> None:
        still_running = any(d.progress.deaths for d in self._on_trial or ())
        if previous is not None and still_running and previous.working:
            self._runtime.scheduler.later(_WATCH_SECONDS, self._try_next_suspect, previous)
            return
        self._on_trial = None
        while self._suspects and self._on_trial is None and not self._runtime.closing:
            if not (run := self._suspects.popleft()).sealed:
                self._on_trial = _suspicious(run)
                self._resume_tree(run)
                self._try_next_suspect(run)
                return


def _children_of(record: RunRecord, deliveries: Iterable[tuple[int, Delivery]]) -> list[str]:
    waits = (delivery.progress.parked for _, delivery in deliveries if record.ended is None)
    return [parked.child_id for parked in waits if parked and parked.child_id]


def _tree(run: Run) -> Iterable[Run]:
    """Parents before children, leaving out those that are over."""
    below = itertools.chain.from_iterable(map(_tree, run.children))
    return [] if run.sealed else [run, *below]


def _suspicious(run: Run) -> list[Delivery]:
    deliveries = (delivery for each in _tree(run) for _, delivery in each.stranded)
    return [delivery for delivery in deliveries if delivery.progress.deaths >= SUSPECT_DEATHS]
