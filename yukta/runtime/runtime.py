"""What the runs of one engine share."""

import os
from collections.abc import Awaitable, Callable, Collection
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from yukta import events
from yukta.cluster.elsewhere import Elsewhere
from yukta.cluster.membership import cluster_of
from yukta.control.admission import Admission
from yukta.control.approvals import Approvals
from yukta.control.bus import Bus
from yukta.control.compensation import compensate
from yukta.control.event_feed import EventFeed
from yukta.control.library import Library
from yukta.control.locks import Locks
from yukta.control.schedules import Schedules
from yukta.definition.functions import FunctionNode, unbound
from yukta.definition.graph import GraphNode
from yukta.engine_settings import EngineSettings
from yukta.errors import NotFound, Unavailable
from yukta.expressions import Variables
from yukta.journal import Deposed, Feed, RunFile, RunQuery, RunRecord, Store
from yukta.journal.committer import Committer
from yukta.journal.records import Undoing
from yukta.journal.recovery import Recovery
from yukta.journal.store import OUTAGE_PAUSE
from yukta.runtime.asyncio_host import AsyncioHost
from yukta.runtime.clock import Clock
from yukta.runtime.deliveries import Delivery
from yukta.runtime.plan import Plan
from yukta.runtime.portal import Portal
from yukta.runtime.resources import Resources
from yukta.runtime.run import Run
from yukta.runtime.scheduler import Scheduler, Timer
from yukta.runtime.threads import Threads
from yukta.runtime.throttle import Throttle
from yukta.runtime.workers import Workers
from yukta.secrets import Secrets
from yukta.settings import SettingGroups
from yukta.status import Status
from yukta.values import Json

if TYPE_CHECKING:
    from yukta.registry import Registry

Result = TypeVar("Result")

_RECORDED_IN_MEMORY, _RECORDED_ON_DISK = 4 << 20, 256 << 20


