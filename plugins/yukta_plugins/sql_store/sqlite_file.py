"""A SQLite file as a store's database: checking it, creating it, and writing in turns."""

import contextlib
import os
import sqlite3
import threading
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from time import perf_counter

import sqlalchemy as sa
import trio
from sqlalchemy.dialects import sqlite

from yukta import Invalid, Unavailable
from yukta.journal import Deposed
from yukta_plugins.sql_store import file_locks
from yukta_plugins.sql_store.database import (
    APPLICATION_ID,
    Busy,
    Row,
    Step,
    needs_upgrade,
    upgrade,
)
from yukta_plugins.sql_store.schema import VERSION_TABLE
from yukta_plugins.sql_store.statements import compile_for

_MAGIC, _ID_BYTES = b"SQLite format 3\0", slice(68, 72)
_CHECKED_WHOLE_BYTES = 64 << 20  # a larger file would take too long to open
_NOT_THE_FILES_FAULT = ("SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_FULL", "SQLITE_IOERR")
_BUSY_SECONDS = 30
_LOOK_ALONE, _LOOK_IDLE, _LOOK_EXPECTANT = 0.25, 0.05, 0.005  # SQLite tells nobody of a change

# Closing any descriptor of a file drops all of this process's locks on it, SQLite's too. So
# nothing else opens a file that an engine here is using.
_in_use, _opening = Counter[Path](), threading.Lock()


