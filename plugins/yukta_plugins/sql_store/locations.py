"""The SQL store's settings, and the store that a location asks for."""

import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import attrs

from yukta import Invalid
from yukta.journal import SharingSettings, Store
from yukta.plugin import SettingGroups, setting

_POSTGRES = re.compile(r"\s*(jdbc:|r2dbc:)?postgres(ql)?(\+\w+)?://", re.IGNORECASE)
_MEANT_AS_POSTGRES = re.compile(
    r"^\W*(jdbc:|r2dbc:)?postgres(ql)?(\+\w+)?(:|//)|(^|\s)(host|dbname|password)=", re.IGNORECASE
)


def _hidden(key: str, doc: str) -> Any:
    return attrs.field(default=None, repr=False, metadata=setting(key, doc))


@attrs.frozen(kw_only=True)
class SqlSettings:
    fsync: bool = attrs.field(
        default=True,
        metadata=setting(
            "yukta.execution-log.fsync",
            "Force each commit to disk. Without it a power cut (not a crash) can lose a few",
        ),
    )
    migration_url: str | None = _hidden("spring.flyway.url", "The PostgreSQL URL for migrations")
    migrator: str | None = _hidden(
        "spring.flyway.user", "The user who migrates, and owns the tables"
    )
    migrator_password: str | None = _hidden("spring.flyway.password", "The password for migrations")


def store_at(location: str, settings: SettingGroups) -> Store | None:
    own, sharing = settings.of(SqlSettings), settings.of(SharingSettings)
    path = location.removeprefix("sqlite:///")
    is_postgres = _POSTGRES.match(location)
    if not is_postgres and _MEANT_AS_POSTGRES.search(location):
        raise Invalid("a PostgreSQL store is given as postgresql://user:password@host/database")
    if not is_postgres and (not path or "://" in path):
        return None
    # SQLAlchemy takes longer to import than all of Yukta, so only its users pay for it.
    from yukta_plugins.sql_store.link import FileLink, ServerLink
    from yukta_plugins.sql_store.store import SqlStore

    if not is_postgres:
        from yukta_plugins.sql_store.sqlite_file import SqliteFile

        file = SqliteFile(Path(path).expanduser().resolve(), own.fsync)
        return SqlStore(FileLink(file), sharing)
    if find_spec("psycopg") is None:
        raise Invalid("a PostgreSQL store needs psycopg: pip install 'yukta[postgres]'")
    from yukta_plugins.sql_store.postgres_server import PostgresServer

    given = {"url": own.migration_url, "user": own.migrator, "password": own.migrator_password}
    migrating = {key: value for key, value in given.items() if value}
    lease = sharing.lease.total_seconds()
    return SqlStore(ServerLink(PostgresServer(location, migrating, own.fsync, lease)), sharing)
