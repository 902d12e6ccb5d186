"""The node type `PROCESS_EXECUTOR`: from a message to a program's run, and on to its result."""

import functools
import math
import re
from typing import Any

import attrs
import msgspec
import trio

from yukta.plugin import BadInput, Context, Json, Message, NodeError, Route
from yukta_plugins.process.capture import Capture
from yukta_plugins.process.child import Child
from yukta_plugins.process.config import DEFAULT_TIMEOUT, ProcessConfig, seconds_in
from yukta_plugins.process.reports import summarise


@attrs.frozen(kw_only=True)
class ProcessExecutor(ProcessConfig):
    """Runs a program for each message, if `yukta.process.allowed-commands` names it.

    Emits `{"exitCode", "success", "timedOut", "durationMillis", "outputTruncated", "stdout",
    "stderr"}`, and sets the metadata `exitCode` (-1 after a timeout) and, if output was cut,
    `outputTruncated`. Output has no final newline, and also goes to the run's log.

    The program gets `PATH`, the names in `yukta.process.pass-env`, `YUKTA_EXECUTION_ID` and
    `YUKTA_SESSION_ID`. A stop or a timeout ends everything that it started. What it leaves in the
    background when it exits runs on, and should send its output to a file.

    Message data may not be part of a script. Pass it as an argument:
    `["sh", "-c", "echo \\"$1\\"", "sh", "${payload.name}"]`.
    """

    type_name = "PROCESS_EXECUTOR"

    async def process(self, message: Message, ctx: Context) -> Any:
        child = self._child(message, ctx)
        stdout, stderr = self._capture("STDOUT", ctx), self._capture("STDERR", ctx)
        began = trio.current_time()
        code = await child.run(stdout, stderr if self.capture_stderr else None, ctx.heartbeat)
        result: dict[str, Json] = {
            "exitCode": -1 if code is None else code,
            "success": code == 0,
            "timedOut": code is None,
            "durationMillis": round((trio.current_time() - began) * 1000),
            "outputTruncated": stdout.truncated or stderr.truncated,
        }
        if result["outputTruncated"]:
            ctx.log("The output was cut (maxOutputLines, maxOutputBytes)", "WARN", "STDERR")
        if code != 0 and self.failure_mode == "ERROR":
            if code is None:
                raise TimeoutError(f"{child.name!r} timed out after {child.timeout:g} s")
            raise NodeError(f"{child.name!r} ended with exit code {code}; see the run's log")
        parsed, parse_error = None, None
        if self.output_format == "JSON" or self.metadata_from:
            parsed, parse_error = _parse(stdout)
        payload = stdout.text if self.output_format == "RAW" else message.payload
        if self._is_structured:
            payload = result
            if self.include_output:
                payload |= {"stdout": stdout.text, "stderr": stderr.text}
            if self.include_input:
                payload["input"] = message.payload
            if self.output_format == "JSON":
                payload |= self._json_output(parsed, parse_error) if code == 0 else {"output": None}
            if self.reports:
                payload |= await self._read_reports(child.directory)
        output = message.replace(payload, metadata=self._metadata(message, parsed, result))
        if self.route_by_exit_code:
            return Route("success" if code == 0 else "failure", output)
        return output

    def _child(self, message: Message, ctx: Context) -> Child:
        command = self._command
        arguments, shell_variables = command.resolve(ctx)
        environment = self._settings.inherited_environment()
        environment |= {"YUKTA_EXECUTION_ID": ctx.execution_id, "YUKTA_SESSION_ID": ctx.session_id}
        if self.input_mode == "ENV":
            environment["YUKTA_PAYLOAD"] = _as_text(ctx.reveal(message.payload))
            for key, value in ctx.reveal(message.metadata).items():
                if value is not None:
                    name = re.sub(r"[.=\0]", "_", key).upper()
                    environment[f"YUKTA_METADATA_{name}"] = _as_text(value)
        for name, setting in self.env.items():
            if (text := setting.resolve_text(ctx)) is not None:
                environment[name] = text
        stdin = None
        if self.input_mode == "STDIN":
            stdin = _as_text(ctx.reveal(message.payload)).encode()
        return Child(
            name=command.name,
            arguments=arguments,
            environment=environment | shell_variables,
            directory=self._directory(ctx),
            stdin=stdin,
            timeout=self._seconds(ctx),
        )

    def _directory(self, ctx: Context) -> str | None:
        if self.working_dir is None or self.working_dir.value == "":
            return None
        if not (directory := self.working_dir.resolve_text(ctx)):
            raise BadInput(f"workingDir, {self.working_dir.value}, resolved to nothing")
        return directory

    def _seconds(self, ctx: Context) -> float:
        if self.timeout is None:
            return math.inf
        value = self.timeout.resolve(ctx)
        if (seconds := seconds_in(DEFAULT_TIMEOUT if value is None else value)) is None:
            raise BadInput(f"timeout, {self.timeout.value}, is not a number of seconds above zero")
        return seconds

    def _capture(self, stream: str, ctx: Context) -> Capture:
        values = filter(None, (*self.command, *self.env.values(), self.working_dir))
        has_secret = ctx.message.envelope.secrets or any(value.uses_secret for value in values)
        log = functools.partial(ctx.log, stream=stream)
        return Capture(
            log, self.max_output_lines, self.max_output_bytes, keep_cut_line=not has_secret
        )

    def _json_output(self, parsed: Json, parse_error: str | None) -> dict[str, Json]:
        if parse_error is None:
            return {"output": parsed}
        if self.failure_mode == "ERROR":
            raise NodeError(parse_error)
        return {"output": None, "parseError": parse_error}

    async def _read_reports(self, directory: str | None) -> dict[str, Json]:
        summary = await trio.to_thread.run_sync(
            summarise, self.reports, directory, abandon_on_cancel=True
        )
        if "reportErrors" in summary and self.failure_mode == "ERROR":
            raise NodeError(f"cannot read the report {summary['reportErrors'][0]}")
        return summary

    def _metadata(self, message: Message, parsed: Json, result: dict[str, Json]) -> dict[str, Json]:
        metadata = dict(message.metadata)
        for key, path in self.metadata_from.items():
            if (value := functools.reduce(_step_into, path.split("."), parsed)) is not None:
                metadata[key] = value
        metadata["exitCode"] = result["exitCode"]
        metadata.pop("outputTruncated", None)  # an earlier program's
        return metadata | {"outputTruncated": True} if result["outputTruncated"] else metadata


def _as_text(value: Json) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _parse(stdout: Capture) -> tuple[Json, str | None]:
    """The JSON value, or None and the reason."""
    if stdout.truncated:  # what is left might parse, and be taken for the whole
        return None, "stdout was cut (maxOutputLines, maxOutputBytes), so it is not whole JSON"
    try:
        return msgspec.json.decode(stdout.text), None
    except (msgspec.DecodeError, RecursionError) as error:
        return None, f"stdout is not JSON: {error}"


def _step_into(value: Json, key: str) -> Json:
    if isinstance(value, list) and key.isdecimal() and int(key) < len(value):
        return value[int(key)]
    return value.get(key) if isinstance(value, dict) else None
