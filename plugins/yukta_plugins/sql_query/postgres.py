"""Running a statement on PostgreSQL.

This uses psycopg's libpq layer, because its cursors either load a whole result, or else stream
only a statement that is known to give rows.
"""

import contextlib
import math
import re
import selectors
import time
from collections.abc import Callable, Iterator

import psycopg
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from yukta.plugin import Json
from yukta_plugins.outbound.libraries import distrust_loggers, unlogged
from yukta_plugins.sql_query import postgres_values as values
from yukta_plugins.sql_query.call import Call, DatabaseFailed, Halted, Rows, StatementRefused

_LOOK_SECONDS = 0.02  # between two looks at whether the call has been halted
_TIDY_SECONDS, _CANCEL_AGAIN_SECONDS, _CONNECT_SECONDS = 2, 0.25, 10
_COPYING = (ExecStatus.COPY_IN, ExecStatus.COPY_OUT, ExecStatus.COPY_BOTH)
# Rollback, resources, operator, system, and a lock or an object that is in use.
_PASSING_STATES = ("40", "53", "57", "58", "55P03", "55006")
# For a failed login libpq gives no SQLSTATE, only words.
_LASTING_REFUSAL = re.compile(
    r"authentication (failed|method)|no password supplied|does not exist|pg_hba\.conf"
    r"|permission denied|not permitted|certificate|does not support SSL|invalid (\w+ )?value"
    r"|unrecognized|bad value"
)

Check = Callable[[], None]

distrust_loggers("psycopg")  # it names the user and the database


class _Unsure(StatementRefused):
    """The server cannot tell the type of the parameter at `place`."""

    place: int


def _within(seconds: float) -> Check:
    deadline = time.monotonic() + seconds

    def check() -> None:
        if time.monotonic() > deadline:
            raise Halted

    return check


