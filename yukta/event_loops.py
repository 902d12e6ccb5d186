"""Telling which event loop is running, so that the wrong kind of engine can name the right one."""

import sys
from typing import Literal

import trio

Loop = Literal["trio", "asyncio"] | None

_FIXES: dict[Loop, str] = {
    "trio": "under trio, use `async with yukta.open_engine(...)`",
    "asyncio": "under asyncio, and in a notebook, use `await yukta.aio.open_engine(...)`",
    None: "with no event loop running, use `yukta.blocking.open_engine(...)`",
}


def running_loop() -> Loop:
    if trio.lowlevel.in_trio_task():
        return "trio"
    asyncio = sys.modules.get("asyncio")  # importing it takes long, and then it cannot be running
    return "asyncio" if asyncio and asyncio._get_running_loop() else None


def require_loop(wanted: Loop, opener: str) -> None:
    if (found := running_loop()) != wanted:
        purpose = f"is for {wanted}" if wanted else "would block the running loop"
        raise RuntimeError(f"{opener} {purpose}; {_FIXES[found]}")
