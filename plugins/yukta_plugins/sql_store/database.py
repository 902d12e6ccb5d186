"""What differs between the kinds of database."""

import threading
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Protocol

import sqlalchemy as sa

from yukta import Invalid
from yukta_plugins.sql_store.schema import REVISION
from yukta_plugins.sql_store.statements import Statements

Row = tuple[Any, ...]
Step = tuple[str, Sequence[Row]]  # the name of a statement, and the rows to run it with

APPLICATION_ID = int.from_bytes(b"Yukt")
SILENCE_SECONDS = 30  # after which a server counts as down
_MIGRATIONS = Path(__file__).with_name("migrations")
_alembic_lock = threading.Lock()  # alembic keeps its context in module globals


class Busy(Exception):
    """Another process is writing, and the caller did not want to wait."""


class Database(Protocol):
    """Its plain methods block, and raise its `errors`. `str()` names it, without a secret."""

    errors: tuple[type[Exception], ...]
    statements: Statements
    now: sa.ColumnElement[float]
    """Seconds on the one clock that all engines go by."""

    def opened(self) -> AbstractContextManager[sa.Engine]:
        """Raises `Invalid`, with nothing changed, if it cannot be our database."""

    def exclusively(self) -> AbstractContextManager[sa.Connection]:
        """A transaction beside which no engine commits. May raise `Busy`."""

    def show_life(self, engine_id: str) -> None:
        """Called before this engine is enrolled under the id."""

    def is_dead(self, engine_id: str) -> bool:
        """True only if that is certain."""

    def cut_off(self, engine_ids: Collection[str]) -> None:
        """Clear away what these engines, which are gone, may still hold."""

    async def wait(self, at_most: float, engine_id: str, *, alone: bool, expectant: bool) -> None:
        """See `Sharing.wait`."""


class File(Database, Protocol):
    """A small read or write may be quicker than waking a thread. One process writes at a time."""

    def look_up(self, sql: str, key: Row) -> Sequence[Row]:
        """Only from the loop."""

    def write(self, steps: Sequence[Step], engine_id: str, *, wait: bool) -> float:
        """One transaction. Returns the time that the disk took. Raises `Deposed` or `Busy`."""

    def write_alone(self, name: str, rows: Sequence[Row], *, wait: bool) -> list[int]:
        """What need not outlast all engines. Returns, for each of *rows*, how many it changed."""


class Server(Database, Protocol):
    async def write(self, steps: Sequence[Step], engine_id: str) -> None:
        """One transaction. Raises `Deposed`."""

    def last_write_arrived(self, engine_id: str) -> bool:
        """Whether the write that reported a failure took effect after all."""

    def write_alone(self, name: str, rows: Sequence[Row]) -> list[int]: ...


def needs_upgrade(revision: object, database: object) -> bool:
    if not (str(revision).isdigit() and int(str(revision)) <= int(REVISION)):
        raise Invalid(
            f"the store {database} has format {revision}, from a newer Yukta; this one reads"
            f" up to format {REVISION}"
        )
    return str(revision) != REVISION


def upgrade(connection: sa.Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    with _alembic_lock:
        command.upgrade(settings, "head")
