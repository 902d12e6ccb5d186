"""Changing a session or the limits, of which each engine on a store has a copy."""

import contextlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

import trio

from yukta.errors import Unavailable
from yukta.journal.store import OUTAGE_PAUSE

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime


@contextlib.asynccontextmanager
async def changing_session(runtime: "Runtime", session_id: str) -> AsyncIterator[None]:
    """Around plain calls on the library. It ends once they are stored, and the others know."""
    runtime.check_open()
    async with runtime.locks.held("session", session_id, patient=True):
        if runtime.cluster is not None:
            await runtime.library.reread(session_id)
        yield
        runtime.schedules.look()
    await runtime.committed()
    await runtime.schedules.settled()
    if (cluster := runtime.cluster) is not None:
        await cluster.spread("session changed", session_id, cluster.sharing.engine_id)


async def reread_session(runtime: "Runtime", session_id: str, changer: str | None = None) -> None:
    """The engine that is the *changer* may now have the code for runs that are held here."""
    async with runtime.locks.held("session", session_id, patient=True):
        await runtime.library.reread(session_id)
    runtime.recovery.resume_ready()
    runtime.schedules.look()
    if changer is not None and runtime.cluster is not None:
        await runtime.cluster.handover.offer_to(changer)


async def reread_limits(runtime: "Runtime") -> None:
    async with runtime.locks.held("limits", patient=True):
        await runtime.admission.load()


async def catch_up(runtime: "Runtime") -> None:
    """With all changes that this engine may not have been told of."""
    while not runtime.closing:
        with contextlib.suppress(Unavailable):
            for session_id in await runtime.library.outdated():
                await reread_session(runtime, session_id)
            if await runtime.store.read_document("limits", "", ""):
                await reread_limits(runtime)
            await runtime.schedules.load()
            if runtime.cluster is not None:
                runtime.cluster.handover.ask_for_runs()
            return runtime.schedules.look()
        await trio.sleep(OUTAGE_PAUSE)
    return None
