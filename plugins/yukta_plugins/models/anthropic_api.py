"""Anthropic's messages."""

from itertools import groupby
from typing import Any

import anthropic
import anthropic.resources.messages  # else the first call imports it, on the loop
from msgspec import Struct

from yukta_plugins.models.conversation import Completion, Count, Prompt, Turn, read_reply
from yukta_plugins.models.endpoint import Endpoint

StatusError = anthropic.APIStatusError
_USUAL_MAX_TOKENS = 4096  # the API requires a limit
_CUT = ("max_tokens", "model_context_window_exceeded", "pause_turn")


class _Block(Struct):
    type: str
    text: str = ""
    name: str = ""
    input: Any = None
    id: str | None = None


class _Usage(Struct):
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None

    @property
    def all_input_tokens(self) -> int | None:
        cached = (self.cache_creation_input_tokens or 0) + (self.cache_read_input_tokens or 0)
        return None if self.input_tokens is None else self.input_tokens + cached


class _StopDetails(Struct):
    explanation: str | None = None


class _Reply(Struct):
    content: list[_Block]
    stop_reason: str | None = None
    stop_details: _StopDetails | None = None
    usage: _Usage | None = None


def _blocks(turn: Turn) -> list[dict[str, Any]]:
    if turn.role == "tool":
        result = {"type": "tool_result", "tool_use_id": turn.tool_call_id, "content": turn.text}
        return [result | {"is_error": True} if turn.is_error else result]
    calls = [
        {"type": "tool_use", "id": call["id"], "name": call["tool"], "input": call["arguments"]}
        for call in turn.calls
    ]
    return [{"type": "text", "text": turn.text}, *calls] if turn.text.strip() else calls


def _request_of(prompt: Prompt) -> dict[str, Any]:
    # The results of all the calls of one turn belong in one message of the user's.
    sides = groupby(prompt.turns, lambda turn: "assistant" if turn.role == "assistant" else "user")
    tools = [
        {"name": tool.name, "description": tool.description or "", "input_schema": tool.schema}
        for tool in prompt.tools
    ]
    request = {
        "messages": [
            {"role": role, "content": [block for turn in turns for block in _blocks(turn)]}
            for role, turns in sides
        ],
        "system": prompt.system or None,
        "tools": tools or None,
        "temperature": prompt.temperature,
    }
    return {name: value for name, value in request.items() if value is not None}


async def send(endpoint: Endpoint, prompt: Prompt) -> bytes:
    http, url = endpoint.for_sdk()
    client = anthropic.AsyncAnthropic(
        api_key="-",
        base_url=url,
        http_client=http,
        max_retries=0,
        timeout=None,
        open_telemetry=False,  # its spans can hold prompts, and errors that echo a key
    )
    # The SDK has no parameter for `temperature`, and sends this as it is.
    response = await client.messages.with_raw_response.create(
        model=endpoint.model,
        max_tokens=prompt.max_tokens or _USUAL_MAX_TOKENS,
        messages=[],
        extra_body=_request_of(prompt),
    )
    return await response.read()


def read(data: bytes, host: str) -> Completion:
    reply = read_reply(data, _Reply, host)
    usage, why = reply.usage or _Usage(), reply.stop_details and reply.stop_details.explanation
    return Completion(
        text="".join(block.text for block in reply.content if block.type == "text"),
        calls=[(b.name, b.input, b.id) for b in reply.content if b.type == "tool_use"],
        input_tokens=usage.all_input_tokens,
        output_tokens=usage.output_tokens,
        is_cut=reply.stop_reason in _CUT,
        refusal=(why or "it gave no reason") if reply.stop_reason == "refusal" else None,
    )
