"""The node type `SQL_QUERY`."""

import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, Literal

import attrs
from attrs.validators import gt, le

from yukta.expressions import Interpolated, Piece
from yukta.plugin import (
    BadInput,
    Context,
    Json,
    Message,
    Node,
    Processor,
    Route,
    Site,
    Traits,
    doc,
    setting,
)
from yukta_plugins.files import FileSettings
from yukta_plugins.outbound import CALL_ERRORS, EgressSettings
from yukta_plugins.sql_query.call import Call
from yukta_plugins.sql_query.pool import open_pool
from yukta_plugins.sql_query.postgres_url import PostgresServer
from yukta_plugins.sql_query.sqlite_url import SqliteFile
from yukta_plugins.sql_query.statement import Dialect, Statement

_SCHEME = re.compile(r"\s*(?:jdbc:)?(?:(?P<sqlite>sqlite)|postgres(?:ql)?(?:\+\w+)?):", re.I)
_SCHEMES = "the URL must begin jdbc:postgresql:, postgresql:, jdbc:sqlite: or sqlite:"
_MESSAGE_PARTS = ("payload", "metadata", "message", "root")
_LONGEST_TIMEOUT = 2**31 // 1000  # of PostgreSQL's statement_timeout


@attrs.frozen(kw_only=True)
class SqlSettings:
    max_connections: int = attrs.field(
        default=10,
        validator=gt(0),
        metadata=setting(
            "yukta.sql.max-connections",
            "Statements of `SQL_QUERY` at once, for each database and user. Others wait their turn",
        ),
    )


@attrs.frozen(kw_only=True)
class SqlQuery(Processor):
    """Runs one statement on PostgreSQL or SQLite for each message, and commits it.

    Emits `{"rows": [{column: value}], "count"}` with the labels in lower case, or `{"updated"}`.
    A decimal is exact text, such as `"19.90"`; dates, times and intervals are ISO text; binary data
    is base64; JSON and arrays keep their shape; any other type is PostgreSQL's text for it. NaN, an
    infinite float and a repeated label are errors. If a query or a change of rows fails, it leaves
    no change. No setting, lock or temporary table outlasts its message.

    The [egress rules](calling-out.md#egress) apply to a server. A SQLite file must lie in
    `yukta.files.allowed-root` if that is set, and no message can choose it. Unless the URL says
    `?mode=rwc`, a query or a change of rows does not create it. The type is off until
    `yukta.plugins.enabled` names it.
    """

    type_name = "SQL_QUERY"
    opt_in = True

    url: Interpolated = attrs.field(
        converter=Interpolated,
        repr=False,
        metadata=doc(
            "`jdbc:postgresql://host:5432/shop`, `postgresql://user@host/shop`,"
            " `jdbc:sqlite:shop.db` or `sqlite:///shop.db`"
        ),
    )
    username: Interpolated | None = attrs.field(
        default=None,
        converter=attrs.converters.optional(Interpolated),
        metadata=doc("Wins over one in the URL"),
    )
    password: Interpolated | None = attrs.field(
        default=None,
        converter=attrs.converters.optional(Interpolated),
        repr=False,
        metadata=doc("Wins over one in the URL") | {"kind": "SECRET"},
    )
    sql: str = attrs.field(
        metadata=doc("One statement with `?` markers, taken literally. `??` is PostgreSQL's `?`")
    )
    params: list[str] = attrs.field(
        factory=list,
        metadata=doc(
            "Top-level keys of the payload, one for each marker; a path such as `order.id` is an"
            " error. An absent key binds NULL. An object binds JSON, and so does a list unless the"
            " statement wants an array, as in `= ANY(?)`. A `bytea` takes base64"
        ),
    )
    max_rows: int = attrs.field(
        default=1000, validator=gt(0), metadata=doc("More rows are an error")
    )
    truncate: bool = attrs.field(
        default=False,
        metadata=doc(
            "Emit the first `maxRows` rows instead, and say in `truncated` if any are cut"
        ),
    )
    timeout_seconds: float = attrs.field(
        default=30,
        validator=[gt(0), le(_LONGEST_TIMEOUT)],
        metadata=doc("For connecting and for the statement, which is then cancelled"),
    )
    failure_mode: Literal["ERROR", "CONTINUE"] = attrs.field(
        default="ERROR",
        metadata=doc("`CONTINUE` sends a message that fails to the port `error`, with the reason"),
    )

    def prepare(self, site: Site) -> Node:
        written = self.url.value if isinstance(self.url.value, str) else ""
        query = _Query(
            self,
            site.settings(EgressSettings),
            site.settings(FileSettings).allowed_root,
            site.settings(SqlSettings).max_connections,
        )
        dialect = _dialect_of(written)
        if dialect == "postgresql":
            site.require("psycopg", extra="postgres")
        if dialect == "sqlite" and self.url.uses_message:
            site.refuse("url", "message data may not choose a SQLite file")
        site.check("url", self.url, lambda _: query.check_url(written))
        if "${" in self.sql:
            site.warn("sql", "takes no placeholders; write ? and name the payload's key in params")
        for key in self.params:
            if "${" in key or "{{" in key:
                site.refuse("params", f"takes the payload's keys, not placeholders like {key!r}")
        problems = []
        # A URL that is a secret tells its kind only later.
        for each in (dialect,) if dialect else ("postgresql", "sqlite"):
            try:
                query.statements[each] = self.statement(each)
            except BadInput as error:
                problems.append(str(error))
        if not query.statements:
            site.refuse("sql", problems[0])
        return query

    def statement(self, dialect: Dialect) -> Statement:
        statement = Statement.read(self.sql, dialect)
        if statement.markers != len(self.params):
            raise BadInput(
                f"the statement has {statement.markers} markers (?), and params names"
                f" {len(self.params)} keys"
            )
        return statement


