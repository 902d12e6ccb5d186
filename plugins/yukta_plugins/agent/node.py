"""The node type `AGENT`. Each call of `process` takes one step, and stores it."""

import functools
from collections import Counter
from typing import Any

import attrs
from attrs.converters import optional
from attrs.validators import ge, gt, le

from yukta import Invalid
from yukta.expressions import Interpolated
from yukta.plugin import (
    AbortRun,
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
from yukta_plugins.agent.remote import offered_names, result_text
from yukta_plugins.agent.transcript import Transcript
from yukta_plugins.mcp_tools import McpServer
from yukta_plugins.mcp_tools.results import excerpt
from yukta_plugins.models import ModelConfig
from yukta_plugins.models.conversation import Turn, as_text
from yukta_plugins.models.node import check_list, listed
from yukta_plugins.outbound import required_text
from yukta_plugins.tool_approvals import ToolApprovals


class TooManyTurns(BadInput):
    pass


@attrs.frozen(kw_only=True)
class Agent(ToolApprovals, ModelConfig):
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
        return self.with_approvals(Traits(concurrency=self.concurrency, idle_timeout=None))

    async def process(self, message: Message, ctx: Context) -> Any:
        story = Transcript.read(ctx.wake) if ctx.wake else await self._begin(ctx)
        if not (pending := story.pending):
            await self._ask_the_model(story, ctx)
            if not story.pending:
                return self._output(story)
        elif story.faults is None:
            self._admit_turn(story, ctx)
        elif fault := story.faults[0]:
            self._note(story, fault, False, ctx)
        elif story.approved or not self.needs_approval(pending[0]["tool"]):
            await self._use_tool(story, message, ctx)
        elif ctx.wake is None or ctx.wake.checkpoint:
            shown = {"tool": pending[0]["tool"], "arguments": pending[0]["arguments"]}
            return story.kept_by(self.approval_of(shown))
        elif refusal := self.refusal_in(ctx.wake):
            self.budget.give_back_tool_call(ctx)
            self._note(story, refusal, False, ctx)
        else:
            story.approved = True
        return story.kept_by(Checkpoint())

    async def _begin(self, ctx: Context) -> Transcript:
        offered = [await server.list_tools(ctx) for server in self.mcp_servers]
        remote = [(index, tool) for index, tools in enumerate(offered) for tool in tools]
        names = Counter([*self._functions, *(tool["name"] for _, tool in remote)])
        if twice := [name for name, count in names.items() if count > 1]:
            raise BadInput(f"two tools are named {twice[0]!r:.80}; leave one out by allowedTools")
        if mistake := self._misspelt_approval(list(names)):
            raise BadInput(f"requireApproval: {mistake}")
        return Transcript(remote, {offered: own for own, offered in offered_names(names).items()})

    async def _ask_the_model(self, story: Transcript, ctx: Context) -> None:
        task = {"role": "user", "content": required_text("prompt", self.prompt, ctx)}
        turns = [*listed("messages", self.messages, ctx), task, *story.turns]
        tools = [each.description for each in self._functions.values()]
        offered = {own: name for name, own in story.names.items()}
        tools += [tool | {"name": offered[tool["name"]]} for _, tool in story.remote_tools]
        story.add_reply(await self.ask(ctx, turns, tools, keep_malformed_calls=True))

    def _admit_turn(self, story: Transcript, ctx: Context) -> None:
        """A step of its own, so that a call which is repeated is not charged for again."""
        # Tools have effects, so none is called unless the model can be told of all the results.
        if story.model_calls >= self.max_turns:
            raise TooManyTurns(
                f"the model still calls tools after {self.max_turns} turns (maxTurns)"
            )
        self.budget.check_model_call(ctx)
        story.faults = [self._fault_in(call, story, ctx) for call in story.pending]
        self.budget.take_tool_calls(ctx, story.faults.count(None))

    def _server_of(self, name: str, story: Transcript) -> McpServer | None:
        indexes = (index for index, tool in story.remote_tools if tool["name"] == name)
        return next((self.mcp_servers[index] for index in indexes), None)

    def _fault_in(self, call: Json, story: Transcript, ctx: Context) -> str | None:
        name, server = call["tool"], self._server_of(call["tool"], story)
        if server is None and name not in self._functions:
            return f"there is no tool {name!r:.80}"
        if call.get("malformed"):
            return "the arguments were not a valid JSON object"
        try:
            if server is None:
                self._functions[name].parameters.keywords(call["arguments"], ctx)
            else:
                server.check_call(ctx, name, call["arguments"])
        except BadInput as error:
            return ctx.masked(str(error))
        return None

    async def _use_tool(self, story: Transcript, message: Message, ctx: Context) -> None:
        """What the model could mend is told to it. A server that fails is the node's failure."""
        call, number = story.pending[0], story.calls_ended
        name, arguments = call["tool"], call["arguments"]
        if server := self._server_of(name, story):
            result = await server.call_tool(ctx, name, arguments, f"{ctx.idempotency_key}-{number}")
            return self._note(story, result_text(result), result.success, ctx)
        try:
            value = await self._functions[name].call(ctx, message, arguments, number)
        except AbortRun:
            raise
        except Exception as error:
            return self._note(story, f"{type(error).__name__}: {error}", False, ctx)
        return self._note(story, value, True, ctx)

    def _note(self, story: Transcript, result: Json, succeeded: bool, ctx: Context) -> None:
        name = story.pending[0]["tool"]
        text = ctx.masked(as_text(result)).encode(errors="replace").decode()
        if succeeded:
            ctx.log(f"The tool {name!r:.80} succeeded")
        else:
            ctx.log(f"The tool {name!r:.80} did not succeed: {excerpt(text, ctx)}", "WARN")
        story.add_result(text, succeeded=succeeded, most_chars=self.max_result_chars)

    def _output(self, story: Transcript) -> Json:
        usage = {"inputTokens": story.input_tokens, "outputTokens": story.output_tokens}
        output = {"content": story.turns[-1]["content"], "toolCalls": story.tool_calls()}
        output |= {"turns": story.model_calls, "usage": usage}
        return output | ({"cost": story.cost} if self.prices else {})
