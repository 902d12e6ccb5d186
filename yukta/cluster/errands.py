"""What an engine does with its own runs when another asks. Each is the call that a user makes."""

import functools
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any

import trio

from yukta.cluster.elsewhere import LONGEST_WAIT
from yukta.cluster.membership import Cluster
from yukta.commands import Command
from yukta.control import changes, unfinished
from yukta.execution import Execution
from yukta.listings import count_own_approvals, own_approvals
from yukta.runtime.runtime import Runtime
from yukta.values import Json


async def _command(run: Execution, fields: dict[str, Json]) -> str | None:
    made = await run._runtime.bus.execute(Command(**fields), run._file)
    return made.record.id if made else None


async def _next_approval(run: Execution) -> Json:
    with trio.move_on_after(LONGEST_WAIT):
        return (await run.next_approval())._fields()
    return None


async def _admin(run: Execution, node_id: str, command: dict[str, Json]) -> Json:
    return await run.node(node_id).admin(command)


def serve_errands(runtime: Runtime, cluster: Cluster) -> None:
    async def on_run(errand: Callable[..., Awaitable[Any]], id: str, *arguments: Any) -> Any:
        await cluster.elsewhere.live(id)
        return await errand(Execution(runtime, await runtime.file_of(id)), *arguments)

    def approvals(sessions: Any, id: str | None, after: Any, limit: int | None) -> list[Json]:
        place = after and (datetime.fromisoformat(after[0]), after[1])
        return [each._fields() for each in own_approvals(runtime, sessions, id, place, limit)]

    on_runs: dict[str, Callable[..., Awaitable[Any]]] = {
        "command": _command,
        "progress": Execution.progress,
        "next approval": _next_approval,
        "admin": _admin,
    }
    on_engine: dict[str, Callable[..., Any]] = {
        "unfinished": unfinished.own_stoppable,
        "approval count": count_own_approvals,
        "end runs": unfinished.end_own_runs,
        "session changed": changes.reread_session,
        "limits changed": changes.reread_limits,
    }
    cluster.mail.errands |= {name: functools.partial(on_run, f) for name, f in on_runs.items()}
    cluster.mail.errands |= {name: functools.partial(f, runtime) for name, f in on_engine.items()}
    cluster.mail.errands |= {"approvals": approvals, "schedule changed": runtime.schedules.visit}
