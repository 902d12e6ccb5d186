"""Carrying out a change that a client has asked for."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from yukta import Unavailable
from yukta_http.call import Call
from yukta_http.envelope import Refusal
from yukta_http.tracing import current_ids

Outcome = TypeVar("Outcome")

_CHANGE_SECONDS = 60  # longer than a forced deletion waits


async def make_change(
    call: Call, change: Callable[[], Awaitable[Outcome]], *, stored: bool, waits: bool
) -> Outcome:
    """One that is *stored* is refused in an outage. One that *waits* may be cancelled."""
    if stored and (outage := call.engine.outage) is not None:
        raise Unavailable(str(outage))
    # A run keeps the context that it was started in, and a request's holds the whole connection.
    task, lean = trio.lowlevel.current_task(), call.service.context.copy()
    lean.run(current_ids.set, current_ids.get())
    requests, task.context = task.context, lean
    try:
        await trio.lowlevel.cancel_shielded_checkpoint()  # a context counts from the next step on
        if waits:
            return await change()
        # A client that leaves must not cut a change in half, such as a restart after its stop.
        with trio.move_on_after(_CHANGE_SECONDS, shield=True):
            return await change()
        raise Refusal(
            503, f"The change was not confirmed in {_CHANGE_SECONDS} s, and may yet apply"
        )
    finally:
        task.context = requests
        await trio.lowlevel.cancel_shielded_checkpoint()
