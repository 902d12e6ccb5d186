"""What is said to a model and what it says back, in no provider's own terms."""

import json
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NotRequired, TypedDict, TypeVar

import attrs
import msgspec

from yukta.plugin import BadInput, Json
from yukta_plugins.outbound.failures import ServiceFailed

Shape = TypeVar("Shape")
Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
ACTION_OPENS, ACTION_CLOSES = "<agent_action>", "</agent_action>"


class UnusableReply(ServiceFailed):
    """The model answered, but not as it was asked to. Another try may do better."""


class ToolCall(TypedDict):
    tool: str
    arguments: dict[str, Json]
    id: str
    malformed: NotRequired[bool]
    """The model's arguments were no JSON object, and `arguments` is empty."""


class Tool(msgspec.Struct, rename="camel"):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    description: str | None = None
    input_schema: dict[str, Any] | None = None

    @property
    def schema(self) -> dict[str, Any]:
        return {"type": "object", "properties": {}} | (self.input_schema or {})


class Turn(msgspec.Struct, rename="camel"):
    role: Literal["user", "assistant", "tool"]
    content: Any = None
    actions: list[Any] | None = None
    tool_call_id: str | None = None
    is_error: bool = False

    def __post_init__(self) -> None:
        if self.role == "tool" and not self.tool_call_id:
            raise ValueError("a tool's turn needs a toolCallId")
        if self.role == "user" and self.content in (None, ""):
            raise ValueError("a user's turn needs content")
        if self.actions and self.role != "assistant":
            raise ValueError("only an assistant's turn has actions")

    @property
    def calls(self) -> list[ToolCall]:
        return [{"arguments": {}, **each} for each in self.actions or () if _is_call(each)]  # type: ignore[typeddict-item]

    @property
    def text(self) -> str:
        """An action that the model wrote into its text goes back the way it came."""
        written = (each for each in self.actions or () if not _is_call(each))
        blocks = (f"{ACTION_OPENS}{as_text(each)}{ACTION_CLOSES}" for each in written)
        return ("" if self.content is None else as_text(self.content)) + "".join(blocks)


def _is_call(action: Json) -> bool:
    return isinstance(action, dict) and all(type(action.get(k)) is str for k in ("tool", "id"))


@attrs.frozen(kw_only=True)
class Prompt:
    turns: Sequence[Turn]
    system: str | None = None
    tools: Sequence[Tool] = ()
    temperature: float | None = None
    max_tokens: int | None = None

    def parts(self) -> Iterator[Json]:
        yield self.system or ""
        for turn in self.turns:
            yield turn.text
            yield from (call["arguments"] for call in turn.calls)


@attrs.frozen(kw_only=True)
class Completion:
    """A provider's reply, not yet judged. Tool calls are (name, arguments, id)."""

    text: str
    calls: Sequence[tuple[str, Json, str | None]]
    input_tokens: int | None
    output_tokens: int | None
    is_cut: bool
    refusal: str | None

    @property
    def has_usage(self) -> bool:
        # No prompt has 0 tokens: that is how some servers say that they do not count.
        return bool(self.input_tokens) and self.output_tokens is not None


@attrs.frozen(kw_only=True)
class Reply:
    """The counts are 0 unless `has_usage`, and the cost is 0 without prices."""

    content: str
    actions: list[ToolCall]
    input_tokens: int
    output_tokens: int
    cost: float
    has_usage: bool
    is_cut: bool
    model: str
    seconds: float


def as_text(value: Json) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def read_list(name: str, value: object, shape: type[Shape]) -> list[Shape]:
    try:
        return msgspec.convert(value, list[shape])  # type: ignore[valid-type]
    except msgspec.ValidationError as error:
        raise BadInput(f"{name} are not as expected: {error}") from None


def read_reply(data: bytes, shape: type[Shape], host: str) -> Shape:
    """The SDKs take any reply on trust, so its shape is checked here."""
    try:
        return msgspec.json.decode(data, type=shape)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise UnusableReply(f"the reply of {host} is malformed: {error}") from None
