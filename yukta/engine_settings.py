"""The engine's own settings."""

from datetime import timedelta
from typing import Literal

import attrs
from attrs.validators import ge, gt, optional

from yukta.settings import setting


@attrs.frozen(kw_only=True)
class EngineSettings:
    execution_timeout: float = attrs.field(
        default=3600,
        validator=ge(0),
        metadata=setting(
            "yukta.session.execution-timeout-seconds",
            "Working time after which a run ends `TIMED_OUT`, unless its workflow sets its own."
            " 0 is no limit",
        ),
    )
    drain_timeout: timedelta = attrs.field(
        default=timedelta(seconds=30),
        metadata=setting("yukta.stop.drain-timeout", "How long a `DRAIN` stop lets work finish"),
    )
    shutdown_timeout: timedelta = attrs.field(
        default=timedelta(seconds=30),
        metadata=setting(
            "yukta.execution.shutdown-timeout", "How long a closing engine lets work finish"
        ),
    )
    max_concurrent: int = attrs.field(
        default=0,
        validator=ge(0),
        metadata=setting("yukta.execution.max-concurrent", "Runs at once. 0 is no limit"),
    )
    max_per_workflow: int = attrs.field(
        default=0,
        validator=ge(0),
        metadata=setting(
            "yukta.execution.max-concurrent-per-workflow", "Runs of one workflow at once"
        ),
    )
    max_per_session: int = attrs.field(
        default=0,
        validator=ge(0),
        metadata=setting(
            "yukta.execution.max-concurrent-per-session", "Runs of one session at once"
        ),
    )
    on_limit: Literal["QUEUE", "REJECT"] = attrs.field(
        default="QUEUE",
        metadata=setting(
            "yukta.execution.on-limit", "`QUEUE` or `REJECT` a start that does not fit"
        ),
    )
    queue_capacity: int = attrs.field(
        default=100,
        validator=ge(0),
        metadata=setting("yukta.execution.queue-capacity", "Starts that may wait for a slot"),
    )
    queue_capacity_per_workflow: int = attrs.field(
        default=0,
        validator=ge(0),
        metadata=setting(
            "yukta.execution.queue-capacity-per-workflow",
            "Starts of one workflow that may wait. 0 is no limit",
        ),
    )
    queue_timeout: timedelta = attrs.field(
        default=timedelta(),
        metadata=setting(
            "yukta.execution.queue-timeout",
            "A start that waits longer ends `TIMED_OUT`. 0 is never",
        ),
    )
    supervisor_rate: int = attrs.field(
        default=20,
        validator=gt(0),
        metadata=setting(
            "yukta.supervisor.max-commands-per-second", "For each supervisor. The rest are dropped"
        ),
    )
    supervisor_dry_run: bool = attrs.field(
        default=False,
        metadata=setting(
            "yukta.supervisor.dry-run", "Only record the commands and vetoes of supervisors"
        ),
    )
    max_threads: int = attrs.field(
        default=1000,
        validator=gt(0),
        metadata=setting("yukta.execution.max-threads", "Plain `def` calls at once, over all runs"),
    )
    retained_runs: int | None = attrs.field(
        default=None,
        validator=optional(ge(0)),
        metadata=setting(
            "yukta.execution-log.retained-runs",
            "Newest finished runs kept. Unset: 10,000 in memory, and no limit on disk",
        ),
    )
    retention: timedelta = attrs.field(
        default=timedelta(days=30),
        metadata=setting(
            "yukta.execution-log.retention",
            "How long a durable store keeps a finished run. 0 is for ever",
        ),
    )
    auto_resume: bool = attrs.field(
        default=True,
        metadata=setting(
            "yukta.restart.auto-resume",
            "Whether unfinished runs go on at the next open. If not, they end `ABORTED`",
        ),
    )
    recorded_bytes: int | None = attrs.field(
        default=None,
        validator=optional(ge(0)),
        metadata=setting(
            "yukta.restart.bytes-per-node",
            "Output of one node in one run that is kept for restarts from a later node."
            " Unset: 256 MiB on disk, 4 MiB in memory",
        ),
    )
    recorded_messages: int | None = attrs.field(
        default=None,
        validator=optional(ge(0)),
        metadata=setting(
            "yukta.restart.messages-per-node", "Messages of one node kept for restarts, in memory"
        ),
    )
    restartable_runs: int | None = attrs.field(
        default=None,
        validator=optional(ge(0)),
        metadata=setting(
            "yukta.restart.retained-executions",
            "Newest finished runs that keep output for restarts. Unset: all",
        ),
    )
    compact_after: int | None = attrs.field(
        default=None,
        validator=optional(gt(0)),
        metadata=setting(
            "yukta.execution-log.compact-after",
            "Entries after which a run's journal is compacted. Unset: by their size alone",
        ),
    )
    key_ttl: timedelta = attrs.field(
        default=timedelta(minutes=10),
        metadata=setting(
            "yukta.start.idempotency-ttl", "How long an `Idempotency-Key` holds after its run ends"
        ),
    )
    status_history: int = attrs.field(
        default=200,
        validator=gt(0),
        metadata=setting(
            "yukta.streaming.status-history-max-per-run",
            "Newest snapshots with which a new status stream begins",
        ),
    )
    status_history_runs: int | None = attrs.field(
        default=None,
        validator=optional(ge(0)),
        metadata=setting(
            "yukta.streaming.status-history-max-executions",
            "Newest runs whose stream begins with earlier snapshots. Unset: all",
        ),
    )
    status_history_minutes: float | None = attrs.field(
        default=None,
        validator=optional(ge(0)),
        metadata=setting(
            "yukta.streaming.status-history-ttl-minutes",
            "How long after a run's end its stream begins with earlier snapshots. Unset: always",
        ),
    )
    result_retention: timedelta = attrs.field(
        default=timedelta(),
        metadata=setting(
            "yukta.results.retention", "How long results outlast their run's end. 0: as the run"
        ),
    )
    runs_with_results: int | None = attrs.field(
        default=None,
        validator=optional(ge(0)),
        metadata=setting(
            "yukta.results.max-executions", "Newest finished runs that keep results. Unset: all"
        ),
    )
    log_minutes: float | None = attrs.field(
        default=None,
        metadata=setting(
            "yukta.logs.store.retention.default-period-minutes",
            "How long a log outlasts its run's end, from 1 to 1440. Unset: as long as the run",
        ),
    )
    retained_results: int | None = attrs.field(
        default=None,
        validator=optional(gt(0)),
        metadata=setting(
            "yukta.results.retained-events",
            "Newest results kept for each run. Unset: all. `results()` raises once some are cut",
        ),
    )
    retained_log_lines: int = attrs.field(
        default=100_000,
        validator=gt(0),
        metadata=setting("yukta.logs.max-lines", "Newest log lines kept for each run"),
    )
    enabled_plugins: tuple[str, ...] = attrs.field(
        default=(),
        metadata=setting("yukta.plugins.enabled", "Node types to turn on that are off by default"),
    )
    allowed_variables: tuple[str, ...] = attrs.field(
        default=(),
        metadata=setting(
            "yukta.variables.allowed", "More names that `${env.X}` and `${sys.x}` may read"
        ),
    )
    variables: dict[str, str] = attrs.field(
        factory=dict,
        metadata=setting("yukta.var.*", "Values that workflows read as `${sys.yukta.var.name}`"),
    )
