"""The tables as of the newest migration."""

import enum

import sqlalchemy as sa

REVISION, VERSION_TABLE = "1", "yukta_format"
# Ids sort by time only when they are compared byte by byte.
Name = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


class State(enum.IntEnum):
    OPEN = 0
    OVER = 1
    PRUNED = 2  # hidden, while its chunks are removed step by step


# Of an index that usual runs never enter. A query must say the same, with no parameter, to use it.
GONE_WRONG = sa.text("status <> 'SUCCESS' AND ended IS NOT NULL")

metadata = sa.MetaData()

documents = sa.Table(
    "documents",
    metadata,
    sa.Column("session_id", Name, primary_key=True),
    sa.Column("kind", Name, primary_key=True),
    sa.Column("key", Name, primary_key=True),
    sa.Column("whole_key", sa.LargeBinary),  # if `key` is only its digest
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Index("documents_by_kind", "kind"),
)

outlines = sa.Table(
    "outlines",
    metadata,
    sa.Column("session_id", Name, primary_key=True),
    sa.Column("workflow_id", Name, primary_key=True),
    sa.Column("hash", Name, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", Name, primary_key=True),
    sa.Column("session_id", Name, nullable=False),
    sa.Column("workflow_id", Name, nullable=False),
    sa.Column("hash", Name, nullable=False),
    sa.Column("key", Name),
    sa.Column("parent_id", Name),
    sa.Column("status", Name, nullable=False),
    sa.Column("state", sa.SmallInteger, nullable=False),
    sa.Column("started", sa.Double, nullable=False),
    sa.Column("ended", sa.Double),
    sa.Column("owner", Name, nullable=False),
    sa.Column("offered", sa.Boolean, nullable=False),  # until its new owner has taken it up
    sa.Column("facts", sa.LargeBinary, nullable=False),
    sa.Index("runs_by_session", "session_id", "id"),
    sa.Index("runs_by_workflow", "session_id", "workflow_id", "id"),
    sa.Index("runs_by_state", "state", "ended"),
    sa.Index(
        "runs_gone_wrong", "status", "id", sqlite_where=GONE_WRONG, postgresql_where=GONE_WRONG
    ),
    sa.Index(
        "runs_by_key",
        "session_id",
        "workflow_id",
        "key",
        unique=True,
        sqlite_where=sa.text('"key" IS NOT NULL'),
        postgresql_where=sa.text('"key" IS NOT NULL'),
    ),
)

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("run_id", Name, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Index("audit_by_run", "run_id", "number"),
)

chunks = sa.Table(
    "chunks",
    metadata,
    sa.Column("run_id", Name, primary_key=True),
    sa.Column("feed", sa.SmallInteger, primary_key=True),
    sa.Column("end", sa.BigInteger, primary_key=True),
    sa.Column("count", sa.Integer, nullable=False),
    sa.Column("node", sa.Integer, nullable=False),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

spool = sa.Table(
    "spool",
    metadata,
    sa.Column("engine_id", Name, primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

engines = sa.Table(
    "engines",
    metadata,
    sa.Column("id", Name, primary_key=True),
    sa.Column("name", Name, nullable=False),
    sa.Column("lease_until", sa.Double, nullable=False),
    sa.Column("leads", sa.Boolean, nullable=False),
    sa.Column("commits", sa.BigInteger, nullable=False),  # on a server, where an answer can be lost
)

locks = sa.Table(
    "locks",
    metadata,
    sa.Column("name", Name, primary_key=True),
    sa.Column("token", Name, nullable=False),
    sa.Column("holder", Name, nullable=False),
)

letters = sa.Table(
    "letters",
    metadata,
    sa.Column("id", Name, primary_key=True),
    sa.Column("asker", Name, nullable=False),
    sa.Column("recipient", Name, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)
