"""Ending a program together with everything that it started."""

import os
import signal
from contextlib import suppress
from pathlib import Path

import trio

_GRACE_SECONDS, _POLL_SECONDS = 2, 0.02


async def end_tree(process: trio.Process) -> None:
    """Terminate, and kill what is left after the grace. Cancellation does not interrupt it.

    *process* must lead a session of its own.
    """
    sessions = {process.pid}
    with trio.CancelScope(shield=True):
        for ending in (signal.SIGTERM, signal.SIGKILL):
            deadline, told = trio.current_time() + _GRACE_SECONDS, set[int]()
            while groups := await trio.to_thread.run_sync(_live_groups, sessions):
                for group in groups - told:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(group, ending)
                told |= groups
                if trio.current_time() >= deadline:
                    break
                await trio.sleep(_POLL_SECONDS)
                process.poll()
            else:
                break
        with trio.move_on_after(_GRACE_SECONDS):  # one that runs as another user outlives a kill
            await process.wait()


def _live_groups(sessions: set[int]) -> set[int]:
    """The process groups in *sessions*, which grows by the sessions that their members began.

    `timeout` and shells with job control move their children to other groups. Only Linux shows
    those; elsewhere this finds the program's own group.
    """
    if not Path("/proc/self/stat").exists():
        return set(filter(_group_exists, sessions))
    living: dict[int, tuple[int, int, int]] = {}
    for folder in Path("/proc").iterdir():
        if folder.name.isdigit():
            with suppress(OSError, ValueError):  # it ended meanwhile
                after_name = (folder / "stat").read_bytes().rpartition(b")")[2]
                state, parent, group, session = after_name.split()[:4]
                if state != b"Z":
                    living[int(folder.name)] = int(parent), int(group), int(session)
    while (
        begun := {
            session
            for parent, _, session in living.values()
            if parent in living and living[parent][2] in sessions
        }
        - sessions
    ):
        sessions |= begun
    return {group for _, group, session in living.values() if session in sessions}


def _group_exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True
