"""LLM_CALL: one question to a chat model for each message."""

import functools
from typing import Any, Literal

import attrs
from attrs.converters import optional

from yukta.expressions import Expression, Interpolated
from yukta.plugin import AbortRun, BadInput, Context, Json, Message, Site, Traits, doc
from yukta_plugins.models.chat import parsed_or_text
from yukta_plugins.models.config import ModelConfig
from yukta_plugins.models.conversation import (
    ACTION_CLOSES,
    ACTION_OPENS,
    Reply,
    Tool,
    Turn,
    read_list,
)
from yukta_plugins.outbound import CALL_ERRORS, Calling, required_text


@functools.lru_cache(maxsize=1024)
def _expression(text: str) -> Expression:
    return Expression(text)


def listed(name: str, source: Interpolated | None, ctx: Context) -> list[Json]:
    if source is None:
        return []
    if source.is_constant and isinstance(source.value, str):
        value = _expression(source.value).evaluate(ctx.message)
    else:
        value = source.resolve(ctx)
    if not isinstance(value, list | None):
        raise BadInput(f"{name} must be a list")
    return value or []


def check_list(shape: type, value: Json) -> object:
    return _expression(value) if isinstance(value, str) else read_list("they", value, shape)


def _without_actions(text: str) -> tuple[str, list[Json]]:
    kept, actions, done = [], [], 0
    while (opens := text.find(ACTION_OPENS, done)) >= 0:
        if (closes := text.find(ACTION_CLOSES, opens)) < 0:
            break
        kept.append(text[done:opens])
        actions.append(parsed_or_text(text[opens + len(ACTION_OPENS) : closes].strip()))
        done = closes + len(ACTION_CLOSES)
    return ("".join([*kept, text[done:]]).strip(), actions) if actions else (text, [])


@attrs.frozen(kw_only=True)
class LlmCall(Calling, ModelConfig):
    """Asks a chat model, under the `yukta.llm.*` [settings](settings.md).

    Emits `{"success", "content", "actions", "usage", "latencyMs", "model"}`, with `cost` if there
    are `prices`, and sets the metadata `llmSuccess`. `actions` holds the tool calls that the model
    asks for, as `{"tool", "arguments", "id"}`, and then each `<agent_action>` block of its text.
    The node runs none of them.

    A reply that is empty, refused or cut off, or whose tool arguments are no JSON object, is a
    failed call. So is one without token counts under a budget; without a budget its counts and
    cost are null. With `CONTINUE`, a failed call emits its input, with the metadata `llmError`.
    """

    type_name = "LLM_CALL"

    prompt: Interpolated | None = attrs.field(
        default=None, converter=optional(Interpolated), metadata=doc("The user's last turn")
    )
    messages: Interpolated | None = attrs.field(
        default=None,
        converter=optional(Interpolated),
        metadata=doc(
            "Earlier turns, or an expression that gives them: `{role, content}`, where the role is"
            " `user`, `assistant` (with its `actions`) or `tool` (with a `toolCallId`)"
        ),
    )
    tools: Interpolated | None = attrs.field(
        default=None,
        converter=optional(Interpolated),
        metadata=doc("A list of `{name, description, inputSchema}`, or an expression for one"),
    )
    on_overflow: Literal["fail", "truncate"] = attrs.field(
        default="fail",
        metadata=doc("`truncate` emits text that `maxTokens` cut off, with `truncated: true`"),
    )

    def prepare(self, site: Site) -> None:
        Calling.prepare(self, site)
        ModelConfig.prepare(self, site)
        if not any(each and each.value for each in (self.prompt, self.messages)):
            site.refuse("prompt", "is required unless there are messages")
        for name, source, shape in (("messages", self.messages, Turn), ("tools", self.tools, Tool)):
            if source:
                site.check(name, source, functools.partial(check_list, shape))

    def traits(self) -> Traits:
        return Traits(ports=self.ports, concurrency=self.concurrency, idle_timeout=None)

    async def process(self, message: Message, ctx: Context) -> Any:
        turns, tools = listed("messages", self.messages, ctx), listed("tools", self.tools, ctx)
        if self.prompt and self.prompt.value != "":
            turns = [*turns, {"role": "user", "content": required_text("prompt", self.prompt, ctx)}]
        metadata = {key: value for key, value in message.metadata.items() if key != "llmError"}
        try:
            reply = await self.ask(ctx, turns, tools, may_be_cut=self.on_overflow == "truncate")
            payload = self._payload(reply)
        except CALL_ERRORS as error:
            if self.failure_mode == "ERROR" or isinstance(error, AbortRun):
                raise
            metadata |= {"llmSuccess": False, "llmError": ctx.masked(str(error))}
            return self.routed(message.replace(metadata=metadata), False)
        return self.routed(message.replace(payload, metadata=metadata | {"llmSuccess": True}), True)

    def _payload(self, reply: Reply) -> dict[str, Json]:
        content, written = _without_actions(reply.content)
        if written:  # parsing an action, or cutting it out, can bring a denied text together
            self._guards.check_output([content, *written])
        usage = {"inputTokens": reply.input_tokens, "outputTokens": reply.output_tokens}
        payload = {
            "success": True,
            "content": content,
            "actions": [*reply.actions, *written],
            "usage": usage if reply.has_usage else dict.fromkeys(usage),
            "latencyMs": round(reply.seconds * 1000),
            "model": reply.model,
        }
        if self.prices:
            payload["cost"] = reply.cost if reply.has_usage else None
        return payload | {"truncated": True} if reply.is_cut else payload
