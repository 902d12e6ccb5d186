"""The tasks that perform attempts. They are reused, because starting one costs several hops."""

from contextvars import Context
from time import perf_counter
from typing import TYPE_CHECKING

import trio

from yukta.runtime.flow import is_node_error

if TYPE_CHECKING:
    from yukta.journal.committer import Committer
    from yukta.runtime.attempt import Attempt
    from yukta.runtime.run import Run
    from yukta.runtime.runtime import Runtime

_MAX_IDLE, _IDLE_SECONDS = 128, 0.25


def _differ(used: Context, fresh: Context) -> bool:
    return len(used) != len(fresh) or any(used[name] is not fresh.get(name) for name in used)


class Workers:
    def __init__(self, nursery: trio.Nursery, runtime: "Runtime") -> None:
        self._nursery, self._runtime = nursery, runtime
        self._idle: dict[trio.lowlevel.Task, None] = {}
        self._woken: dict[trio.lowlevel.Task, Attempt] = {}
        self._retiring = False
        # While a worker concludes an attempt, it can take the run's next one without waiting.
        self._free_for: Run | None = None
        self._taken: Attempt | None = None

    def submit(self, attempt: "Attempt") -> None:
        """Perform *attempt* under the context variables of whoever started its run."""
        run = attempt.lane.run
        if self._free_for is run:
            self._free_for, self._taken = None, attempt
        elif self._idle:
            task, _ = self._idle.popitem()
            task.context = run.context.copy()
            self._woken[task] = attempt
            trio.lowlevel.reschedule(task)
        else:
            run.context.copy().run(self._start_task, attempt)

    def _start_task(self, attempt: "Attempt") -> None:
        self._nursery.start_soon(self._work, attempt, name="yukta worker")

    async def _work(self, attempt: "Attempt | None") -> None:
        task, runtime = trio.lowlevel.current_task(), self._runtime
        scheduler, committer, performed = runtime.scheduler, runtime.committer, False

        def abort(_: object) -> trio.lowlevel.Abort:
            del self._idle[task]
            return trio.lowlevel.Abort.SUCCEEDED

        # Entering a cancel scope costs as much as a hop, so one serves until it is cancelled.
        while attempt is not None:
            try:
                with trio.CancelScope() as scope:
                    while attempt is not None:
                        if not performed:
                            performed = True
                            await attempt.perform(scope)
                            if attempt.cancelled:
                                break
                        run = self._free_for = attempt.lane.run
                        performed = False
                        attempt.conclude()
                        attempt, self._taken, self._free_for = self._taken, None, None
                        if committer and not attempt and runtime.working_runs + run.working <= 2:
                            attempt = await self._commit_alone(committer, run)
                        if attempt is not None:
                            if task.context and _differ(task.context, run.context):
                                task.context = run.context.copy()  # from the next step on
                                await scheduler.breathe()
                            elif perf_counter() > scheduler.slice_end:
                                await scheduler.breathe()
                        elif len(self._idle) < _MAX_IDLE:
                            self._idle[task] = None
                            if not self._retiring:
                                self._retiring = True
                                scheduler.later(_IDLE_SECONDS, self._retire)
                            await trio.lowlevel.wait_task_rescheduled(abort)
                            attempt = self._woken.pop(task, None)
            except trio.Cancelled:
                raise
            except BaseException as error:
                # A cancelled attempt may have raised errors beside its cancellation.
                if not (performed and scope.cancel_called and is_node_error(error)):
                    runtime.distrust()
                    raise

    async def _commit_alone(self, committer: "Committer", run: "Run") -> "Attempt | None":
        """With no other work to share a commit with, going through its task only loses time."""
        if not committer.keeps_someone_waiting:
            return None
        callbacks = await committer.commit_and_collect()
        self._free_for = run
        for callback in callbacks:
            callback()
        attempt, self._taken, self._free_for = self._taken, None, None
        return attempt

    def _retire(self) -> None:
        self._retiring = False
        while self._idle:
            trio.lowlevel.reschedule(self._idle.popitem()[0])
