"""Removing old runs from a durable store, in steps that leave room for live runs' commits."""

import contextlib

import trio

from yukta.errors import Unavailable
from yukta.runtime.runtime import Runtime

_SHORTEST_PAUSE, _LONGEST_PAUSE, _STEP_PAUSE = 0.1, 3600, 0.01


async def prune_regularly(runtime: Runtime) -> None:
    age, keep = runtime.settings.retention.total_seconds(), runtime.settings.retained_runs
    if not age and keep is None:
        return
    pause = min(max(age / 10, _SHORTEST_PAUSE) if age else 1, _LONGEST_PAUSE if keep is None else 1)
    while True:
        with contextlib.suppress(Unavailable):  # the committer reports an outage
            while await runtime.store.prune(runtime.clock.now() - age if age else None, keep):
                await trio.sleep(_STEP_PAUSE)
        await trio.sleep(pause)
