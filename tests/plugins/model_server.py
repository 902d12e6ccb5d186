"""A scripted model server on loopback, which refuses requests that the real API would refuse.

It speaks OpenAI's chat completions, Anthropic's messages and Ollama's `/v1/systemone`.
"""

import contextlib
import json

import attrs
import h11
import trio

from tests.plugins.web_server import read_request


@attrs.frozen
class Says:
    """A reply, in the dialect of whoever asks. A call is (tool, arguments) or (.., .., id)."""

    text: str = ""
    calls: tuple = ()
    usage: tuple | None = (9, 2)
    stop: str = "end"  # or "cut", or "refused"


@attrs.frozen
class Request:
    path: str
    headers: dict
    body: dict
    time: float


def http(status=200, body=b"", reason="X", **headers):
    """Any reply at all."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"content_type": "application/json", "content_length": len(body)} | headers
    lines = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} {reason}\r\n{lines}\r\n".encode() + body


def answers(**by_question):
    """A reply of `/v1/systemone`."""
    return http(200, {"answers": by_question})


async def hangs(stream):
    await trio.sleep_forever()


async def dies(stream):
    await stream.send_all(http(200, b"x" * 100)[:-50])


@attrs.define
class ModelServer:
    """A reply is a `Says`, bytes, or an async function of the stream. The last one repeats."""

    url: str = ""
    replies: list = attrs.Factory(lambda: [Says("Hello")])
    seen: list = attrs.Factory(list)

    def config(self, provider="openai", **more):
        """The keys that point a node here."""
        url = self.url + "/v1" * provider.startswith("openai")
        return {"provider": provider, "model": "m", "baseUrl": url} | more

    async def _talk(self, stream):
        with contextlib.suppress(trio.BrokenResourceError, h11.RemoteProtocolError):
            while raw := await read_request(stream):
                request = Request(
                    raw.target, raw.headers, json.loads(raw.body), trio.current_time()
                )
                self.seen.append(request)
                if callable(reply := self._reply_to(request)):
                    return await reply(stream)
                await stream.send_all(reply)
        return None

    def _reply_to(self, request):
        try:
            check, write = _APIS[request.path]
            assert request.headers["content-type"] == "application/json"
            assert request.body["model"]
            check(request)
        except (AssertionError, LookupError, TypeError, ValueError) as error:
            return http(400, {"error": f"the request has the wrong shape: {error!r}"})
        reply = self.replies.pop(0) if self.replies[1:] else self.replies[0]
        if not isinstance(reply, Says):
            return reply
        ids = (f"c{len(self.seen)}-{index}" for index in range(len(reply.calls)))
        return http(
            200, write(reply, [(*c, id)[:3] for c, id in zip(reply.calls, ids, strict=True)])
        )


def _check_openai(request):
    body, unanswered = request.body, set()
    assert body.keys() <= {"model", "messages", "tools", "temperature", "max_tokens"}, body.keys()
    assert body["messages"] and body.get("tools") != [], "an empty list"
    for message in body["messages"]:
        assert message["role"] in ("system", "user", "assistant", "tool"), "an unknown role"
        assert isinstance(message["content"], str), "content is text"
        if message["role"] == "tool":
            unanswered.remove(message["tool_call_id"])
            continue
        assert not unanswered, "a tool call has no result"
        for call in message.get("tool_calls", ()):
            assert call["type"] == "function" and call["function"]["name"], "not a function"
            assert isinstance(json.loads(call["function"]["arguments"]), dict), "bad arguments"
            unanswered.add(call["id"])
    assert not unanswered, "a tool call has no result"
    for tool in body.get("tools", ()):
        assert tool["type"] == "function" and tool["function"]["name"], "not a function"
        assert tool["function"]["parameters"]["type"] == "object", "not an object's schema"


def _openai_reply(says, calls):
    message = {"role": "assistant", "content": says.text or None}
    if says.stop == "refused":
        message |= {"content": None, "refusal": says.text}
    if calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": tool, "arguments": _text(given)}}
            for tool, given, id in calls
        ]
    finish = "length" if says.stop == "cut" else "tool_calls" if calls else "stop"
    reply = {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}
    if says.usage:
        reply["usage"] = dict(zip(("prompt_tokens", "completion_tokens"), says.usage, strict=True))
    return {"id": "r", "object": "chat.completion", "created": 0, "model": "m"} | reply


def _text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _check_anthropic(request):
    body, unanswered = request.body, set()
    assert body.keys() <= {"model", "messages", "tools", "temperature", "max_tokens", "system"}
    assert request.headers["anthropic-version"] and body["max_tokens"] > 0 and body["messages"]
    for message in body["messages"]:
        assert message["role"] in ("user", "assistant") and message["content"], "a bad message"
        blocks = message["content"]
        assert all(each["text"].strip() for each in blocks if each["type"] == "text"), "no text"
        results = {each["tool_use_id"] for each in blocks if each["type"] == "tool_result"}
        assert results == unanswered, "each tool call needs its result in the next message"
        uses = [each for each in blocks if each["type"] == "tool_use"]
        assert all(each["name"] and isinstance(each["input"], dict) for each in uses), "bad input"
        unanswered = {each["id"] for each in uses}
    assert not unanswered, "a tool call has no result"
    for tool in body.get("tools", ()):
        assert tool["name"] and tool["input_schema"]["type"] == "object", "a bad tool"


def _anthropic_reply(says, calls):
    content = [{"type": "text", "text": says.text}] * bool(says.text) + [
        {"type": "tool_use", "id": id, "name": tool, "input": given} for tool, given, id in calls
    ]
    stops = {"cut": "max_tokens", "refused": "refusal", "end": "tool_use" if calls else "end_turn"}
    reply = {"content": content, "stop_reason": stops[says.stop]}
    if says.stop == "refused":
        reply |= {"content": [], "stop_details": {"type": "refusal", "explanation": says.text}}
    if says.usage:
        reply["usage"] = dict(zip(("input_tokens", "output_tokens"), says.usage, strict=True))
    return {"id": "r", "type": "message", "role": "assistant", "model": "m"} | reply


def _check_systemone(request):
    body = request.body
    assert body.keys() <= {"model", "state", "questions", "keep_alive", "options"}, body.keys()
    assert isinstance(body["state"], str) and body["questions"], "no state or no question"
    for question in body["questions"].values():
        assert isinstance(question["instructions"], str), "no instructions"
        if question["type"] == "noul":
            assert "criteria" not in question, "a yes/no question has no criteria"
        else:
            kind = {"choice": dict, "score": list}[question["type"]]
            assert isinstance(question["criteria"], kind) and len(question["criteria"]) > 1


_APIS = {
    "/v1/chat/completions": (_check_openai, _openai_reply),
    "/v1/messages": (_check_anthropic, _anthropic_reply),
    "/v1/systemone": (_check_systemone, None),
}


async def start_model_server(nursery):
    server = ModelServer()
    [listener] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    server.url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
    await nursery.start(trio.serve_listeners, server._talk, [listener])
    return server
