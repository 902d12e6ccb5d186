"""A SQLite file as a store's database: checking it, creating it, and being its only engine."""

import contextlib
import fcntl
import os
import sqlite3
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import sqlalchemy as sa

from yukta import Invalid, Unavailable
from yukta_plugins.sql_store.schema import REVISION

APPLICATION_ID = int.from_bytes(b"Yukt")
_MAGIC, _ID_BYTES = b"SQLite format 3\0", slice(68, 72)
_CHECKED_WHOLE_BYTES = 64 << 20  # a larger file would take too long to open
_MIGRATIONS = Path(__file__).with_name("migrations")
_NOT_THE_FILES_FAULT = ("SQLITE_BUSY", "SQLITE_CANTOPEN", "SQLITE_FULL", "SQLITE_IOERR")
_alembic_lock = threading.Lock()  # alembic keeps its context in module globals

# A forked child would otherwise keep the lock after this process has died.
_locks: "weakref.WeakSet[IO[bytes]]" = weakref.WeakSet()
os.register_at_fork(after_in_child=lambda: [lock.close() for lock in list(_locks)])


class SqliteFile:
    errors = (sqlite3.Error, sa.exc.DBAPIError)

    def __init__(self, path: Path, fsync: bool) -> None:
        self.path, self._fsync = path, fsync

    def __str__(self) -> str:
        return str(self.path)

    @contextlib.contextmanager
    def opened(self) -> Iterator[sa.Engine]:
        """Blocks. Raises `Invalid`, with the file untouched, if it cannot be our database."""
        with contextlib.ExitStack() as stack:
            try:
                self._is_new()  # before a lock file is left beside someone else's
                stack.enter_context(self._locked())
                if self._is_new():
                    self._create()
                elif self._checked_revision() != REVISION:
                    self._upgrade(self.path)
                engine = sa.create_engine(
                    "sqlite://", creator=self._connect, poolclass=sa.QueuePool, max_overflow=-1
                )
                stack.callback(engine.dispose)
                engine.connect().close()
            except OSError as error:
                raise Invalid(f"cannot use {self.path} as a store: {error.strerror}") from None
            except self.errors as error:
                reason = getattr(error, "orig", error)
                raise Unavailable(f"cannot open the store {self.path}: {reason}") from None
            yield engine

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=30, check_same_thread=False)
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute(f"PRAGMA synchronous={'FULL' if self._fsync else 'NORMAL'}")
        return connection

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

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        Path(f"{self.path}.lock").touch(mode=0o600)
        with Path(f"{self.path}.lock").open("ab") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Unavailable(f"another engine has the store {self.path} open") from None
            _locks.add(lock)
            yield

    def _checked_revision(self) -> str:
        uri = f"{self.path.as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as reader:
            try:
                if self.path.stat().st_size <= _CHECKED_WHOLE_BYTES:
                    [(verdict,)] = reader.execute("PRAGMA quick_check(1)")
                    if verdict != "ok":
                        raise sqlite3.DatabaseError(" ".join(verdict.split()))
                [(revision,)] = reader.execute("SELECT version_num FROM alembic_version")
            except (sqlite3.DatabaseError, ValueError) as error:
                if getattr(error, "sqlite_errorname", "").startswith(_NOT_THE_FILES_FAULT):
                    raise
                raise Invalid(f"the store {self.path} is damaged ({error}); use a backup") from None
        if not (str(revision).isdigit() and int(revision) <= int(REVISION)):
            raise Invalid(
                f"the store {self.path} has format {revision}, from a newer Yukta; this one reads"
                f" up to format {REVISION}"
            )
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
        from alembic import command, config

        engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)), poolclass=sa.NullPool
        )
        with engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")  # the driver begins none for DDL
            connection.exec_driver_sql(f"PRAGMA application_id={APPLICATION_ID}")
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
            with _alembic_lock:
                command.upgrade(settings, "head")
