"""The config of `PROCESS_EXECUTOR`, and its checks."""

import math
import os
from collections.abc import Mapping, Sequence
from typing import Literal

import attrs
from attrs.converters import optional
from attrs.validators import ge, le, min_len

from yukta import Invalid
from yukta.expressions import Interpolated
from yukta.plugin import Json, Processor, Site, Traits, doc
from yukta_plugins.process.command import Command
from yukta_plugins.process.permissions import ProcessSettings
from yukta_plugins.process.reports import Report

DEFAULT_TIMEOUT = 300


def _value(value: object) -> Interpolated:
    return Interpolated(os.fspath(value) if isinstance(value, os.PathLike) else value)


def _elements(command: Sequence[object]) -> tuple[Interpolated, ...]:
    if isinstance(command, str):
        raise Invalid("command is a list: the program, then each of its arguments")
    return tuple(map(_value, command))


def _variables(env: Mapping[str, object]) -> dict[str, Interpolated]:
    return {name: _value(value) for name, value in env.items()}


def _reports(reports: Sequence[Report]) -> tuple[Report, ...]:
    return tuple(reports)


def seconds_in(value: Json) -> float | None:
    """*value* as a timeout, or None if it is not one."""
    try:
        seconds = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return seconds if 0 < seconds < math.inf and value is not True else None


@attrs.frozen(kw_only=True)
class ProcessConfig(Processor):
    command: tuple[Interpolated, ...] = attrs.field(
        converter=_elements,
        validator=min_len(1),
        metadata=doc("The program, then its arguments. One that resolves to nothing is an error"),
    )
    input_mode: Literal["NONE", "ENV", "STDIN"] = attrs.field(
        default="NONE",
        metadata=doc(
            "How the program gets the payload: a string as it is, and anything else as JSON."
            " `ENV` sets `YUKTA_PAYLOAD`, and `YUKTA_METADATA_<KEY>` for each metadata entry"
        ),
    )
    working_dir: Interpolated | None = attrs.field(
        default=None,
        converter=optional(_value),
        metadata=doc("Where it runs. Default: the engine's own directory"),
    )
    timeout: Interpolated | None = attrs.field(
        default=Interpolated(DEFAULT_TIMEOUT),
        converter=optional(_value),
        metadata=doc(
            "Seconds after which the program and all that it started are terminated, and 2 s later"
            " killed. Null is no limit"
        )
        | {"kind": "NUMBER"},
    )
    env: dict[str, Interpolated] = attrs.field(
        factory=dict,
        converter=_variables,
        metadata=doc(
            "Variables to set, over any others. Names that choose which code runs, such as `PATH`"
            " and `LD_*`, are refused"
        ),
    )
    use_shell: bool = attrs.field(
        default=False,
        metadata=doc(
            "Join the elements with spaces, and run that with `/bin/sh -c`. An element with a"
            " placeholder stays one word. It needs `yukta.process.allow-any`"
        ),
    )
    capture_stderr: bool = attrs.field(
        default=False, metadata=doc("Keep stderr apart. Otherwise it is part of `stdout`")
    )
    max_output_lines: int = attrs.field(
        default=10_000,
        validator=ge(0),
        metadata=doc("Lines kept and logged of each stream; 0 is no cap"),
    )
    max_output_bytes: int = attrs.field(
        default=10 * 2**20,
        validator=ge(0),
        metadata=doc("Bytes kept of each stream; 0 is no cap but the size of a payload"),
    )
    output_format: Literal["STRUCTURED", "RAW", "JSON", "PASSTHROUGH"] = attrs.field(
        default="STRUCTURED",
        metadata=doc(
            "`JSON` adds `output`, the parsed stdout, to the structured result. `RAW` emits only"
            " stdout, and `PASSTHROUGH` the input"
        ),
    )
    include_output: bool = attrs.field(
        default=True, metadata=doc("Add `stdout` and `stderr` to the result")
    )
    include_input: bool = attrs.field(
        default=False, metadata=doc("Add the input payload to the result, as `input`")
    )
    failure_mode: Literal["ERROR", "CONTINUE"] = attrs.field(
        default="ERROR",
        metadata=doc(
            "`CONTINUE` emits the result even after a non-zero exit, a timeout, bad JSON"
            " (`parseError`) or a bad report (`reportErrors`)"
        ),
    )
    route_by_exit_code: bool = attrs.field(
        default=False,
        metadata=doc("Use the ports `success`, for exit code 0, and `failure`. Needs `CONTINUE`"),
    )
    concurrency: int = attrs.field(
        default=4,
        validator=[ge(1), le(10_000)],
        metadata=doc("Programs at once in one run. Output keeps the order of input"),
    )
    metadata_from: dict[str, str] = attrs.field(
        factory=dict,
        metadata=doc(
            "Metadata keys, each with a dotted path into the JSON on stdout. A missing path is"
            " skipped"
        ),
    )
    reports: tuple[Report, ...] = attrs.field(
        default=(),
        converter=_reports,
        metadata=doc(
            "`{format, glob}` of `junit`, `checkstyle` or `sarif` files to read afterwards. They"
            " add `totalFailures`, and the first 50 as `failures`, each with `format`, `report`,"
            " `name`, `message`, `file` and `line`"
        ),
    )
    _settings: ProcessSettings = attrs.field(
        init=False, factory=ProcessSettings, repr=False, eq=False
    )

    @property
    def _command(self) -> Command:
        return Command(self.command, self.use_shell, self._settings)

    @property
    def _is_structured(self) -> bool:
        return self.output_format in ("STRUCTURED", "JSON")

    def prepare(self, site: Site) -> None:
        object.__setattr__(self, "_settings", site.settings(ProcessSettings))
        if os.name != "posix":
            site.refuse(None, f"{self.type_name} needs a POSIX system, such as Linux or macOS")
        self._command.check(site)
        for name, value in self.env.items():
            if problem := self._settings.variable_problem(name, from_message=value.uses_message):
                site.refuse(f"env.{name}", problem)
        if self.timeout and self.timeout.is_constant and not seconds_in(self.timeout.value):
            site.refuse("timeout", "must be a number of seconds above zero")
        if self.working_dir and not isinstance(self.working_dir.value, str):
            site.refuse("workingDir", "must be text")
        if self.route_by_exit_code and self.failure_mode != "CONTINUE":
            site.refuse("routeByExitCode", "needs failureMode CONTINUE")
        for key, path in self.metadata_from.items():
            if not all(path.split(".")):
                site.refuse(f"metadataFrom.{key}", "must be a dotted path, such as build.version")
        for index, report in enumerate(self.reports):
            if problem := report.glob_problem():
                site.refuse(f"reports[{index}].glob", problem)
        if self.reports and not self._is_structured:
            site.warn("reports", f"has no effect with outputFormat {self.output_format}")

    def traits(self) -> Traits:
        ports = ("success", "failure") if self.route_by_exit_code else ("default",)
        # `timeout` bounds the work, and a silent program is not an idle one.
        return Traits(ports=ports, concurrency=self.concurrency, idle_timeout=None)
