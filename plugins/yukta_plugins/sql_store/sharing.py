"""The `Sharing` protocol on a SQL database: the roll of engines, their locks and their letters."""

import hashlib
import secrets
from collections.abc import Sequence
from typing import TYPE_CHECKING

import sqlalchemy as sa
import trio

from yukta.journal import Letter, Member, SharingSettings
from yukta_plugins.sql_store.checksums import stamped, verified
from yukta_plugins.sql_store.link import Link, ServerLink
from yukta_plugins.sql_store.schema import State, engines, letters, locks, runs, spool
from yukta_plugins.sql_store.spool import Spool, entries_in
from yukta_plugins.sql_store.together import Together
from yukta_plugins.sql_store.writes import chunk_row

if TYPE_CHECKING:
    from yukta_plugins.sql_store.store import SqlStore


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()


class SqlSharing:
    def __init__(self, store: "SqlStore", link: Link, settings: SharingSettings) -> None:
        self._store, self._link, self._database = store, link, link.database
        self._lease, self._name = settings.lease.total_seconds(), settings.instance_id
        self._patience = 2 * self._lease  # after which a server ends a frozen engine's commit
        self.can_lead = isinstance(link, ServerLink)
        self._not_alone = trio.Event()
        self._locking = Together(lambda rows: link.write_alone("lock", *rows))
        self.start_anew()

    def start_anew(self) -> None:
        self.engine_id, self.is_enrolled = secrets.token_hex(8), False
        self.spool = Spool(self.engine_id)

    async def enrol(self, *, patient: bool = False) -> None:
        id, until = self.engine_id, self._database.now + self._lease
        row = {"name": self._name or id, "lease_until": until, "leads": False, "commits": 0}

        def insert(connection: sa.Connection) -> None:
            self._database.show_life(id)
            connection.execute(engines.delete().filter_by(id=id))  # a try whose answer was lost
            connection.execute(engines.insert().values(id=id, **row))

        await self._link.exclusively(insert, self._patience if patient else 0)
        self.is_enrolled = True

    async def leave(self) -> None:
        """It stays on the roll, so that whoever strikes it off takes its runs in the same step."""
        await self._link.write_alone("renew", (-1e9, self.engine_id))

    async def renew(self) -> None:
        if self._link.is_virtual:
            await self._not_alone.wait()
        await self._link.write_alone("renew", (self._lease, self.engine_id))

    def _member(self, id: str, name: str, leads: int, has_expired: int) -> Member:
        is_gone = id != self.engine_id and (has_expired or self._database.is_dead(id))
        return Member(id, name, bool(leads), bool(is_gone))

    async def roll(self) -> Sequence[Member]:
        members = [self._member(*row) for row in await self._link.look_up("roll")]
        if sum(not each.is_gone for each in members) > 1:
            self._not_alone.set()
        return members

    async def take_over(self, *, lead: bool) -> Sequence[str] | None:
        me = self.engine_id

        def strike_off(connection: sa.Connection) -> list[str] | None:
            rows = connection.exec_driver_sql(self._database.statements["roll"]).all()
            members = {row[0]: self._member(*row) for row in rows}
            staying = [id for id, each in members.items() if not each.is_gone]
            if me not in staying or any(lead and members[id].leads for id in {*staying} - {me}):
                return None
            for id in members.keys() - staying:
                self._file_spool(connection, id)
            orphans = runs.update().where(runs.c.state == State.OPEN, runs.c.owner.not_in(staying))
            connection.execute(orphans.values(owner=me, offered=True))
            for columns in ([engines.c.id], [locks.c.holder], letters.c["asker", "recipient"]):
                of_nobody = (column.not_in(staying) for column in columns)
                connection.execute(columns[0].table.delete().where(*of_nobody))
            connection.execute(engines.update().filter_by(id=me).values(leads=lead))
            return [each.name for each in members.values() if each.is_gone]

        if gone := [each.id for each in await self.roll() if each.is_gone]:
            await self._link.call(self._database.cut_off, gone)
        # After a delay, those that seem gone may only have been held up too.
        return await self._link.exclusively(strike_off, 0 if gone else self._patience)

    def _file_spool(self, connection: sa.Connection, engine_id: str) -> None:
        its_own = spool.c.engine_id == engine_id
        stored = connection.scalars(sa.select(spool.c.data).where(its_own).order_by(spool.c.number))
        waiting = entries_in(verified(data, self._database) for data in stored)
        if rows := [chunk_row(entry) for entries in waiting.values() for entry in entries]:
            connection.exec_driver_sql(self._database.statements["put chunk"], rows)
        connection.execute(spool.delete().where(its_own))

    def offer(self, execution_id: str, engine_id: str) -> None:
        self._store.queue.leaving_spool.add(execution_id)
        self._store.queue.last.append(("set owner", [(engine_id, True, execution_id)]))

    def accept(self, execution_ids: Sequence[str]) -> None:
        rows = [(self.engine_id, False, id) for id in execution_ids]
        self._store.queue.last.append(("set owner", rows))

    async def owner_of(self, execution_id: str) -> str | None:
        return next((id for (id,) in await self._link.look_up("owner", execution_id)), None)

    async def try_lock(self, name: str, token: str) -> bool:
        return await self._locking.ask((_digest(name), token, self.engine_id)) == 1

    def unlock(self, name: str, token: str) -> None:
        self._store.queue.last.append(("unlock", [(_digest(name), token)]))

    def post(self, letter: Letter) -> None:
        row = letter.id, letter.asker, letter.recipient, stamped(letter.data)
        self._store.queue.last.append(("post", [row]))
        self._store.queue.size += len(letter.data)

    def discard(self, letter_id: str) -> None:
        self._store.queue.last.append(("discard", [(letter_id,)]))

    async def withdraw(self, letter_id: str) -> bool:
        return await self._link.write_alone("discard", (letter_id,)) == [1]

    async def letters(self) -> Sequence[Letter]:
        return [Letter(*row) for row in await self._link.look_up("letters", self.engine_id)]

    async def wait(self, at_most: float, *, alone: bool, expectant: bool) -> None:
        if self._link.is_virtual and alone:  # skipping a month would take a million looks
            await self._not_alone.wait()
        await self._database.wait(at_most, self.engine_id, alone=alone, expectant=expectant)
