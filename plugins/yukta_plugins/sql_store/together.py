"""Small calls that come at the same time, made as one: a trip to a thread costs more than each."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

import trio

from yukta import Unavailable
from yukta_plugins.sql_store.database import Row

Answer = TypeVar("Answer")


class _Round(Generic[Answer]):
    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.outcome: Sequence[Answer] | Unavailable = Unavailable("the call was interrupted")
        self.over = trio.Event()


class Together(Generic[Answer]):
    """*call* gives an answer for each row. Rows that come while it works make up its next turn."""

    def __init__(self, call: Callable[[list[Row]], Awaitable[Sequence[Answer]]]) -> None:
        self._call, self._turn = call, trio.Lock()
        self._next: _Round[Answer] | None = None

    async def ask(self, row: Row) -> Answer:
        """It cannot be cancelled, or a lock might be written after its asker has given it up."""
        round = self._next = self._next or _Round()
        place = len(round.rows)
        round.rows.append(row)
        with trio.CancelScope(shield=True):
            await (round.over.wait() if place else self._perform(round))
        if isinstance(round.outcome, Unavailable):
            raise Unavailable(str(round.outcome), round.outcome.reason)
        return round.outcome[place]

    async def _perform(self, round: _Round[Answer]) -> None:
        try:
            async with self._turn:
                self._next = None
                round.outcome = await self._call(round.rows)
        except Unavailable as error:
            round.outcome = error
        finally:
            round.over.set()
