"""The durable store, on SQLAlchemy Core."""

from pathlib import Path

import attrs

from yukta.journal import Store
from yukta.plugin import SettingGroups, hookimpl, setting


@attrs.frozen(kw_only=True)
class SqlSettings:
    fsync: bool = attrs.field(
        default=True,
        metadata=setting(
            "yukta.execution-log.fsync",
            "Force each commit to disk. Without it a power cut (not a crash) can lose a few",
        ),
    )


@hookimpl
def yukta_settings() -> type:
    return SqlSettings


@hookimpl(trylast=True)
def yukta_store(location: str, settings: SettingGroups) -> Store | None:
    path = location.removeprefix("sqlite:///")
    if not path or "://" in path:
        return None
    # SQLAlchemy takes longer to import than all of Yukta, so only its users pay for it.
    from yukta_plugins.sql_store.sqlite_file import SqliteFile
    from yukta_plugins.sql_store.store import SqlStore

    return SqlStore(SqliteFile(Path(path).expanduser().resolve(), settings.of(SqlSettings).fsync))
