"""The tasks that perform attempts. They are reused, because starting one costs several hops."""

from collections.abc import Callable
from contextvars import Context
from time import perf_counter
from typing import TYPE_CHECKING

import trio

from yukta.runtime.flow import is_node_error
from yukta.runtime.scheduler import Scheduler

if TYPE_CHECKING:
    from yukta.runtime.attempt import Attempt
    from yukta.runtime.run import Run

_MAX_IDLE, _IDLE_SECONDS = 128, 0.25


def _differ(used: Context, fresh: Context) -> bool:
    return len(used) != len(fresh) or any(used[name] is not fresh.get(name) for name in used)


class Workers:
    def __init__(self, spawn: Callable[..., None], scheduler: Scheduler) -> None:
        self._spawn, self._scheduler = spawn, scheduler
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
            run.context.copy().run(self._spawn, self._work, attempt)

    async def _work(self, attempt: "Attempt | None") -> None:
        task, scheduler = trio.lowlevel.current_task(), self._scheduler
        performed = False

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
                        self._free_for, performed = attempt.lane.run, False
                        attempt.conclude()
                        attempt, self._taken, self._free_for = self._taken, None, None
                        if attempt is not None:
                            starter = attempt.lane.run.context
                            if task.context and _differ(task.context, starter):
                                task.context = starter.copy()  # which holds from the next step on
                                await scheduler.breathe()
                            elif perf_counter() > scheduler.slice_end:
                                await scheduler.breathe()
                        elif len(self._idle) < _MAX_IDLE:
                            self._rest(task)
                            await trio.lowlevel.wait_task_rescheduled(abort)
                            attempt = self._woken.pop(task, None)
            except BaseExceptionGroup as group:
                # Errors that a cancelled attempt raised beside its cancellation.
                if not (scope.cancel_called and is_node_error(group)):
                    raise

    def _rest(self, task: trio.lowlevel.Task) -> None:
        self._idle[task] = None
        if not self._retiring:
            self._retiring = True
            self._scheduler.later(_IDLE_SECONDS, self._retire)

    def _retire(self) -> None:
        self._retiring = False
        while self._idle:
            trio.lowlevel.reschedule(self._idle.popitem()[0])
