"""A schema on a PostgreSQL server as a store's database.

Commits share an advisory lock, which migrations, pruning and changes to the roll take alone.
"""

import contextlib
import secrets
import zlib
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import psycopg
import sqlalchemy as sa
import trio

from yukta import Invalid, Unavailable
from yukta.journal import Deposed
from yukta_plugins.sql_store.database import APPLICATION_ID, Busy, Row, Step, needs_upgrade, upgrade
from yukta_plugins.sql_store.postgres_pipeline import NOW, STATEMENTS, Pipeline
from yukta_plugins.sql_store.postgres_url import read_url
from yukta_plugins.sql_store.schema import VERSION_TABLE, metadata

# Without these, a server that vanishes in silence is noticed after a quarter of an hour.
_PATIENCE = {
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "15000",
}
# Divides by zero, and so ends the transaction, unless the row is as this engine left it.
_FENCE = (
    "WITH mine AS (UPDATE engines SET commits = commits + 1 WHERE id = %s AND commits = %s"
    " RETURNING 1) SELECT 1 / count(*) FROM mine"
)
_OWN_FAULTS = ("password authentication", "no password", "does not exist", "permission denied")


class PostgresServer:
    errors: tuple[type[Exception], ...] = (psycopg.Error, sa.exc.DBAPIError)
    now, statements = NOW, STATEMENTS

    def __init__(self, url: str, migrating: dict[str, str], fsync: bool, lease: float) -> None:
        """*migrating* has the `url`, `user` and `password` for migrations, where those differ."""
        self._options, self._schema = read_url(url)
        own = read_url(migrating["url"])[0] if "url" in migrating else {}
        self._migrating = self._options | own | {k: v for k, v in migrating.items() if k != "url"}
        self._session = (
            f'SET search_path = "{self._schema}";'
            " SET default_transaction_isolation = 'read committed';"
            f" SET idle_in_transaction_session_timeout = {int(lease * 2000)};"
            + ("" if fsync else " SET synchronous_commit = off;")
        )
        self._lock_key = f"{APPLICATION_ID}, {zlib.crc32(self._schema.encode()) >> 1}"
        self._channel = f"yukta_{zlib.crc32(self._schema.encode()):x}"
        self._engine_id, self._commits = secrets.token_hex(8), 0
        self._writer: Pipeline | None = None
        self._listener: psycopg.Connection[Any] | None = None

    def __str__(self) -> str:
        host, port, name = (self._options.get(key, "") for key in ("host", "port", "dbname"))
        return f"postgresql://{host}{':' * bool(port)}{port}/{name}"

    def _connect(self, options: dict[str, str] | None = None) -> psycopg.Connection[Any]:
        own = {"application_name": f"yukta {self._engine_id}", "client_encoding": "UTF8"}
        chosen: dict[str, Any] = _PATIENCE | (options or self._options) | own
        connection = psycopg.connect(autocommit=True, **chosen)
        try:
            connection.execute(self._session)
        except BaseException:
            connection.close()
            raise
        return connection

    def _pool(self, options: dict[str, str]) -> sa.Engine:
        return sa.create_engine(
            "postgresql+psycopg://",
            creator=lambda: self._connect(options),
            isolation_level="AUTOCOMMIT",
            max_overflow=-1,
            use_native_hstore=False,
        )

    @contextlib.contextmanager
    def opened(self) -> Iterator[sa.Engine]:
        self._engine = self._pool(self._options)
        try:
            try:
                with self._engine.connect() as connection:
                    is_behind = self._is_behind(connection)
                if is_behind:
                    self._migrate()
            except self.errors as error:
                reason = str(getattr(error, "orig", error)).partition("\n")[0]
                kind = Invalid if any(words in reason for words in _OWN_FAULTS) else Unavailable
                raise kind(f"cannot open the store {self}: {reason}") from None
            yield self._engine
        finally:
            self._hang_up()

    def _hang_up(self) -> None:
        self._engine.dispose()
        for connection in (self._writer.connection if self._writer else None, self._listener):
            if connection is not None:
                connection.close()

    def _is_behind(self, connection: sa.Connection) -> bool:
        found = "SELECT tablename FROM pg_tables WHERE schemaname = %s"
        tables = set(connection.exec_driver_sql(found, (self._schema,)).scalars())
        if VERSION_TABLE in tables:
            revision = connection.exec_driver_sql(f"SELECT * FROM {VERSION_TABLE}").scalar()
            return needs_upgrade(revision, self)
        if taken := tables & metadata.tables.keys():
            raise Invalid(f"{self} has a table {self._schema}.{min(taken)} that is not Yukta's")
        return True

    def _migrate(self) -> None:
        engine, schema = self._pool(self._migrating), f'"{self._schema}"'
        try:
            with self._engine.connect() as connection:
                [(user,)] = connection.exec_driver_sql("SELECT quote_ident(current_user)")
            with self._alone(engine, lock_seconds=0) as connection:
                run = connection.exec_driver_sql
                # Not IF NOT EXISTS, which needs the right to create one even if it exists.
                if not run("SELECT 1 FROM pg_namespace WHERE nspname = %s", (self._schema,)).all():
                    run(f"CREATE SCHEMA {schema}")
                if self._is_behind(connection):
                    upgrade(connection)
                    if self._migrating.get("user") != self._options.get("user"):
                        tables = ", ".join([*metadata.tables, VERSION_TABLE])
                        run(f"GRANT USAGE ON SCHEMA {schema} TO {user}")
                        run(f"GRANT SELECT, INSERT, UPDATE, DELETE ON {tables} TO {user}")
                        run(f"GRANT USAGE ON SEQUENCE audit_number_seq TO {user}")
        finally:
            engine.dispose()

    @contextlib.contextmanager
    def _alone(self, engine: sa.Engine, lock_seconds: int) -> Iterator[sa.Connection]:
        with engine.connect() as connection:
            connection.execution_options(isolation_level="READ COMMITTED")
            with connection.begin():
                # All commits queue behind this lock, so it must not wait long for a frozen engine.
                connection.exec_driver_sql(
                    f"SET LOCAL lock_timeout = {lock_seconds * 1000};"
                    f" SET LOCAL application_name = 'yukta {self._engine_id}';"
                    f" SELECT pg_advisory_xact_lock({self._lock_key}); NOTIFY {self._channel}"
                )
                yield connection

    @contextlib.contextmanager
    def exclusively(self) -> Iterator[sa.Connection]:
        try:
            with self._alone(self._engine, lock_seconds=1) as connection:
                yield connection
        except sa.exc.OperationalError as error:
            if isinstance(error.orig, psycopg.errors.LockNotAvailable):
                raise Busy from None
            raise

    def _open_pipeline(self) -> Pipeline:
        more = {
            "share": f"SELECT pg_advisory_xact_lock_shared({self._lock_key})",
            "fence": _FENCE,
            "notify": f"SELECT pg_notify('{self._channel}', %s)",
        }
        return Pipeline(self._connect(), more)

    async def write(self, steps: Sequence[Step], engine_id: str) -> None:
        if self._writer is None or self._writer.connection.closed:
            self._writer = await trio.to_thread.run_sync(self._open_pipeline)
        recipients = {(rows[0][2],) for name, rows in steps if name == "post"}
        first: list[Step] = [("share", [()]), ("fence", [(engine_id, self._commits)])]
        try:
            await self._writer.commit([*first, *steps, ("notify", list(recipients))])
        except psycopg.errors.DivisionByZero:
            raise Deposed(f"another engine has taken this one's place in {self}") from None
        self._commits += 1

    def last_write_arrived(self, engine_id: str) -> bool:
        with self._engine.connect() as connection:
            # The row's lock waits for that write, if the server is still at it.
            locking = self.statements["enrolled"] + " FOR UPDATE"
            found = connection.exec_driver_sql(locking, (engine_id,)).scalar()
        self._commits += (arrived := found == self._commits + 1)
        return arrived

    def write_alone(self, name: str, rows: Sequence[Row]) -> list[int]:
        with self._engine.connect() as connection:
            sql = self.statements[name]
            if len(rows) > 1:
                return _write_together(connection, sql, rows)
            changed = connection.exec_driver_sql(sql, rows[0]).rowcount
            if name == "renew" and rows[0][0] < 0:
                connection.exec_driver_sql(f"NOTIFY {self._channel}")
            return [changed]

    def show_life(self, engine_id: str) -> None:
        self._engine_id, self._commits = engine_id, 0
        if self._writer is not None:  # a connection's name says whose it is
            self._writer.connection.close()

    def is_dead(self, engine_id: str) -> bool:
        return False

    def cut_off(self, engine_ids: Collection[str]) -> None:
        """One that froze in the middle of a transaction would keep its locks."""
        with self._engine.connect() as connection:
            connection.exec_driver_sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
                " WHERE xact_start IS NOT NULL AND usename = current_user"
                " AND application_name = ANY(%s)",
                ([f"yukta {id}" for id in engine_ids],),
            )

    def _listen(self) -> None:
        self._listener = self._connect()
        self._listener.execute(f"LISTEN {self._channel}")

    async def wait(self, at_most: float, engine_id: str, *, alone: bool, expectant: bool) -> None:
        with trio.move_on_after(at_most):
            try:
                if self._listener is None or self._listener.closed:
                    return await trio.to_thread.run_sync(self._listen)
                wire = self._listener.pgconn
                while True:
                    await trio.lowlevel.wait_readable(wire.socket)
                    wire.consume_input()
                    if {b"", engine_id.encode()} & {n.extra for n in iter(wire.notifies, None)}:
                        return None
            except psycopg.Error:  # the committer reports an outage
                if self._listener is not None:
                    self._listener.close()
                await trio.sleep_forever()
        return None


def _write_together(connection: sa.Connection, sql: str, rows: Sequence[Row]) -> list[int]:
    """One round trip and one transaction. In order, or two engines could wait for each other."""
    driver: Any = connection.connection.driver_connection
    with driver.cursor() as cursor:
        cursor.executemany(sql, ordered := sorted(rows), returning=True)
        changed = {}
        for row in ordered:
            changed[row] = cursor.rowcount
            cursor.nextset()
    return [changed[row] for row in rows]
