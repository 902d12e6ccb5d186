"""Commits in libpq's pipeline mode, waited for on the loop.

In a thread, psycopg's work for each statement and its waits for the GIL took half of all time.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import psycopg
import sqlalchemy as sa
import trio
from psycopg.pq import ExecStatus
from sqlalchemy.dialects import postgresql

from yukta_plugins.sql_store.database import Row, Step
from yukta_plugins.sql_store.schema import chunks, runs
from yukta_plugins.sql_store.statements import Statements, compile_for

_DIALECT = sa.make_url("postgresql+psycopg://").get_dialect()(paramstyle="format")  # type: ignore[call-arg]
NOW: sa.ColumnElement[float] = sa.literal_column("date_part('epoch', clock_timestamp())", sa.Double)
STATEMENTS = compile_for(_DIALECT, postgresql.insert, NOW)

_BULK_ROWS, _BULK_BYTES = 4, 4 << 20


def _from_json(name: str, table: sa.Table) -> str:
    """The same insert, for all rows of a JSON array. The server plans and runs it only once."""
    kinds = (column.type.compile(_DIALECT).partition(" COLLATE")[0] for column in table.c)
    fields = ", ".join(
        f"decode(r->>{n}, 'base64')" if kind == "BYTEA" else f"(r->>{n})::{kind}"
        for n, kind in enumerate(kinds)
    )
    rows = f"SELECT {fields} FROM jsonb_array_elements(%s) r"
    return re.sub(r"VALUES \(.*?\)", rows, STATEMENTS[name])


_IN_BULK = {"put chunk": _from_json("put chunk", chunks), "put run": _from_json("put run", runs)}


def _calls(steps: Sequence[Step]) -> Iterator[tuple[str, Row]]:
    for name, rows in steps:
        is_many = len(rows) >= _BULK_ROWS and name in _IN_BULK
        if is_many and sum(len(row[-1]) for row in rows) <= _BULK_BYTES:
            yield f"{name}s", (msgspec.json.encode(rows).decode(),)
        else:
            yield from zip(itertools.repeat(name), rows)


class Pipeline:
    def __init__(self, connection: psycopg.Connection[Any], more: Statements) -> None:
        self.connection, self._wire = connection, connection.pgconn
        self._unprepared = STATEMENTS | more | {f"{name}s": sql for name, sql in _IN_BULK.items()}
        self._wire.enter_pipeline_mode()

    def _queue(self, name: str, row: Row) -> None:
        if (sql := self._unprepared.pop(name, None)) is not None:
            places = itertools.count(1)
            numbered = re.sub("%s", lambda _: f"${next(places)}", sql)
            self._wire.send_prepare(name.encode(), numbered.encode())
        binary = [type(value) is bytes for value in row]
        values = [v if v is None or type(v) is bytes else str(v).encode() for v in row]
        self._wire.send_query_prepared(name.encode(), values, param_formats=binary)

    async def commit(self, steps: Sequence[Step]) -> None:
        """One round trip, and one transaction. After an error the connection is closed."""
        try:
            for name, row in _calls(steps):
                self._queue(name, row)
            self._wire.pipeline_sync()
            while self._wire.flush():
                await self._wait_to_send()
            await self._read_results()
        except BaseException:
            self.connection.close()
            raise

    async def _wait_to_send(self) -> None:
        # The server stops reading while its answers are not read.
        with trio.move_on_after(0.005):
            await trio.lowlevel.wait_writable(self._wire.socket)
        self._wire.consume_input()

    async def _read_results(self) -> None:
        wire = self._wire
        while True:
            while wire.is_busy():
                await trio.lowlevel.wait_readable(wire.socket)
                wire.consume_input()
            if (result := wire.get_result()) is None:  # between two statements
                if wire.status != psycopg.pq.ConnStatus.OK:
                    raise psycopg.OperationalError("the connection is lost")
            elif result.status == ExecStatus.PIPELINE_SYNC:
                return
            elif result.status == ExecStatus.FATAL_ERROR:
                raise psycopg.errors.error_from_result(result)
