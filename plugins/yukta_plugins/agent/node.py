"""The node type `AGENT`. Each call of `process` takes one step, and stores it."""

import functools
from collections import Counter
from collections.abc import Iterable
from typing import Any

import attrs
from attrs.converters import optional
from attrs.validators import ge, gt, le

from yukta import Invalid
from yukta.expressions import Interpolated
from yukta.plugin import (
    AbortRun,
    AwaitSignal,
    BadInput,
    Checkpoint,
    Context,
    Json,
    Message,
    Site,
    Traits,
    doc,
    nearest,
)
from yukta_plugins.agent.functions import FunctionTool
from yukta_plugins.agent.transcript import Transcript
from yukta_plugins.mcp_tools import McpServer
from yukta_plugins.models import ModelConfig
from yukta_plugins.models.conversation import Turn, as_text
from yukta_plugins.models.node import check_list, listed
from yukta_plugins.outbound import required_text

_TIMEOUT: Any = attrs.validators.optional(gt(0))


class TooManyTurns(BadInput):
    pass


def _names(given: Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


@attrs.frozen(kw_only=True)
class Agent(ModelConfig):
    """Lets a model call tools until it has an answer; see [agents](calling-out.md#agents).

    Emits `{"content", "toolCalls", "turns", "usage"}`, with `cost` if there are `prices`. Each of
    `toolCalls` is `{"tool", "arguments", "success", "result"}`.
    """

    type_name = "AGENT"

    prompt: Interpolated = attrs.field(converter=Interpolated, metadata=doc("The task"))
    messages: Interpolated | None = attrs.field(
        default=None,
        converter=optional(Interpolated),
        metadata=doc("Earlier turns, as for `LLM_CALL`"),
    )
    tools: tuple[Any, ...] = attrs.field(
        default=(),
        converter=tuple,
        metadata=doc("Python functions. JSON holds their names, and `define` binds them"),
    )
    mcp_servers: tuple[McpServer, ...] = attrs.field(
        default=(),
        converter=tuple,
        metadata=doc("Each has `url`, `headers`, `authToken`, `timeout` and `allowedTools`"),
    )
    max_turns: int = attrs.field(
        default=10, validator=[ge(1), le(1000)], metadata=doc("Model calls for one message")
    )
    max_result_chars: int = attrs.field(
        default=100_000,
        validator=gt(0),
        metadata=doc("A tool's longer result is cut, and the model and `toolCalls` are told so"),
    )
    require_approval: tuple[str, ...] = attrs.field(
        default=(),
        converter=_names,
        metadata=doc('The tools that wait for an approval; `["*"]` is all'),
    )
    approval_signal: str = attrs.field(default="approve", metadata=doc("Its name"))
    approval_timeout_seconds: float | None = attrs.field(
        default=3600,
        validator=_TIMEOUT,
        metadata=doc("For each call; null is no limit"),
    )
    concurrency: int = attrs.field(
        default=16, validator=[ge(1), le(10_000)], metadata=doc("Messages at once within a run")
    )
    _functions: dict[str, FunctionTool] = attrs.field(
        init=False, factory=dict, repr=False, eq=False
    )

    def prepare(self, site: Site) -> None:
        super().prepare(site)
        if self.messages:
            site.check("messages", self.messages, functools.partial(check_list, Turn))
        for index, server in enumerate(self.mcp_servers):
            server.prepare(site.within(f"mcpServers[{index}]"))
        for name in map(str, self.tools):
            try:
                if (function := site.function(name)) is None:
                    raise Invalid(f"this process has defined no function {name!r} for this node")
                self._functions[name] = FunctionTool.of(name, function, site)
            except Invalid as error:
                site.refuse("tools", str(error))
        if not self.mcp_servers and (
            mistake := self._misspelt_approval(list(map(str, self.tools)))
        ):
            site.refuse("requireApproval", mistake)

    def _misspelt_approval(self, tools: list[str]) -> str | None:
        """Passed over, it would let the tool that was meant run with nobody asked."""
        unknown = [name for name in self.require_approval if name not in ("*", *tools)]
        return f"there is no tool {unknown[0]!r}{nearest(unknown[0], tools)}" if unknown else None

    def traits(self) -> Traits:
        signals = {self.approval_signal: ()} if self.require_approval else {}
        return Traits(concurrency=self.concurrency, idle_timeout=None, signals=signals)

    async def process(self, message: Message, ctx: Context) -> Any:
        story = Transcript.read(ctx.wake.memo) if ctx.wake else await self._begin(ctx)
        if not story.pending:
            await self._ask_the_model(story, ctx)
            if not story.pending:
                return self._output(story)
            return Checkpoint(memo=story.written())
        # Tools have effects, so none is called unless the model can be told of its result.
        if story.model_calls >= self.max_turns:
            raise TooManyTurns(
                f"the model still calls tools after {self.max_turns} turns (maxTurns)"
            )
        self.budget.check_model_call(ctx)
        call = story.pending[0]
        if story.approved or not {"*", call["tool"]}.intersection(self.require_approval):
            await self._use_tool(story, message, ctx)
        elif ctx.wake is None or ctx.wake.checkpoint:
            shown = {"tool": call["tool"], "arguments": call["arguments"]}
            seconds = self.approval_timeout_seconds
            return AwaitSignal(self.approval_signal, seconds, shown=shown, memo=story.written())
        elif (answer := ctx.wake.answer) is not None and answer.decision == "approve":
            story.approved = True
        else:
            refusal = (
                "a person rejected this call" if answer else "nobody approved this call in time"
            )
            reason = f": {answer.data}" if answer and answer.data else ""
            self._note(story, refusal + reason, False, ctx)
        return Checkpoint(memo=story.written())

    async def _begin(self, ctx: Context) -> Transcript:
        offered = [await server.list_tools(ctx) for server in self.mcp_servers]
        remote = [(index, tool) for index, tools in enumerate(offered) for tool in tools]
        names = Counter([*self._functions, *(tool["name"] for _, tool in remote)])
        if twice := [name for name, count in names.items() if count > 1]:
            raise BadInput(f"two tools are named {twice[0]!r:.80}; leave one out by allowedTools")
        if mistake := self._misspelt_approval(list(names)):
            raise BadInput(f"requireApproval: {mistake}")
        return Transcript(remote)

    async def _ask_the_model(self, story: Transcript, ctx: Context) -> None:
        task = {"role": "user", "content": required_text("prompt", self.prompt, ctx)}
        turns = [*listed("messages", self.messages, ctx), task, *story.turns]
        tools = [each.description for each in self._functions.values()]
        story.add_reply(await self.ask(ctx, turns, [*tools, *(t for _, t in story.remote_tools)]))

    async def _use_tool(self, story: Transcript, message: Message, ctx: Context) -> None:
        """What the model could mend is told to it. A server that fails is the node's failure."""
        name, arguments = story.pending[0]["tool"], story.pending[0]["arguments"]
        servers = {tool["name"]: self.mcp_servers[index] for index, tool in story.remote_tools}
        if name in servers:
            try:
                servers[name].check_call(ctx, name, arguments)
            except BadInput as error:
                return self._note(story, str(error), False, ctx)
            self.budget.take_tool_call(ctx)
            result = await servers[name].call_tool(ctx, name, arguments)
            told = (
                (result.text or result.structured or result.content)
                if result.success
                else result.error
            )
            return self._note(story, told or "", result.success, ctx)
        if name not in self._functions:
            return self._note(story, f"there is no tool {name!r:.80}", False, ctx)
        self.budget.take_tool_call(ctx)
        try:
            value = await self._functions[name].call(ctx, message, arguments, len(story.calls))
        except AbortRun:
            raise
        except Exception as error:
            return self._note(story, f"{type(error).__name__}: {error}", False, ctx)
        return self._note(story, value, True, ctx)

    def _note(self, story: Transcript, result: Json, succeeded: bool, ctx: Context) -> None:
        name = story.pending[0]["tool"]
        ctx.log(f"The tool {name!r:.80} {'succeeded' if succeeded else 'did not succeed'}")
        text = ctx.masked(as_text(result)).encode(errors="replace").decode()
        story.add_result(text, succeeded=succeeded, most_chars=self.max_result_chars)

    def _output(self, story: Transcript) -> Json:
        usage = {"inputTokens": story.input_tokens, "outputTokens": story.output_tokens}
        output = {"content": story.turns[-1]["content"], "toolCalls": story.calls}
        output |= {"turns": story.model_calls, "usage": usage}
        return output | ({"cost": story.cost} if self.prices else {})
