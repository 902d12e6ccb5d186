"""Settings: dotted keys, read into the attrs classes that the engine and its plugins declare."""

import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, TypeVar

import attrs
from attrs.validators import ge, gt, optional

from yukta.errors import Invalid, Problem
from yukta.records import fields_by_key, nearest, read_record

Group = TypeVar("Group")


def setting(key: str, doc: str) -> dict[str, str]:
    """The `metadata` of a settings field. A key that ends in `.*` collects a dict."""
    return {"key": key, "doc": doc}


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
            "yukta.execution.max-concurrent-per-workflow", "The same, for each workflow"
        ),
    )
    max_per_session: int = attrs.field(
        default=0,
        validator=ge(0),
        metadata=setting(
            "yukta.execution.max-concurrent-per-session", "The same, for each session"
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
            "The same, for each workflow. 0 is no limit",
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


@attrs.frozen
class Settings:
    """Raw settings. They are checked when an engine opens, once its plugins are known."""

    values: Mapping[str, Any] = attrs.field(factory=dict, repr=False)
    environment: Mapping[str, str] = attrs.field(factory=dict, repr=False, kw_only=True)
    file_values: Mapping[str, str] = attrs.field(factory=dict, repr=False, kw_only=True)

    @classmethod
    def load(
        cls, arguments: Sequence[str] = (), config: str | os.PathLike[str] | None = None
    ) -> "Settings":
        """Read `--key=value` or `-Dkey=value` *arguments*, then the environment, then a file."""
        values = {}
        for argument in arguments:
            if not (match := re.fullmatch(r"(?:--|-D)([^=]+\.[^=]+)=(.*)", argument, re.DOTALL)):
                name = argument.partition("=")[0]
                raise Invalid(f"unexpected argument {name!r}; a setting looks like --a.b=value")
            values[match[1]] = match[2]
        file_values = _read_properties(Path(config)) if config is not None else {}
        return cls(values, environment=dict(os.environ), file_values=file_values)

    def read(self, groups: Iterable[type], *, strict: bool = True) -> "SettingGroups":
        """Raises `Invalid` for bad values and, if *strict*, for `yukta.*` keys nobody owns."""
        given = {**self.file_values, **self.values}
        problems: list[Problem] = []
        read: dict[type, Any] = {}
        known: list[str] = []
        for group in groups:
            keys = list(fields_by_key(group))
            known += keys
            data = {key: value for key in keys if (value := self._find(key, given)) is not None}
            try:
                read[group] = read_record(group, data, split_lists=True)
            except Invalid as error:
                problems += error.problems
        families = tuple(key[:-1] for key in known if key.endswith(".*"))
        for key in given:
            if key.startswith("yukta.") and key not in known and not key.startswith(families):
                problem = Problem(f"unknown setting{nearest(key, known)}", key)
                if strict:
                    problems.append(problem)
                else:
                    logging.getLogger("yukta").warning("%s", problem)
        if problems:
            raise Invalid(problems)
        return SettingGroups(read)

    def _find(self, key: str, given: Mapping[str, Any]) -> Any:
        if key.endswith(".*"):
            return {name: str(given[name]) for name in given if name.startswith(key[:-1])}
        variable = re.sub(r"[.-]", "_", key).upper()
        value = self.values.get(key, self.environment.get(variable, self.file_values.get(key)))
        return os.fspath(value) if isinstance(value, os.PathLike) else value


@attrs.frozen
class SettingGroups:
    """Checked settings: one instance of each declared class."""

    _groups: Mapping[type, Any] = attrs.field(repr=False)

    def of(self, group: type[Group]) -> Group:
        instance: Group = self._groups[group]
        return instance


def _read_properties(path: Path) -> dict[str, str]:
    import javaproperties

    try:
        return javaproperties.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise Invalid(f"cannot read the settings file {path}: {error}") from None
