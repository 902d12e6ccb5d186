"""A session: a named group of workflows, with their runs and approvals."""

from time import perf_counter
from typing import Any

from yukta.definition.builder import Workflow
from yukta.definition.mermaid import to_mermaid
from yukta.errors import NotFound, Unavailable
from yukta.execution import Approval, Execution, sealed_argument
from yukta.progress import RunSummary, summary_of
from yukta.runtime.runtime import Runtime
from yukta.values import Json, copy_json


class Session:
    def __init__(self, runtime: Runtime, id: str) -> None:
        self._runtime, self.id = runtime, id

    def __repr__(self) -> str:
        return f"<Session {self.id!r}>"

    @property
    def workflow_ids(self) -> list[str]:
        return list(self._runtime.plans.get(self.id, ()))

    async def start(self, workflow: str | Workflow, payload: Any = None) -> Execution:
        """Start a run, without waiting for its end. No payload is `{}`."""
        runtime = self._runtime
        if perf_counter() > runtime.scheduler.slice_end:
            await runtime.scheduler.breathe()
        if runtime.closing:
            raise Unavailable("the engine is closed or closing, and starts no more runs")
        plan = runtime.plan_of(self.id, workflow.id if isinstance(workflow, Workflow) else workflow)
        sealed = {} if payload is None else sealed_argument(runtime, payload, "payload")
        return Execution(runtime, runtime.start(plan, sealed).file)

    async def run(self, workflow: str | Workflow, payload: Any = None, *, type: Any = None) -> Any:
        """Start a run, and wait for its only result."""
        return await (await self.start(workflow, payload)).result(type=type)

    async def approvals(self, execution: Execution | str | None = None) -> list[Approval]:
        """The open approvals, of all runs or of one, the oldest first."""
        await self._runtime.scheduler.breathe()
        only = execution.id if isinstance(execution, Execution) else execution
        return [
            Approval.of(lane, delivery)
            for lane, delivery in self._runtime.approvals.waits.values()
            if lane.run.record.outline.session_id == self.id and only in (None, lane.run.record.id)
        ]

    async def approval(self, id: str) -> Approval:
        wait = self._runtime.approvals.waits.get(id)
        if wait is None or wait[0].run.record.outline.session_id != self.id:
            raise NotFound(f"No open approval has the id {id}")
        return Approval.of(*wait)

    async def history(
        self, workflow: str | None = None, *, before: str | None = None, limit: int = 100
    ) -> list[RunSummary]:
        """The newest runs first. For the next page, pass the last execution id as *before*."""
        records = await self._runtime.store.list_runs(self.id, workflow, before, limit)
        return [summary_of(record) for record in records]

    async def to_json(self) -> Json:
        """The session in the form that `Engine.load` takes."""
        return copy_json(await self._runtime.store.read_session(self.id))

    def to_mermaid(self, workflow: str) -> str:
        return to_mermaid(self._runtime.plan_of(self.id, workflow).graph.definition)
