"""Telling a run and its sub-workflows from the other runs in a store."""

from collections.abc import Callable
from contextlib import suppress

import trio

from yukta.engine import Engine
from yukta.errors import NotFound
from yukta.execution import Execution
from yukta.session import Session


class Family:
    def __init__(
        self, engine: Engine, session: Session, root: str, on_child: Callable[[Execution], None]
    ) -> None:
        self._engine, self._session, self._on_child = engine, session, on_child
        self._belongs, self._newest = {root: True}, root
        self._looking = trio.Lock()

    def __contains__(self, execution_id: str) -> bool:
        return self._belongs.get(execution_id, False)

    async def look_for_children(self) -> None:
        async with self._looking:
            for id in await self._newer_ids():
                if id not in self._belongs:
                    with suppress(NotFound):  # it has aged out of the store since the listing
                        await self._meet(await self._engine.execution(id))

    async def _meet(self, run: Execution) -> None:
        parent = (await run.progress()).parent_execution_id
        self._belongs[run.id] = parent is not None and parent in self
        if run.id in self:
            self._newest = run.id
            self._on_child(run)

    async def _newer_ids(self) -> list[str]:
        """The oldest first, so that parents come before their children. Ids sort by age."""
        ids: list[str] = []
        while page := await self._session.history(before=ids[-1] if ids else None):
            ids += [run.execution_id for run in page if run.execution_id > self._newest]
            if page[-1].execution_id <= self._newest:
                break
        return ids[::-1]
