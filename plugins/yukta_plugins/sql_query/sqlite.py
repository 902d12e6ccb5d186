"""Running a statement on SQLite."""

import base64
import sqlite3
import stat
import time
from contextlib import closing
from pathlib import Path

import msgspec

from yukta.plugin import BadInput, Json
from yukta_plugins.sql_query.call import Call, DatabaseFailed, Rows, StatementRefused, finite
from yukta_plugins.sql_query.sqlite_url import SqliteFile

_LOCK_WAIT = 0.05  # short, because nothing interrupts SQLite's own wait
_LONGEST_VALUE = 64 << 20
# These reach other files, or the whole process and so the engine's own store.
_BARRED_PRAGMAS = {
    "temp_store_directory",
    "data_store_directory",
    "hard_heap_limit",
    "soft_heap_limit",
}
_BARRED_FUNCTIONS = {"load_extension", "fts3_tokenizer"}
_RECALLING_FUNCTIONS = ("last_insert_rowid", "changes")
_PASSING = {
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_PROTOCOL,
}


def _authorize(action: int, first: str | None, second: str | None, *_: object) -> int:
    is_barred = (
        # VACUUM attaches the nameless temporary database, and VACUUM INTO a file.
        (action == sqlite3.SQLITE_ATTACH and first != "")
        or (action == sqlite3.SQLITE_PRAGMA and str(first).lower() in _BARRED_PRAGMAS)
        or (action == sqlite3.SQLITE_FUNCTION and str(second).lower() in _BARRED_FUNCTIONS)
    )
    return sqlite3.SQLITE_DENY if is_barred else sqlite3.SQLITE_OK


class SqliteConnection:
    def __init__(self, file: SqliteFile) -> None:
        self._file, path = file, file.locate()
        self._is_reusable = path is not None
        is_missing = _identity(path) is None  # it also refuses a pipe, where opening would block
        if path and is_missing and file.needs_data and file.mode != "rwc":
            raise StatementRefused(f"there is no SQLite file {file.path!r}")
        try:
            self._connection = sqlite3.connect(
                f"{path.as_uri()}?mode={file.mode or 'rwc'}" if path else ":memory:",
                uri=True,
                timeout=_LOCK_WAIT,
                isolation_level=None,
                check_same_thread=False,
            )
        except sqlite3.Error as error:
            raise _failure(error) from None
        self._connection.set_authorizer(_authorize)
        self._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
        self._identity = _identity(path)

    def ready_for(self, call: Call) -> bool:
        """Not if the file has been replaced, or the statement could see what was done before."""
        if any(name in call.statement.text.lower() for name in _RECALLING_FUNCTIONS):
            return False
        try:
            return _identity(self._file.locate()) == self._identity
        except BadInput:
            return False

    def execute(self, call: Call) -> Json:
        # Any other kind may leave something behind: a PRAGMA, say, or a temporary table.
        self._is_reusable &= call.statement.is_on_data
        values = [_bound(value) for value in call.values]
        while True:
            try:
                return self._try(call, values)
            except sqlite3.Error as error:
                call.check()
                if _code(error) != sqlite3.SQLITE_BUSY:
                    raise _failure(error) from None
                self._connection.rollback()
            time.sleep(_LOCK_WAIT / 10)

    def _try(self, call: Call, values: list[Json]) -> Json:
        statement = call.statement
        with closing(self._connection.cursor()) as cursor:
            if statement.changes_rows:
                cursor.execute("BEGIN IMMEDIATE")
            cursor.execute(statement.text, values)
            if cursor.description is not None:
                rows = Rows(call, [column[0] for column in cursor.description])
                for row in cursor:
                    if not rows.admit(sum(len(v) if type(v) in (str, bytes) else 8 for v in row)):
                        break
                    rows.add(map(_loaded, row))
                payload = rows.payload()
            elif statement.changes_rows:  # `rowcount` does not know a change that begins `WITH`
                payload = {"updated": cursor.execute("SELECT changes()").fetchone()[0]}
            else:
                payload = {"updated": 0}
        if statement.changes_rows:
            call.check()
            self._connection.commit()
        return payload

    def reset(self) -> bool:
        return self._is_reusable and not self._connection.in_transaction

    def interrupt(self) -> None:
        self._connection.interrupt()

    def close(self) -> None:
        self._connection.close()


def _identity(path: Path | None) -> tuple[int, int] | None:
    if path is None:
        return None
    try:
        status = path.stat()
    except OSError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise BadInput("the SQLite URL names something other than a regular file")
    return status.st_dev, status.st_ino


def _bound(value: Json) -> Json:
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise BadInput("a parameter is beyond SQLite's 64-bit integers; send it as text")
    return msgspec.json.encode(value).decode() if isinstance(value, dict | list) else value


def _loaded(value: object) -> Json:
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return finite(value) if isinstance(value, float) else value


def _code(error: sqlite3.Error) -> int:
    """The primary result code. Errors of Python's own module have none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _failure(error: sqlite3.Error) -> Exception:
    if _code(error) == sqlite3.SQLITE_AUTH:
        return StatementRefused("the statement would reach beyond its own SQLite database")
    return (DatabaseFailed if _code(error) in _PASSING else StatementRefused)(str(error))
