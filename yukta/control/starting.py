"""Starting a run once for each idempotency key."""

from typing import Any

import msgspec
import trio

from yukta.errors import Conflict, Invalid
from yukta.journal import RunFile
from yukta.runtime.plan import Plan
from yukta.runtime.runtime import Runtime
from yukta.values import Json

MAX_KEY = 1024
_canonical = msgspec.json.Encoder(order="sorted").encode


async def start_once(
    runtime: Runtime, plan: Plan, payload: Json, key: str, **facts: Any
) -> RunFile:
    if not (isinstance(key, str) and 0 < len(key) <= MAX_KEY and key.isprintable()):
        raise Invalid(f"a key is printable text of 1 to {MAX_KEY} characters")
    claim = plan.outline.session_id, plan.outline.workflow_id, key
    while (other := runtime.claimed.get(claim)) is not None:
        await other.wait()
    runtime.claimed[claim] = released = trio.Event()
    # Shielded, so that the key is not given up between starting its run and storing it.
    try:
        if (first_id := await runtime.store.find_key(*claim)) is None:
            runtime.check_starting()
            run = runtime.start(plan, payload, key=key, **facts)
            with trio.CancelScope(shield=True):
                await runtime.acknowledge(run)
            return run.file
    finally:
        del runtime.claimed[claim]
        released.set()
    first = await runtime.file_of(first_id)
    if _canonical(first.record.payload) != _canonical(payload):
        raise Conflict(
            f"the key {key!r} already started execution {first_id}, with another payload"
        )
    return first
