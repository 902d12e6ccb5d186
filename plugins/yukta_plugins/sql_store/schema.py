"""The tables as of the newest migration."""

import enum

import sqlalchemy as sa

REVISION = "1"


class State(enum.IntEnum):
    OPEN = 0
    OVER = 1
    PRUNED = 2  # hidden, while its chunks are removed step by step


metadata = sa.MetaData()

documents = sa.Table(
    "documents",
    metadata,
    sa.Column("session_id", sa.Text, primary_key=True),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Index("documents_by_kind", "kind"),
)

outlines = sa.Table(
    "outlines",
    metadata,
    sa.Column("session_id", sa.Text, primary_key=True),
    sa.Column("workflow_id", sa.Text, primary_key=True),
    sa.Column("hash", sa.Text, primary_key=True),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("session_id", sa.Text, nullable=False),
    sa.Column("workflow_id", sa.Text, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Column("key", sa.Text),
    sa.Column("parent_id", sa.Text),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("state", sa.SmallInteger, nullable=False),
    sa.Column("started", sa.Double, nullable=False),
    sa.Column("ended", sa.Double),
    sa.Column("owner", sa.Text),
    sa.Column("lease_until", sa.Double),  # null while a file lock proves that the owner lives
    sa.Column("fence", sa.BigInteger, nullable=False),  # rises with each new owner
    sa.Column("facts", sa.LargeBinary, nullable=False),
    sa.Index("runs_by_session", "session_id", "id"),
    sa.Index("runs_by_workflow", "session_id", "workflow_id", "id"),
    sa.Index("runs_by_state", "state", "ended"),
    sa.Index(
        "runs_by_key",
        "session_id",
        "workflow_id",
        "key",
        unique=True,
        sqlite_where=sa.text('"key" IS NOT NULL'),
    ),
)

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
    sa.Index("audit_by_run", "run_id", "number"),
)

# All feeds share one table, so that a step's commit touches a single page.
chunks = sa.Table(
    "chunks",
    metadata,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("feed", sa.SmallInteger, primary_key=True),
    sa.Column("end", sa.BigInteger, primary_key=True),
    sa.Column("count", sa.Integer, nullable=False),
    sa.Column("node", sa.Integer, nullable=False),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)