class SqliteFile:
    errors: tuple[type[Exception], ...] = (sqlite3.Error, sa.exc.DBAPIError)
    now: sa.ColumnElement[float] = sa.literal_column(
        "((julianday('now') - 2440587.5) * 86400)", sa.Double
    )
    statements = compile_for(sqlite.dialect(), sqlite.insert, now)

    def __init__(self, path: Path, fsync: bool) -> None:
        self.path, self._synchronous = path, f"PRAGMA synchronous={'FULL' if fsync else 'NORMAL'}"
        self._life = contextlib.ExitStack()

    def __str__(self) -> str:
        return str(self.path)

    @contextlib.contextmanager
    def opened(self) -> Iterator[sa.Engine]:
        with contextlib.ExitStack() as stack:
            try:
                with _opening:
                    if not _in_use[self.path]:
                        self._make_ready()
                    _in_use[self.path] += 1
                stack.callback(_in_use.subtract, [self.path])
                stack.enter_context(self._life)
                self._engine = sa.create_engine(
                    "sqlite://", creator=self._connect, poolclass=sa.QueuePool, max_overflow=-1
                )
                stack.callback(self._engine.dispose)
                self._reader = stack.enter_context(contextlib.closing(self._connect()))
                self._writer = stack.enter_context(contextlib.closing(self._connect()))
                self._writer.execute("PRAGMA busy_timeout=0")
                self._writer.isolation_level = None  # it begins its own transactions
            except OSError as error:
                raise Invalid(f"cannot use {self.path} as a store: {error.strerror}") from None
            except self.errors as error:
                reason = getattr(error, "orig", error)
                raise Unavailable(f"cannot open the store {self.path}: {reason}") from None
            yield self._engine

    def _make_ready(self) -> None:
        self._is_new()  # before a lock file is left beside someone else's
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with file_locks.held(Path(f"{self.path}.lock")):
            if self._is_new():
                self._create()
            elif needs_upgrade(self._checked_revision(), self):
                self._upgrade(self.path)
            self._connect().close()  # two processes must not both be changing to WAL

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, check_same_thread=False)
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute(self._synchronous)
        connection.execute("PRAGMA secure_delete=FAST")  # some builds write zeros over freed pages
        return connection

    def look_up(self, sql: str, key: Row) -> Sequence[Row]:
        return self._reader.execute(sql, key).fetchall()

    def _execute_or_yield(self, sql: str, row: Row = ()) -> sqlite3.Cursor:
        try:
            return self._writer.execute(sql, row)
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname.startswith("SQLITE_BUSY"):
                raise Busy from None
            raise

    def _begin(self, wait: bool) -> None:
        if not wait:
            self._execute_or_yield("BEGIN IMMEDIATE")
            return
        self._writer.execute(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")
        try:
            self._writer.execute("BEGIN IMMEDIATE")
        finally:
            self._writer.execute("PRAGMA busy_timeout=0")

    def write(self, steps: Sequence[Step], engine_id: str, *, wait: bool) -> float:
        if not wait and len(steps) == 1 and steps[0][0] == "put in spool":
            # The usual commit is a transaction by itself, and checks the roll as it goes.
            began = perf_counter()
            if self._execute_or_yield(self.statements["put in spool"], steps[0][1][0]).rowcount:
                return perf_counter() - began
        self._begin(wait)
        with self._writer as connection:
            if not connection.execute(self.statements["enrolled"], (engine_id,)).fetchall():
                raise Deposed(f"another engine has taken this one's place in {self}")
            for name, rows in steps:
                connection.executemany(self.statements[name], rows)
            began = perf_counter()
        return perf_counter() - began

    def write_alone(self, name: str, rows: Sequence[Row], *, wait: bool) -> list[int]:
        self._writer.execute("PRAGMA synchronous=NORMAL")
        try:
            self._begin(wait)
            with self._writer as connection:
                return [connection.execute(self.statements[name], row).rowcount for row in rows]
        finally:
            self._writer.execute(self._synchronous)

    @contextlib.contextmanager
    def exclusively(self) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def _sign_of_life(self, engine_id: str) -> Path:
        return Path(f"{self.path}.{engine_id}.lock")

    def show_life(self, engine_id: str) -> None:
        self._life.close()
        try:
            self._life.enter_context(file_locks.held(path := self._sign_of_life(engine_id)))
        except OSError as error:
            raise Unavailable(f"the store {self} failed: {error.strerror}") from None
        self._life.callback(path.unlink, missing_ok=True)

    def is_dead(self, engine_id: str) -> bool:
        return file_locks.is_free(self._sign_of_life(engine_id))

    def cut_off(self, engine_ids: Collection[str]) -> None:
        for id in filter(self.is_dead, engine_ids):
            self._sign_of_life(id).unlink(missing_ok=True)

    async def wait(self, at_most: float, engine_id: str, *, alone: bool, expectant: bool) -> None:
        pause = _LOOK_ALONE if alone else _LOOK_EXPECTANT if expectant else _LOOK_IDLE
        await trio.sleep(min(pause, at_most))

    def _is_new(self) -> bool:
        try:
            with self.path.open("rb") as file:
                header = file.read(100)
        except FileNotFoundError:
            return True
        ours = header.startswith(_MAGIC) and int.from_bytes(header[_ID_BYTES]) == APPLICATION_ID
        if header and not ours:
            raise Invalid(f"{self.path} is not a Yukta store, or its header is damaged")
        return not header

    def _checked_revision(self) -> str:
        uri = f"{self.path.as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as reader:
            try:
                if self.path.stat().st_size <= _CHECKED_WHOLE_BYTES:
                    [(verdict,)] = reader.execute("PRAGMA quick_check(1)")
                    if verdict != "ok":
                        raise sqlite3.DatabaseError(" ".join(verdict.split()))
                [(revision,)] = reader.execute(f"SELECT * FROM {VERSION_TABLE}")
            except (sqlite3.DatabaseError, ValueError) as error:
                if getattr(error, "sqlite_errorname", "").startswith(_NOT_THE_FILES_FAULT):
                    raise
                raise Invalid(f"the store {self.path} is damaged ({error}); use a backup") from None
        return str(revision)

    def _create(self) -> None:
        # Built aside, so that a crash leaves either no store or a whole one.
        draft = Path(f"{self.path}.new")
        for leftover in (draft, f"{draft}-journal", f"{self.path}-wal", f"{self.path}-shm"):
            Path(leftover).unlink(missing_ok=True)
        draft.touch(mode=0o600)
        self._upgrade(draft)
        draft.replace(self.path)
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def _upgrade(self, path: Path) -> None:
        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)), poolclass=sa.NullPool
        )
        with engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")  # the driver begins none for DDL
            connection.exec_driver_sql(f"PRAGMA application_id={APPLICATION_ID}")
            upgrade(connection)
