"""The tasks that perform attempts. They are reused, because starting one costs several hops."""

from time import perf_counter
from typing import TYPE_CHECKING

import trio

from yukta.runtime.scheduler import Scheduler

if TYPE_CHECKING:
    from yukta.runtime.attempt import Attempt
    from yukta.runtime.run import Run

_MAX_IDLE, _IDLE_SECONDS = 128, 0.25


class Workers:
    def __init__(self, nursery: trio.Nursery, scheduler: Scheduler) -> None:
        self._nursery, self._scheduler = nursery, scheduler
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
            run.context.run(self._start_task, attempt)

    def _start_task(self, attempt: "Attempt") -> None:
        self._nursery.start_soon(self._work, attempt, name="yukta worker")

    async def _work(self, attempt: "Attempt | None") -> None:
        task, scheduler = trio.lowlevel.current_task(), self._scheduler

        def abort(_: object) -> trio.lowlevel.Abort:
            del self._idle[task]
            return trio.lowlevel.Abort.SUCCEEDED

        while attempt is not None:
            await attempt.perform()
            self._free_for = attempt.lane.run
            attempt.conclude()
            attempt, self._taken, self._free_for = self._taken, None, None
            if attempt is not None:
                if perf_counter() > scheduler.slice_end:
                    await scheduler.breathe()
            elif len(self._idle) < _MAX_IDLE:
                if not self._retiring:
                    self._retiring = True
                    scheduler.later(_IDLE_SECONDS, self._retire)
                self._idle[task] = None
                await trio.lowlevel.wait_task_rescheduled(abort)
                attempt = self._woken.pop(task, None)

    def _retire(self) -> None:
        self._retiring = False
        while self._idle:
            trio.lowlevel.reschedule(self._idle.popitem()[0])
