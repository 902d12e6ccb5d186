"""One attempt on a worker, as its carrier sees it."""

from collections import deque
from collections.abc import Callable

import trio


class Job:
    """*changed* is called when there is a new reply, a wait for room, or the end.

    A reply of more than *max_bytes* fails the attempt, with *limit* as the name of the cause.
    """

    def __init__(
        self,
        call: bytes,
        changed: Callable[[], object],
        max_bytes: float = float("inf"),
        limit: str = "",
    ) -> None:
        self.call, self.max_bytes, self.limit = call, max_bytes, limit
        self.replies: deque[bytes] = deque()  # JSON; the carrier takes them from the left
        self.made = 0
        self.awaited = 0  # if a generator is held back: the replies that must first be read
        self.over = self.cancelled = False
        self.scope = trio.CancelScope()
        self._changed, self._read, self._made_at_last_pause = changed, 0, 0
        self._room: trio.Event | None = None

    def put(self, reply: bytes) -> None:
        if not self.over:
            self.replies.append(reply)
            self.made += 1
            self._changed()

    def note_read(self, count: int) -> None:
        """The engine has dealt with the first *count* replies."""
        self._read = count
        if self._room is not None and count >= self.awaited:
            self._room.set()

    async def wait_for_room(self) -> None:
        """Until all that was made before the previous call has been read."""
        due, self._made_at_last_pause = self._made_at_last_pause, self.made
        if self._read >= due or self.cancelled:
            return await trio.lowlevel.checkpoint()
        self.awaited, self._room = due, trio.Event()
        self._changed()
        await self._room.wait()
        self.awaited, self._room = 0, None
        return None

    def cancel(self) -> None:
        self.cancelled = True
        self.scope.cancel()
        if self._room is not None:
            self._room.set()

    def end(self) -> None:
        self.over = True
        self._changed()
