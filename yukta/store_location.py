"""Which store the settings ask for. The commands use this; `open_engine` is told its store."""

from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

import attrs

from yukta.errors import Invalid
from yukta.settings import setting

_HOME_FOLDER, _FILE_NAME = "~/.yukta", "yukta.db"
_Kind = Literal["memory", "file", "postgres"]


def _unset(key: str, doc: str) -> Any:
    return attrs.field(default=None, repr=False, metadata=setting(key, doc))


def _first_set(*paths: str | None) -> str:
    """A properties file keeps the spaces at the end of a line, which nobody means."""
    return next((path.strip() for path in paths if path and path.strip()), "")


@attrs.frozen(kw_only=True)
class StoreSettings:
    store: str | None = _unset(
        "yukta.store", "The store of a command: a file, a PostgreSQL URL or `:memory:`. It wins"
    )
    session_kind: Literal["in-memory", "file", "postgres"] | None = _unset(
        "yukta.session.store-type", "`in-memory` makes a server use memory, unless a `dir` is set"
    )
    restart_kind: _Kind | None = _unset("yukta.restart.store-type", "`postgres` chooses PostgreSQL")
    kv_kind: _Kind | None = _unset("yukta.kv.store-type", "`postgres` chooses PostgreSQL")
    memory_kind: _Kind | None = _unset(
        "yukta.session-memory.store-type", "`postgres` chooses PostgreSQL"
    )
    database_url: str | None = _unset("spring.r2dbc.url", "Makes this database the store")
    user: str | None = _unset("spring.r2dbc.username", "The user of a PostgreSQL store")
    password: str | None = _unset("spring.r2dbc.password", "The password for a PostgreSQL store")
    log_folder: str | None = _unset(
        "yukta.execution-log.dir", "The folder of a server's `yukta.db`"
    )
    restart_folder: str | None = _unset(
        "yukta.restart.dir", "The folder of `yukta.db`, unless `yukta.execution-log.dir` is set"
    )
    memory_folder: str | None = _unset(
        "yukta.session-memory.dir", "The folder of `yukta.db`, if no other `dir` is set"
    )
    base_folder: str = attrs.field(
        default=_HOME_FOLDER,
        metadata=setting("yukta.session.base-dir", "The folder of `yukta.db`, if no `dir` is set"),
    )

    def location(self) -> str:
        if store := _first_set(self.store):
            return store
        kinds = self.session_kind, self.restart_kind, self.kv_kind, self.memory_kind
        if self.database_url or "postgres" in kinds:
            return self._postgres_url()
        folder = _first_set(self.log_folder, self.restart_folder, self.memory_folder)
        if not folder and self.session_kind == "in-memory":
            return ":memory:"
        return str(Path(_first_set(folder, self.base_folder, _HOME_FOLDER)) / _FILE_NAME)

    def _postgres_url(self) -> str:
        if not self.database_url:
            raise Invalid("a store-type of postgres needs spring.r2dbc.url")
        login = quote(self.user or "", safe="")
        login += f":{quote(self.password, safe='')}" if self.password else ""
        return f"postgresql://{login}{'@' * bool(login)}{self.database_url.partition('://')[2]}"
