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
    try:
        first = await find_by_key(runtime, *claim)
        if first is None or has_expired(runtime, first):
            runtime.check_starting()
            if first is not None:
                runtime.store.release_key(first)
            run = runtime.start(plan, payload, key=key, **facts)
            # Shielded, so that the key is not given up between starting its run and storing it.
            with trio.CancelScope(shield=True):
                await runtime.acknowledge(run)
            return run.file
    finally:
        del runtime.claimed[claim]
        released.set()
    if _canonical(first.record.payload) != _canonical(payload):
        raise Conflict(
            f"the key {key!r} already started execution {first.record.id}, with another payload"
        )
    return first


async def find_by_key(
    runtime: Runtime, session_id: str, workflow_id: str, key: str
) -> RunFile | None:
    if (id := await runtime.store.find_key(session_id, workflow_id, key)) is None:
        return None
    return run.file if (run := runtime.live.get(id)) else await runtime.store.find_run(id)


def has_expired(runtime: Runtime, file: RunFile) -> bool:
    record = file.record
    if record.key_ttl is None or record.ended is None or record.id in runtime.live:
        return False
    return runtime.clock.now() >= record.ended + record.key_ttl
