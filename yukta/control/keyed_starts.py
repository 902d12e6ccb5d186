"""Starting a run once for each idempotency key."""

import contextlib
from typing import Any

import msgspec
import trio

from yukta.errors import Conflict, Invalid, NotFound
from yukta.journal import RunFile
from yukta.runtime.plan import Plan
from yukta.runtime.runtime import Runtime
from yukta.values import Json

MAX_KEY = 1024
_canonical = msgspec.json.Encoder(order="sorted").encode


async def start_once(
    runtime: Runtime, plan: Plan, payload: Json, key: str, **facts: Any
) -> tuple[RunFile, bool]:
    """The run, and whether the key had started it before."""
    if not (isinstance(key, str) and 0 < len(key) <= MAX_KEY and key.isprintable()):
        raise Invalid(f"a key is printable text of 1 to {MAX_KEY} characters")
    claim = plan.outline.session_id, plan.outline.workflow_id, key
    run = None
    # A repeat needs no lock, which on a shared store is a write.
    first = await find_by_key(runtime, *claim) if runtime.cluster else None
    if first is None or has_expired(runtime, first):
        async with runtime.locks.held("key", *claim):
            first = await find_by_key(runtime, *claim)
            if first is None or has_expired(runtime, first):
                runtime.check_starting()
                if first is not None:
                    runtime.store.release_key(first)
                run = runtime.start(plan, payload, key=key, **facts)
    if run is not None:
        # Shielded, so that a run which the store refuses is always taken back.
        with trio.CancelScope(shield=True):
            await runtime.acknowledge(run)
        return run.file, False
    assert first is not None
    if _canonical(first.record.payload) != _canonical(payload):
        raise Conflict(
            f"the key {key!r} already started execution {first.record.id}, with another payload"
        )
    return first, True


async def find_by_key(
    runtime: Runtime, session_id: str, workflow_id: str, key: str
) -> RunFile | None:
    if (id := await runtime.store.find_key(session_id, workflow_id, key)) is None:
        return None
    with contextlib.suppress(NotFound):
        return await runtime.file_of(id)
    return None


def has_expired(runtime: Runtime, file: RunFile) -> bool:
    record = file.record
    if record.key_ttl is None or record.ended is None:
        return False
    if record.id in runtime.live or record.elsewhere:
        return False
    return runtime.clock.now() >= record.ended + record.key_ttl