class PostgresConnection:
    def __init__(self, options: dict[str, str], seconds: float) -> None:
        self._passwords = [options[name] for name in options if "password" in name]
        self._name = f"{options['host']}:{options['port']}"
        usual = {
            "connect_timeout": str(math.ceil(min(seconds, _CONNECT_SECONDS))),
            "application_name": "yukta",
        }
        try:
            conninfo = psycopg.conninfo.make_conninfo("", **usual | options, client_encoding="UTF8")
            with unlogged():
                self._connection = psycopg.connect(conninfo, autocommit=True)
        except (psycopg.Error, UnicodeError) as error:
            is_lasting = isinstance(error, UnicodeError) or _LASTING_REFUSAL.search(str(error))
            kind = StatementRefused if is_lasting else ConnectionError
            text = " ".join(self._scrubbed(str(error)).removeprefix("connection failed:").split())
            raise kind(f"cannot connect to {self._name}: {text}") from None
        self._libpq = self._connection.pgconn
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._libpq.socket, selectors.EVENT_READ)
        self._has_begun = self._was_cancelled = False

    def ready_for(self, call: Call) -> bool:
        try:
            self._begin(call, _within(_TIDY_SECONDS))
        except Exception:  # such as after a restart of the server
            return False
        return True

    def _begin(self, call: Call, check: Check) -> None:
        # The server's own timeout ends the statement even if this process dies.
        timeout = f"SET statement_timeout = {math.ceil(call.seconds * 1000)}"
        begin = "BEGIN;" if call.statement.is_on_data else ""
        self._command(f"{begin} {values.SESSION}; {timeout}", check)
        self._has_begun = True

    def execute(self, call: Call) -> Json:
        began, types = time.monotonic(), [values.type_of(value) for value in call.values]
        try:
            return self._execute(call, types)
        except psycopg.OperationalError as error:
            raise self._lost(str(error)) from None
        except DatabaseFailed:
            if time.monotonic() - began >= call.seconds:
                raise call.timed_out() from None
            raise
        finally:
            self._has_begun = False
            self._end_statement()

    def _execute(self, call: Call, types: list[int]) -> Json:
        while True:
            if not self._has_begun:
                self._begin(call, call.check)
            try:
                payload = self._run(call, types)
                break
            except _Unsure as unsure:  # as in `? IS NULL` or `concat(?)`; nothing has run yet
                if types[unsure.place : unsure.place + 1] != [values.UNTYPED]:
                    raise StatementRefused(str(unsure)) from None
                types[unsure.place], self._has_begun = values.TEXT, False
                self._command("ROLLBACK", call.check)
        if call.statement.is_on_data:
            call.check()
            # A halt does not cut it off at once, because its outcome is worth knowing.
            patience = time.monotonic() + _TIDY_SECONDS
            self._command("COMMIT", lambda: call.check() if time.monotonic() > patience else None)
        return payload

    def _run(self, call: Call, types: list[int]) -> Json:
        statement, sql = call.statement, call.statement.text.encode()
        # The server stops a query at the limit. A change runs to its end, and so is read to it.
        if call.truncates and statement.is_on_data and not statement.changes_rows:
            sql = b"SELECT * FROM (%b) AS result LIMIT %d" % (sql, call.max_rows + 1)
        bound = list(map(values.dumped, call.values, self._wanted_types(sql, types, call)))
        self._libpq.send_query_params(sql, bound, types)
        self._libpq.set_single_row_mode()
        rows, updated = None, 0
        for result in self._results(call.check):
            if result.status == ExecStatus.COMMAND_OK:
                updated = result.command_tuples or 0
                continue
            if rows is None:
                columns = range(result.nfields)
                rows = Rows(call, [(result.fname(at) or b"").decode() for at in columns])
                readers = values.readers_of([result.ftype(at) for at in columns])
            if result.ntuples:
                cells = [result.get_value(0, at) for at in columns]
                if rows.admit(sum(map(len, filter(None, cells)))):
                    pairs = zip(readers, cells, strict=True)
                    rows.add(None if cell is None else read(cell) for read, cell in pairs)
        return {"updated": updated} if rows is None else rows.payload()

    def _wanted_types(self, sql: bytes, types: list[int], call: Call) -> list[int]:
        """Only the statement can tell an array from JSON, and base64 from text."""
        if not any(isinstance(value, list | str) for value in call.values):
            return types
        self._libpq.send_prepare(b"", sql, types)
        list(self._results(call.check))
        self._libpq.send_describe_prepared(b"")
        [description] = self._results(call.check)
        return [description.param_type(at) for at in range(len(types))]

    def _command(self, sql: str, check: Check) -> None:
        self._libpq.send_query(sql.encode())
        list(self._results(check))

    def _results(self, check: Check) -> Iterator[PGresult]:
        """Of what has been sent. The server's error is raised once all of them are read."""
        libpq, failure = self._libpq, None
        try:
            while libpq.flush():
                self._wait(check, selectors.EVENT_READ | selectors.EVENT_WRITE)
            while True:
                while libpq.is_busy():
                    self._wait(check, selectors.EVENT_READ)
                if (result := libpq.get_result()) is None:
                    break
                if result.status in _COPYING:
                    raise StatementRefused("COPY from STDIN or to STDOUT is not possible here")
                if result.status == ExecStatus.FATAL_ERROR:
                    failure = failure or self._failure(result)
                else:
                    yield result
        except psycopg.OperationalError:
            if failure is None:  # otherwise the server has said why it hung up
                raise
        if failure is not None:
            raise failure

    def _wait(self, check: Check, events: int) -> None:
        check()
        self._selector.modify(self._libpq.socket, events)
        if self._selector.select(_LOOK_SECONDS):
            self._libpq.consume_input()

    def _end_statement(self) -> None:
        """Closing would not do: a busy server does not look whether its client is still there."""
        deadline = time.monotonic() + _TIDY_SECONDS
        # A request that overtakes its statement is ignored, so it is sent again.
        while self._libpq.transaction_status == TransactionStatus.ACTIVE:
            self._was_cancelled = True
            try:
                if (left := deadline - time.monotonic()) <= 0:
                    return
                self._connection.cancel_safe(timeout=left)
                for _ in self._results(_within(_CANCEL_AGAIN_SECONDS)):
                    pass
            except Halted:
                continue
            except Exception:
                return

    def reset(self) -> bool:
        with contextlib.suppress(Exception):
            if not self._was_cancelled:  # the request could still arrive, and hit another
                check = _within(_TIDY_SECONDS)
                if self._libpq.transaction_status != TransactionStatus.IDLE:
                    self._command("ROLLBACK", check)
                self._command("DISCARD ALL", check)
                return True
        return False

    def interrupt(self) -> None:
        """Nothing to do: every wait looks at the call."""

    def close(self) -> None:
        self._selector.close()
        self._connection.close()

    def _failure(self, result: PGresult) -> Exception:
        def field(name: DiagnosticField) -> str:
            return (result.error_field(name) or b"").decode(errors="replace")

        # Without the detail, which quotes whole rows.
        state, said = field(DiagnosticField.SQLSTATE), field(DiagnosticField.MESSAGE_PRIMARY)
        if not state or state.startswith("57P") or (state.startswith("08") and state != "08P01"):
            return self._lost(said or result.get_error_message())
        text = f"{self._scrubbed(said)} (SQLSTATE {state})"
        if state == "42P18" and (marker := re.search(r"\$(\d+)", said)):
            unsure = _Unsure(text)
            unsure.place = int(marker[1]) - 1
            return unsure
        return (DatabaseFailed if state.startswith(_PASSING_STATES) else StatementRefused)(text)

    def _lost(self, why: str) -> ConnectionError:
        first_line = why.strip().partition("\n")[0]
        return ConnectionError(f"lost the connection to {self._name}: {self._scrubbed(first_line)}")

    def _scrubbed(self, text: str) -> str:
        for password in filter(None, self._passwords):
            text = text.replace(password, "***")
        return text
