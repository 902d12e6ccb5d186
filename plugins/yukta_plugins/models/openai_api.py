"""OpenAI's chat completions, which Ollama and many other servers speak too."""

from typing import Annotated, Any

import msgspec
import openai
import openai.resources.chat  # else the first call imports it, on the loop
from msgspec import Struct

from yukta_plugins.models.conversation import (
    Completion,
    Count,
    Prompt,
    Tool,
    Turn,
    as_text,
    read_reply,
)
from yukta_plugins.models.endpoint import Endpoint

StatusError = openai.APIStatusError
_OWN_HOSTS = (".openai.com", ".azure.com")


class _Function(Struct):
    name: str
    arguments: Any = None


class _Call(Struct):
    function: _Function
    id: str | None = None


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None


class _Reply(Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    usage: _Usage | None = None


def _message(turn: Turn) -> dict[str, Any]:
    message: dict[str, Any] = {"role": turn.role, "content": turn.text}
    if turn.role == "tool":
        message["tool_call_id"] = turn.tool_call_id
    if calls := turn.calls:
        message["tool_calls"] = [
            {
                "id": call["id"],
                "type": "function",
                "function": {"name": call["tool"], "arguments": as_text(call["arguments"])},
            }
            for call in calls
        ]
    return message


def _tool(tool: Tool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description or "", "parameters": tool.schema}
    return {"type": "function", "function": function}


def request_of(prompt: Prompt, host: str) -> dict[str, Any]:
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    # OpenAI's reasoning models refuse the old name, and other servers may ignore the new one.
    limit = "max_completion_tokens" if host.endswith(_OWN_HOSTS) else "max_tokens"
    request = {
        "messages": [*system, *map(_message, prompt.turns)],
        "tools": [*map(_tool, prompt.tools)] or None,
        "temperature": prompt.temperature,
        limit: prompt.max_tokens,
    }
    return {name: value for name, value in request.items() if value is not None}


async def send(endpoint: Endpoint, prompt: Prompt) -> bytes:
    http, url = endpoint.for_sdk()
    client = openai.AsyncOpenAI(
        api_key="-", base_url=url, http_client=http, max_retries=0, timeout=None
    )
    # As `extra_body` it is spared the SDK's walk through every value, which finds nothing to do.
    response = await client.chat.completions.with_raw_response.create(
        model=endpoint.model,
        messages=[],
        extra_body=request_of(prompt, endpoint.channel.destination.host),
    )
    return response.content


def read(data: bytes, host: str) -> Completion:
    reply = read_reply(data, _Reply, host)
    choice, usage = reply.choices[0], reply.usage or _Usage()
    message, filtered = choice.message, choice.finish_reason == "content_filter"
    return Completion(
        text=message.content or "",
        calls=[(c.function.name, c.function.arguments, c.id) for c in message.tool_calls or ()],
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
        is_cut=choice.finish_reason == "length",
        refusal=message.refusal or ("a content filter stopped it" if filtered else None),
    )
