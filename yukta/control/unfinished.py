"""The unfinished runs of a session or of one workflow, in all engines on the store."""

from typing import TYPE_CHECKING

import trio

from yukta.errors import Conflict
from yukta.status import Status

if TYPE_CHECKING:
    from yukta.runtime.run import Run
    from yukta.runtime.runtime import Runtime

_FORCE_SECONDS = 30


def _own(runtime: "Runtime", session_id: str, workflow: str | None) -> list["Run"]:
    runs = ((run, run.record.outline) for run in runtime.live.values())
    ours = ((run, outline) for run, outline in runs if outline.session_id == session_id)
    return [run for run, outline in ours if workflow in (None, outline.workflow_id)]


def own_stoppable(runtime: "Runtime", session_id: str, workflow: str) -> dict[str, bool]:
    records = (run.record for run in _own(runtime, session_id, workflow))
    return {each.id: each.status is Status.QUEUED for each in records if each.ended is None}


async def stoppable(runtime: "Runtime", session_id: str, workflow: str) -> dict[str, bool]:
    """By id, whether it is queued."""
    others = await runtime.ask_others("unfinished", session_id, workflow)
    found = {id: is_queued for some in others for id, is_queued in some.items()}
    return own_stoppable(runtime, session_id, workflow) | found


async def end_own_runs(
    runtime: "Runtime", session_id: str, workflow: str | None, force: bool
) -> list[str]:
    """Returns those that are left."""
    with trio.move_on_after(_FORCE_SECONDS):
        while force and (runs := _own(runtime, session_id, workflow)):
            for run in runs:
                run.finish(Status.CANCELLED)
            for run in runs:
                await run.wait_over()
    return [run.record.id for run in _own(runtime, session_id, workflow)]


async def end_runs(runtime: "Runtime", session_id: str, workflow: str | None, force: bool) -> None:
    """Raises `Conflict` if any are left."""
    runtime.check_open()
    others = await runtime.ask_others("end runs", session_id, workflow, force)
    left = await end_own_runs(runtime, session_id, workflow, force)
    if left := left + [id for some in others for id in some]:
        ids = ", ".join(left[:20])
        raise Conflict(f"{len(left)} runs are unfinished ({ids}); force=True cancels them")
