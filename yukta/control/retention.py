"""Removing old runs, and old parts of runs, in steps that leave room for live runs' commits."""

import contextlib
import functools
from collections.abc import Awaitable, Callable

import trio

from yukta.errors import Unavailable
from yukta.journal import Feed
from yukta.runtime.runtime import Runtime

_SHORTEST_PAUSE, _LONGEST_PAUSE, _STEP_PAUSE = 0.1, 3600, 0.01
_LONGEST_LOG_MINUTES = 1440

Step = Callable[[float | None, int | None], Awaitable[bool]]


def start_retention(runtime: Runtime) -> None:
    settings, store = runtime.settings, runtime.store
    minutes = settings.log_minutes
    log_age = 0 if minutes is None else 60 * min(max(minutes, 1), _LONGEST_LOG_MINUTES)
    result_age = settings.result_retention.total_seconds()
    rules: list[tuple[Step, float, int | None]] = [
        (functools.partial(store.expire, Feed.LOG), log_age, None),
        (functools.partial(store.expire, Feed.RESULTS), result_age, settings.runs_with_results),
        (functools.partial(store.expire, Feed.OUTPUTS), 0, settings.restartable_runs),
    ]
    if store.durable:  # the memory store lets go of runs by itself
        rules.append((store.prune, settings.retention.total_seconds(), settings.retained_runs))
    for step, age, keep in rules:
        if age or keep is not None:
            runtime.spawn(_remove_regularly, runtime, step, age, keep)


async def _remove_regularly(runtime: Runtime, step: Step, age: float, keep: int | None) -> None:
    pause = min(max(age / 10, _SHORTEST_PAUSE) if age else 1, _LONGEST_PAUSE if keep is None else 1)
    while True:
        with contextlib.suppress(Unavailable):  # the committer reports an outage
            while await step(runtime.clock.now() - age if age else None, keep):
                await trio.sleep(_STEP_PAUSE)
        await trio.sleep(pause)