class Runtime:
    def __init__(
        self,
        nursery: trio.Nursery,
        registry: "Registry",
        groups: SettingGroups,
        store: Store,
        clock: Clock,
        asyncio: AsyncioHost,
    ) -> None:
        self._nursery, self.store, self.clock, self.codec = nursery, store, clock, registry.codec
        self.settings = settings = groups.of(EngineSettings)
        self.groups, allowed = groups, settings.allowed_variables
        properties = {name: str(groups.given[name]) for name in allowed if name in groups.given}
        self.variables = Variables(allowed, properties | settings.variables, os.environ)
        self.scheduler, self.asyncio, self.portal = Scheduler(), asyncio, Portal(nursery)
        self.events = EventFeed(clock, self.scheduler)
        self.committer = Committer(store, self.scheduler, self._failed) if store.durable else None
        self.resources = Resources(nursery)
        self.workers = Workers(nursery, self)
        self.threads = Threads(settings.max_threads, self.scheduler)
        self.library = Library(registry, groups, store, clock, asyncio.is_preferred)
        self.secrets = Secrets(registry.hook.yukta_secret, self.library.sessions)
        self.admission = Admission(self)
        self.bus = Bus(self)
        self.approvals = Approvals()
        self.schedules = Schedules(self)
        self.live: dict[str, Run] = {}
        self.wait_timers: dict[Delivery, Timer] = {}
        self.undo_scopes: dict[Run, trio.CancelScope] = {}
        self.locks, self.recovery = Locks(self), Recovery(self)
        self.cluster = cluster_of(self)
        usual_cap = _RECORDED_ON_DISK if store.durable else _RECORDED_IN_MEMORY
        self.recorded_bytes_cap = (
            usual_cap if settings.recorded_bytes is None else settings.recorded_bytes
        )
        self.closing = self.closed = False
        self.left: Collection[str] = ()  # runs whose end was not stored when the engine closed
        self._throttles: dict[object, Throttle] = {}
        self.working_runs = 0
        self.abandoned_attempts = 0  # that are still cleaning up
        self._stirred: trio.Event | None = None
        self.spawn(self.scheduler.serve_callbacks)
        self.spawn(self.scheduler.serve_timers)
        if self.committer is not None:
            self.spawn(self.committer.serve)
        if self.cluster is not None:
            self.spawn(self.cluster.keep_lease)

    def _failed(self, error: Unavailable) -> None:
        self.events.measure("yukta.checkpoint.errors")
        if isinstance(error, Deposed) and self.cluster is not None:
            self.cluster.depose(error)

    def spawn(self, function: Callable[..., Awaitable[None]], *arguments: Any) -> None:
        async def guarded() -> None:
            try:
                await function(*arguments)
            except trio.Cancelled:
                raise
            except BaseException:
                self.distrust()
                raise

        self._nursery.start_soon(guarded, name=f"yukta {function.__name__}")

    def distrust(self) -> None:
        """A step may have been cut in half, as by Ctrl-C. The last commit is the one to keep."""
        if self.committer is not None:
            self.committer.halt()

    def check_open(self) -> None:
        if self.closed:
            raise Unavailable("the engine is closed; use it in its `async with` block", "shutdown")

    def check_starting(self) -> None:
        if self.closing:
            self.events.measure("yukta.executions.rejected", reason="shutdown")
            raise Unavailable(
                "the engine is closed or closing, and starts no more runs", "shutdown"
            )
        if self.cluster is not None:
            self.cluster.check_active()

    async def patiently(self, read: Callable[[], Awaitable[Result]]) -> Result:
        """For a read on behalf of a run, which an outage must hold up and not fail."""
        while True:
            try:
                return await read()
            except Unavailable:
                if self.closed:
                    raise
            await trio.sleep(OUTAGE_PAUSE)

    def commit_soon(self) -> None:
        if self.committer is not None:
            self.committer.request()

    async def ask_others(self, errand: str, *arguments: Any) -> list[Json]:
        return await self.cluster.ask_all(errand, *arguments) if self.cluster else []

    @property
    def elsewhere(self) -> Elsewhere:
        assert self.cluster is not None, "only a shared store has runs that are elsewhere"
        return self.cluster.elsewhere

    async def committed(self, *, patient: bool = True) -> None:
        """Return once all that has happened so far is stored."""
        if self.committer is not None:
            await self.committer.wait(patient=patient)

    def create(self, plan: Plan, payload: Json, parent: Run | None, facts: dict[str, Any]) -> Run:
        """A run on a sealed *payload*, with nothing in it yet. Raises `OverLimit`."""
        if limited := self.admission.limited and parent is None:
            # A rerun has asked for room already, before it ended the old run.
            facts["status"] = self.admission.status_for(plan.outline, "restart_of" in facts)
        now = self.clock.now()
        id = self.clock.new_id(now)
        record = RunRecord(id, id, payload, now, outline=plan.outline, **facts)
        if parent is not None:
            record.parent_id, record.depth = parent.record.id, parent.record.depth + 1
            record.root_id = parent.record.root_id or parent.record.id
        run = self.live[id] = Run(self, plan, self.store.create_run(record))
        if parent is not None:
            run.parent, run.context = parent, parent.context
        if limited:
            self.admission.enter(run)
        if self.events.wanted:
            self.events.run_status(run)
        return run

    def start(self, plan: Plan, payload: Json, parent: Run | None = None, **facts: Any) -> Run:
        """Start a run. Its pure beginning is done before this returns."""
        run = self.create(plan, payload, parent, facts)
        run.feed_triggers(plan.graph.entries)
        try:
            run.advance()
        except BaseException:  # as when Ctrl-C lands in a pure function
            run.pending.clear()
            run.finish(Status.CANCELLED)
            raise
        return run

    async def acknowledge(self, run: Run) -> None:
        """Return once the new run is stored. If it cannot be, the run never was."""
        try:
            await self.committed(patient=False)
        except Unavailable:
            if self.closed or not run.over:  # or this engine was deposed, and has no say any more
                run.finish(Status.CANCELLED)
                run.sealed = True
                run.let_go()
                self.store.delete_run(run.record.id)
            raise

    async def file_of(self, execution_id: str) -> RunFile:
        if (run := self.live.get(execution_id)) is not None:
            return run.file
        if (file := await self.store.find_run(execution_id)) is None:
            raise NotFound(f"Execution not found: {execution_id}")
        if (run := self.live.get(execution_id)) is not None:
            return run.file
        return await self.elsewhere.shown(file) if file.record.elsewhere else file

    async def is_among_newest(self, execution_id: str, count: int) -> bool:
        rows = await self.store.list_runs(RunQuery(limit=count)) if count else ()
        return bool(rows) and rows[-1].id <= execution_id

    def undo(self, run: Run) -> None:
        """Compensate a failed run, which is not over until that is done."""
        run.touch()
        if run.held is None and not self.closed:
            run.unwinding += 1
            run.work(+1)
            run.context.copy().run(self.spawn, compensate, run)

    async def reopen_to_undo(self, parent: Run, plan: Plan, file: RunFile) -> Run:
        """Make a child that succeeded live again, to undo its work for its failed parent."""
        journal = await self.patiently(lambda: file.read(Feed.JOURNAL, 0, 2**31))
        if parent.over:
            raise Unavailable("this engine has been deposed")
        run = self.live[file.record.id] = Run(self, plan, file)
        if run.journal is not None:
            run.journal.go_on_from(journal)
        file.record.undoing = Undoing()
        file.update()
        self.undo(run)
        return run

    def forget(self, run: Run) -> None:
        self.live.pop(run.record.id, None)
        if self.admission.slots:
            self.admission.leave(run)
        if self.events.wanted and run.record.ended is not None and not run.record.elsewhere:
            self.events.of_run(events.RunOver, run, status=run.record.status)
        if self.closing:
            self.stir()

    def throttle_for(self, plan: Plan, node: GraphNode) -> Throttle:
        """One for each function, wherever it is used, and one for each other node."""
        owner: object = plan.outline.session_id, plan.outline.workflow_id, node.id
        # A held-back generator keeps its place, so sharing one along a chain would deadlock.
        if isinstance(node.own_behaviour, FunctionNode) and not node.style.streams:
            owner = unbound(node.own_behaviour.function)
        key = owner, node.policy.limit, node.policy.rate
        if key not in self._throttles:
            self._throttles[key] = Throttle(self.scheduler, node.policy.limit, node.policy.rate)
        return self._throttles[key]

    def stir(self) -> None:
        """Let `wait_until` look again."""
        if self._stirred is not None:
            self._stirred.set()

    async def wait_until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._stirred = trio.Event()
            await self._stirred.wait()
