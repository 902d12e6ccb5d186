"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

_NAME = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _required(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def upgrade() -> None:
    op.create_table(
        "documents",
        *(_required(name, _NAME) for name in ("session_id", "kind", "key")),
        sa.Column("whole_key", sa.LargeBinary),
        _required("data", sa.LargeBinary),
        sa.PrimaryKeyConstraint("session_id", "kind", "key"),
    )
    op.create_index("documents_by_kind", "documents", ["kind"])
    op.create_table(
        "outlines",
        *(_required(name, _NAME) for name in ("session_id", "workflow_id", "hash")),
        _required("data", sa.LargeBinary),
        sa.PrimaryKeyConstraint("session_id", "workflow_id", "hash"),
    )
    op.create_table(
        "runs",
        *(_required(name, _NAME) for name in ("id", "session_id", "workflow_id", "hash")),
        sa.Column("key", _NAME),
        sa.Column("parent_id", _NAME),
        _required("status", _NAME),
        _required("state", sa.SmallInteger),
        _required("started", sa.Double),
        sa.Column("ended", sa.Double),
        _required("owner", _NAME),
        _required("offered", sa.Boolean),
        _required("facts", sa.LargeBinary),
        sa.PrimaryKeyConstraint("id"),  # with a rowid, or a row over 1 KB would take a whole page
    )
    op.create_index("runs_by_session", "runs", ["session_id", "id"])
    op.create_index("runs_by_workflow", "runs", ["session_id", "workflow_id", "id"])
    op.create_index("runs_by_state", "runs", ["state", "ended"])
    gone_wrong = sa.text("status <> 'SUCCESS' AND ended IS NOT NULL")
    op.create_index(
        "runs_gone_wrong",
        "runs",
        ["status", "id"],
        sqlite_where=gone_wrong,
        postgresql_where=gone_wrong,
    )
    op.create_index(
        "runs_by_key",
        "runs",
        ["session_id", "workflow_id", "key"],
        unique=True,
        sqlite_where=sa.text('"key" IS NOT NULL'),
        postgresql_where=sa.text('"key" IS NOT NULL'),
    )
    op.create_table(
        "audit",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        _required("run_id", _NAME),
        _required("data", sa.LargeBinary),
    )
    op.create_index("audit_by_run", "audit", ["run_id", "number"])
    op.create_table(
        "chunks",
        _required("run_id", _NAME),
        _required("feed", sa.SmallInteger),
        _required("end", sa.BigInteger),
        _required("count", sa.Integer),
        _required("node", sa.Integer),
        _required("time", sa.Double),
        _required("data", sa.LargeBinary),
        # With a rowid, or SQLite would read all of a large row each time it compares its key.
        sa.PrimaryKeyConstraint("run_id", "feed", "end"),
    )
    op.create_table(
        "spool",
        _required("engine_id", _NAME),
        _required("number", sa.BigInteger),
        _required("data", sa.LargeBinary),
        sa.PrimaryKeyConstraint("engine_id", "number"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "engines",
        *(_required(name, _NAME) for name in ("id", "name")),
        _required("lease_until", sa.Double),
        _required("leads", sa.Boolean),
        _required("commits", sa.BigInteger),
        sa.PrimaryKeyConstraint("id"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "locks",
        *(_required(name, _NAME) for name in ("name", "token", "holder")),
        sa.PrimaryKeyConstraint("name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "letters",
        *(_required(name, _NAME) for name in ("id", "asker", "recipient")),
        _required("data", sa.LargeBinary),
        sa.PrimaryKeyConstraint("id"),
    )
