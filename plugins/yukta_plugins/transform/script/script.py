"""One script: checked once, and run for each message."""

import os
import re
import signal
from typing import Self

import attrs
import msgspec
from attrs.validators import ge, gt, le

from yukta.plugin import (
    MAX_DEPTH,
    BadInput,
    Context,
    Json,
    Message,
    NodeError,
    Site,
    Size,
    is_json,
    setting,
)
from yukta_plugins.transform.script.pool import WorkerEnded, open_pool

_USUAL_MEMORY = Size(64 << 20)
_LONGEST_SOURCE = 64 * 1024  # it is parsed on the engine's loop, in time that may be quadratic
_PLACE = re.compile(r"<input>:(\d+):(\d+)")


@attrs.frozen(kw_only=True)
class ScriptSettings:
    timeout_ms: int = attrs.field(
        default=10_000,
        validator=[gt(0), le(2**31)],
        metadata=setting("yukta.script.timeout-ms", "The CPU time of a script, for one message"),
    )
    max_memory: Size = attrs.field(
        default=_USUAL_MEMORY,
        validator=ge(Size(1 << 20)),
        metadata=setting("yukta.script.max-memory", "A script's memory, with input and result"),
    )


class ScriptFailed(BadInput):
    """The script threw, passed a limit, or gave something that has no JSON form."""


class _Reply(msgspec.Struct):
    value: msgspec.Raw = msgspec.Raw(b"null")
    error: str | None = None
    stack: str = ""
    out_of_memory: bool = False
    threw_null: bool = False
    lines: list[tuple[bool, str]] = []


@attrs.frozen
class Script:
    source: str
    limits: ScriptSettings

    @classmethod
    def at(cls, site: Site, field: str, source: Json) -> Self | None:
        """None after reporting why *source* cannot run."""
        if not isinstance(source, str) or not source.strip():
            site.refuse(field, "expected JavaScript, as text")
        elif len(source) > _LONGEST_SOURCE or "\0" in source:
            site.refuse(field, f"may have at most {_LONGEST_SOURCE} characters, and no NUL")
        elif os.name != "posix":
            site.refuse(None, "a script needs a POSIX system, such as Linux or macOS")
        elif site.require("quickjs", extra="script"):
            script = cls(source, site.settings(ScriptSettings))
            if (problem := script._syntax_error()) is None:
                return script
            site.refuse(field, problem)
        return None

    def _syntax_error(self) -> str | None:
        import quickjs

        parser = quickjs.Context()
        parser.set_memory_limit(self.limits.max_memory)
        try:
            parser.compile(self.source)
        except quickjs.JSException as error:
            what, _, stack = str(error).partition("\n")
            hint = "; the last expression is the result" if "return not in" in what else ""
            return _placed(what, stack) + hint
        return None

    async def run(self, message: Message, ctx: Context) -> Json:
        pool, limits = await ctx.resource(open_pool, open_pool), self.limits
        request = msgspec.json.encode({"source": self.source, "message": message.to_json()})
        try:
            data = await pool.ask(request, limits.timeout_ms / 1000, limits.max_memory)
        except WorkerEnded as ended:
            if ended.code != -signal.SIGPROF:
                raise NodeError(f"the script's process ended with the code {ended.code}") from None
            raise ScriptFailed(
                f"the script ran for more than {limits.timeout_ms} ms (yukta.script.timeout-ms)"
            ) from None
        try:
            return self._value(msgspec.json.decode(data, type=_Reply), ctx)
        except (msgspec.DecodeError, RecursionError):
            raise ScriptFailed(
                "the script's result has no JSON form: it holds a lone surrogate, has too many"
                f" digits, or is nested more than {MAX_DEPTH} levels deep"
            ) from None

    def _value(self, reply: _Reply, ctx: Context) -> Json:
        for is_warning, line in reply.lines:
            ctx.log(line, "WARN" if is_warning else "INFO")
        if reply.out_of_memory or reply.threw_null:
            # With no memory left for an error object QuickJS throws null too, and leaves no sign.
            cause = "threw null, or needs" if reply.threw_null else "needs"
            raise ScriptFailed(
                f"the script {cause} more than {self.limits.max_memory:d} bytes"
                " (yukta.script.max-memory)"
            )
        if reply.error is not None:
            raise ScriptFailed(_placed(reply.error, reply.stack))
        if not is_json(value := msgspec.json.decode(reply.value)):
            raise ScriptFailed("the script's result is too large or too deep for a payload")
        return value


def _placed(what: str, stack: str) -> str:
    place = _PLACE.search(stack)
    return f"{what} (line {place[1]}, column {place[2]})" if place else what
