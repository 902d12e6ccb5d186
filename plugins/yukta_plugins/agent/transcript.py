"""All that an agent has done for one message. It is stored after each step."""

import msgspec

from yukta.plugin import Json
from yukta_plugins.models import Reply


class Transcript(msgspec.Struct):
    remote_tools: list[tuple[int, Json]]
    """What the MCP servers offered at the start, each with its server's index."""
    turns: list[Json] = []
    """Those after the prompt, which is resolved anew because it may hold a secret."""
    pending: list[Json] = []
    """The calls that the model has asked for, and that have no result yet."""
    approved: bool = False
    """Whether the first of those may be made."""
    calls: list[Json] = []
    model_calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost: float | None = 0

    @classmethod
    def read(cls, memo: Json) -> "Transcript":
        return msgspec.convert(memo, cls)

    def written(self) -> Json:
        return msgspec.to_builtins(self)

    def add_reply(self, reply: Reply) -> None:
        self.model_calls += 1
        self.turns.append({"role": "assistant", "content": reply.content, "actions": reply.actions})
        self.pending = list(reply.actions)
        if not reply.has_usage or self.input_tokens is None:
            self.input_tokens = self.output_tokens = self.cost = None  # a part would mislead
        else:
            self.input_tokens += reply.input_tokens
            self.output_tokens = (self.output_tokens or 0) + reply.output_tokens
            self.cost = (self.cost or 0) + reply.cost

    def add_result(self, result: str, *, succeeded: bool, most_chars: int) -> None:
        call, text = self.pending.pop(0), result or "(nothing)"
        noted = {"tool": call["tool"], "arguments": call["arguments"], "success": succeeded}
        if len(text) > most_chars:
            text = f"{text[:most_chars]}\n(cut: {len(text) - most_chars} more characters)"
            noted["truncated"] = True
        content = text if succeeded else f"Error: {text}"
        turn = {"role": "tool", "toolCallId": call["id"], "content": content}
        self.turns.append(turn | {"isError": not succeeded})
        self.calls.append(noted | {"result": text})
        self.approved = False