def _dialect_of(url: str) -> Dialect | None:
    if not (scheme := _SCHEME.match(url)):
        return None
    return "sqlite" if scheme["sqlite"] else "postgresql"


def _is_path(key: str, payload: dict[str, Json]) -> bool:
    """Whether an absent key points to data that is there, which NULL would then overwrite."""
    if not (first := re.search(r"[\w-]+", key)) or re.fullmatch(r"[\w -]+", key):
        return False
    if first[0] in _MESSAGE_PARTS or isinstance(payload.get(first[0]), dict | list):
        return True
    return first.start() > 0 and first[0] in payload  # as in `$.id` or `:id`


@attrs.frozen
class _Query(Processor):
    config: SqlQuery
    egress: EgressSettings
    allowed_root: str | None
    max_connections: int
    statements: dict[Dialect, Statement] = attrs.field(factory=dict)

    def traits(self) -> Traits:
        ports = ("default",) if self.config.failure_mode == "ERROR" else ("default", "error")
        return Traits(ports=ports, idle_timeout=None)  # the statement has its own clock

    def check_url(self, url: str) -> None:
        database = self._database([Piece("written", url, url)], {})
        if isinstance(database, SqliteFile):
            database.locate()

    def _database(self, url: Sequence[Piece], login: dict[str, str]) -> SqliteFile | PostgresServer:
        if any(piece.origin != "written" and not piece.text for piece in url):
            raise BadInput("a placeholder in the URL resolved to nothing")
        match _dialect_of("".join(piece.text for piece in url)):
            case "sqlite":
                return SqliteFile.at(url, self.allowed_root)
            case "postgresql":
                return PostgresServer.at(url, login, self.egress)
        raise BadInput(_SCHEMES)

    async def process(self, message: Message, ctx: Context) -> Any:
        try:
            return await self._attempt(message, ctx)
        except CALL_ERRORS as error:
            if self.config.failure_mode == "ERROR":
                raise
            detail = ctx.masked(f"{type(error).__name__}: {error}")
        ctx.log(f"A message failed and was sent to the error port: {detail}", "WARN")
        failed = message.replace(
            origDest=ctx.node_id, failureReason="PROCESSING_FAILED", exceptionDetail=detail
        )
        return Route("error", failed)

    async def _attempt(self, message: Message, ctx: Context) -> Json:
        config, values = self.config, self._values(message.payload, ctx)
        database = self._database(config.url.pieces(ctx), self._login(ctx))
        dialect: Dialect = "sqlite"
        if isinstance(database, PostgresServer):
            dialect = "postgresql"
            if find_spec("psycopg") is None:
                raise BadInput("a PostgreSQL URL needs psycopg: pip install 'yukta[postgres]'")
            if not database.is_trusted:
                has_our_password = database.has_password and not self._message_has_password
                database = await database.pinned(ctx.used_secret or has_our_password)
        statement = self.statements.get(dialect) or config.statement(dialect)
        statement.check_values(values)
        if isinstance(database, SqliteFile):
            database = attrs.evolve(database, needs_data=statement.is_on_data)
        call = Call(
            statement=statement,
            values=values,
            seconds=config.timeout_seconds,
            max_rows=config.max_rows,
            max_bytes=self.egress.max_reply,
            truncates=config.truncate,
        )
        pool = await ctx.resource(open_pool, lambda: open_pool(self.max_connections))
        return await pool.run(database, call)

    @property
    def _message_has_password(self) -> bool:
        source = self.config.password or self.config.url
        return source.is_lone and source.uses_message

    def _values(self, payload: Json, ctx: Context) -> list[Json]:
        if self.config.params and not isinstance(payload, dict):
            raise BadInput("params names keys of the payload, which is not an object")
        for key in self.config.params:
            if key not in payload and _is_path(key, payload):
                raise BadInput(
                    f"params takes top-level keys of the payload, and {key!r} is none; name the"
                    " key alone, or bring the value to the top with a MAPPER"
                )
        return [ctx.reveal(payload.get(key)) for key in self.config.params]

    def _login(self, ctx: Context) -> dict[str, str]:
        login = {}
        for name, value in (("user", self.config.username), ("password", self.config.password)):
            if value is not None:
                if (text := value.resolve_text(ctx)) is None:
                    raise BadInput(f"the {name}, {value.value}, resolved to nothing")
                login[name] = text
        return login
