"""A run's deadline, which counts only the time in which the run has work."""

from typing import TYPE_CHECKING

from yukta.journal import Fault
from yukta.runtime.scheduler import Timer
from yukta.status import Status

if TYPE_CHECKING:
    from yukta.runtime.run import Run


class RunClock:
    __slots__ = ("_run", "_since", "_timer")

    def __init__(self, run: "Run") -> None:
        self._run = run
        self._since: float | None = None
        self._timer: Timer | None = None

    def set_running(self, running: bool) -> None:
        """Add the time since the last call to the record, if the clock was running."""
        run = self._run
        now = run.runtime.scheduler.monotonic()
        if self._since is not None:
            run.record.worked += now - self._since
        self._since = now if running else None
        # One timer serves many stretches of work: when it fires, it looks again.
        if running and self._timer is None:
            left = run.plan.timeout - run.record.worked
            self._timer = run.runtime.scheduler.later(left, self._look)

    def _look(self) -> None:
        run, self._timer = self._run, None
        if self._since is not None:
            self.set_running(True)
            if run.record.worked >= run.plan.timeout - 1e-9:
                reason = f"TimeoutError: the run worked for longer than {run.plan.timeout:g} s"
                run.finish(Status.TIMED_OUT, Fault(None, reason))

    def stop(self) -> None:
        self._since = None
        if self._timer is not None:
            self._timer.cancel()
