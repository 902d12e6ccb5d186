"""Closing an engine. On a durable store that is not cancelling: runs resume at the next open."""

import logging

import trio

from yukta.errors import Unavailable
from yukta.runtime.lane import Lane
from yukta.runtime.run import Run
from yukta.runtime.runtime import Runtime
from yukta.status import Status

_CLEAN_UP_SECONDS = 5
_log = logging.getLogger("yukta")


def _lanes(runtime: Runtime) -> list[Lane]:
    stations = (station for run in runtime.live.values() for station in run.stations.values())
    return [station for station in stations if isinstance(station, Lane) and not station.ended]


def _is_worth_waiting_for(run: Run) -> bool:
    if not run.runtime.store.durable:
        return run.working > 0
    # A backoff is stored, and a child that works counts by itself.
    lanes = [station for station in run.stations.values() if isinstance(station, Lane)]
    working = any(attempt.is_working for lane in lanes for attempt in lane.attempts.values())
    return working or (run.record.ended is not None and run.working > 0)


async def let_work_finish(runtime: Runtime) -> None:
    """In memory whole runs may finish, for nothing comes after. Otherwise, attempts in flight."""
    runtime.closing = True
    if runtime.store.durable:
        for lane in _lanes(runtime):
            lane.stop_beginning()
    with trio.move_on_after(runtime.settings.shutdown_timeout.total_seconds()):
        await runtime.wait_until(lambda: not any(map(_is_worth_waiting_for, runtime.live.values())))
    if runtime.live and not runtime.store.durable:
        _log.warning("The engine closed with %d unfinished runs in memory", len(runtime.live))


async def close(runtime: Runtime) -> None:
    """Cancel what still works, and store the rest even if the caller is being cancelled."""
    runtime.closing = True
    try:
        if runtime.store.durable:
            for lane in _lanes(runtime):
                lane.leave()
        else:
            for run in list(runtime.live.values()):
                run.finish(Status.CANCELLED)
        with trio.move_on_after(_CLEAN_UP_SECONDS):
            await runtime.wait_until(lambda: not runtime.abandoned_attempts)
            await runtime.resources.close()
    finally:
        runtime.closed = True
        if runtime.cluster is not None:
            runtime.cluster.mail.fail_all(Unavailable("the engine has closed", "shutdown"))
        if (committer := runtime.committer) is not None:
            with trio.CancelScope(shield=True):
                await committer.commit()
            committer.halt()
            runtime.left = set(runtime.live)
        for run in list(runtime.live.values()):
            run.let_go()
        runtime.events.close()
