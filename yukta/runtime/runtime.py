"""What the runs of one engine share."""

import os
from typing import TYPE_CHECKING

import trio

from yukta.control.approvals import Approvals
from yukta.definition.functions import FunctionNode, unbound
from yukta.definition.graph import GraphNode
from yukta.errors import NotFound, Unavailable
from yukta.expressions import Variables
from yukta.journal import RunRecord, Store
from yukta.records import nearest
from yukta.runtime.clock import Clock
from yukta.runtime.deliveries import Delivery
from yukta.runtime.plan import Plan
from yukta.runtime.run import Run
from yukta.runtime.scheduler import Scheduler, Timer
from yukta.runtime.throttle import Throttle
from yukta.runtime.workers import Workers
from yukta.secrets import Secrets
from yukta.settings import EngineSettings
from yukta.status import Status
from yukta.values import Json

if TYPE_CHECKING:
    from yukta.registry import Registry


class Runtime:
    def __init__(
        self,
        nursery: trio.Nursery,
        registry: "Registry",
        settings: EngineSettings,
        store: Store,
        clock: Clock,
    ) -> None:
        self.settings, self.store, self.clock, self.codec = settings, store, clock, registry.codec
        self.secrets = Secrets(registry.hook.yukta_secret)
        self.variables = Variables(settings.allowed_variables, settings.variables, os.environ)
        self.scheduler = Scheduler()
        self.workers = Workers(nursery, self.scheduler)
        self.threads = trio.CapacityLimiter(settings.max_threads)
        self.approvals = Approvals()
        self.plans: dict[str, dict[str, Plan]] = {}
        self.live: dict[str, Run] = {}
        self.wait_timers: dict[Delivery, Timer] = {}
        self.data_locks: dict[str, trio.Semaphore] = {}
        self.closing = self.closed = False
        self._throttles: dict[object, Throttle] = {}
        self._working_runs = 0
        self._quieter: trio.Event | None = None
        nursery.start_soon(self.scheduler.serve_callbacks, name="yukta callbacks")
        nursery.start_soon(self.scheduler.serve_timers, name="yukta timers")

    def check_open(self) -> None:
        if self.closed:
            raise Unavailable("the engine is closed; use it inside its `async with` block")

    def plan_of(self, session_id: str, workflow_id: str) -> Plan:
        plans = self.plans.get(session_id, {})
        if (plan := plans.get(workflow_id)) is None:
            missing = f"Workflow not found: '{workflow_id}' in session: '{session_id}'"
            raise NotFound(missing + nearest(str(workflow_id), plans))
        return plan

    def start(self, plan: Plan, payload: Json, parent: Run | None = None) -> Run:
        """Start a run on a sealed *payload*. Its pure beginning is done before this returns."""
        now = self.clock.now()
        id = self.clock.new_id(now)
        record = RunRecord(id, id, plan.outline, payload, now)
        run = self.live[id] = Run(self, plan, self.store.create_run(record))
        if parent is not None:
            record.parent_id, record.depth = parent.record.id, parent.record.depth + 1
            run.context = parent.context
        run.start()
        return run

    def forget(self, run: Run) -> None:
        del self.live[run.record.id]
        self.approvals.forget(run)
        if self._quieter is not None:
            self._quieter.set()

    def throttle_for(self, plan: Plan, node: GraphNode) -> Throttle:
        """One for each function, wherever it is used, and one for each other node."""
        owner: object = plan.outline.session_id, plan.outline.workflow_id, node.id
        if isinstance(node.behaviour, FunctionNode):
            owner = unbound(node.behaviour.function)
        key = owner, node.policy.limit, node.policy.rate
        if key not in self._throttles:
            self._throttles[key] = Throttle(self.scheduler, node.policy.limit, node.policy.rate)
        return self._throttles[key]

    def count_working(self, change: int) -> None:
        self._working_runs += change
        if self._quieter is not None and not self._working_runs:
            self._quieter.set()

    async def wait_until_quiet(self) -> None:
        """Return once every live run only waits."""
        while any(run.working or run.unwinding for run in self.live.values()):
            self._quieter = trio.Event()
            await self._quieter.wait()
        self._quieter = None

    def cancel_runs(self) -> None:
        self.closing = True
        for run in list(self.live.values()):
            run.finish(Status.CANCELLED)

    def close(self) -> None:
        """Give up on whatever is still cleaning up, so that nobody waits for it."""
        self.closed = True
        for run in list(self.live.values()):
            run.unwinding = 1
            run.unwound()
