"""All that an agent has done for one message. It is stored after each step."""

import attrs
import msgspec

from yukta.plugin import Json, Wait, Wake
from yukta_plugins.models import Reply

_ERROR = "Error: "


class Transcript(msgspec.Struct):
    remote_tools: list[tuple[int, Json]]
    """What the MCP servers offered at the start, each with its server's index."""
    names: dict[str, str]
    """Each tool's own name, by the one that the model knows."""
    turns: list[Json] = []
    """Those after the prompt, which is resolved anew because it may hold a secret."""
    faults: list[str | None] | None = None
    """What is wrong with each pending call, once they have been checked and charged for."""
    approved: bool = False
    """Whether the first pending call may be made."""
    model_calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost: float | None = 0
    stored_turns: int = 0
    """How many of `turns` are notes of the message already. No memo holds a turn."""

    @classmethod
    def read(cls, wake: Wake) -> "Transcript":
        story = msgspec.convert(wake.memo, cls)
        story.turns = list(wake.notes)
        return story

    def kept_by(self, wait: Wait) -> Wait:
        rest = msgspec.structs.replace(self, turns=[], stored_turns=len(self.turns))
        new_turns = self.turns[self.stored_turns :]
        return attrs.evolve(wait, memo=msgspec.to_builtins(rest), notes=new_turns)

    def _calls(self) -> list[Json]:
        asked = (call for turn in self.turns for call in turn.get("actions", ()))
        return [call | {"tool": self.names.get(call["tool"], call["tool"])} for call in asked]

    def _results(self) -> list[Json]:
        return [turn for turn in self.turns if turn["role"] == "tool"]

    @property
    def calls_ended(self) -> int:
        return len(self.turns) - self.model_calls

    @property
    def pending(self) -> list[Json]:
        """The calls that the model has asked for, and that have no result yet."""
        return self._calls()[self.calls_ended :]

    def tool_calls(self) -> list[Json]:
        return [
            {
                "tool": call["tool"],
                "arguments": call["arguments"],
                "success": not turn["isError"],
                "result": turn["content"].removeprefix(_ERROR if turn["isError"] else ""),
            }
            | ({"truncated": True} if turn["truncated"] else {})
            for call, turn in zip(self._calls(), self._results(), strict=True)
        ]

    def add_reply(self, reply: Reply) -> None:
        self.model_calls += 1
        self.turns.append({"role": "assistant", "content": reply.content, "actions": reply.actions})
        self.faults = None
        if not reply.has_usage or self.input_tokens is None:
            self.input_tokens = self.output_tokens = self.cost = None  # a part would mislead
        else:
            self.input_tokens += reply.input_tokens
            self.output_tokens = (self.output_tokens or 0) + reply.output_tokens
            self.cost = (self.cost or 0) + reply.cost

    def add_result(self, result: str, *, succeeded: bool, most_chars: int) -> None:
        text = result or "(nothing)"
        turn = {"role": "tool", "toolCallId": self.pending[0]["id"], "isError": not succeeded}
        if truncated := len(text) > most_chars:
            text = f"{text[:most_chars]}\n(cut: {len(text) - most_chars} more characters)"
        content = text if succeeded else _ERROR + text
        self.turns.append(turn | {"content": content, "truncated": truncated})
        self.faults, self.approved = (self.faults or [])[1:], False
