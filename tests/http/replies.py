"""What every reply must look like, and requests written byte by byte."""

import contextlib
import http
import re

import httpx2
import trio

ZONED = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
UNKNOWN_RUN = "01900000-0000-7000-8000-000000000000"


def _envelope(reply, status):
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/json"
    assert reply.headers["x-request-id"]
    body = reply.json()
    assert ZONED.fullmatch(body.pop("timestamp"))
    assert body.pop("status") == status
    return body


def accepted(reply, message, status=200):
    """The data of a success."""
    body = _envelope(reply, status)
    assert body.pop("message") == message
    assert body.keys() <= {"data"} and None not in body.values()
    return body.get("data")


def refused(reply, status, message=None):
    """The envelope of a failure."""
    body = _envelope(reply, status)
    assert body.keys() - {"errors"} == {"message", "error", "path"}
    assert body["error"] == http.HTTPStatus(status).phrase
    assert body.get("errors") != []
    assert body["message"] and message in (None, body["message"])
    assert ("retry-after" in reply.headers) == (status in (429, 503))
    return body


def field_errors(reply, message="Validation failed"):
    return {each["field"]: each["message"] for each in refused(reply, 400, message)["errors"]}


def has(data, **fields):
    """Replies may have more fields than those that clients read."""
    assert {name: data.get(name, ...) for name in fields} == fields, data


def tasks(progress):
    return {task["nodeId"]: task for task in progress["tasks"]}


def head(request_line, headers=None):
    named = {"Host": "localhost"} | (headers or {})
    lines = [f"{name}: {value}" for name, value in named.items() if value is not None]
    return "\r\n".join([f"{request_line} HTTP/1.1", *lines, "", ""]).encode("latin-1")


async def read_reply(stream):
    """None if the server just closes. Of a reply that states no length, only the head is read."""
    received = b""
    with trio.fail_after(10), contextlib.suppress(trio.BrokenResourceError):
        async for part in stream:
            received += part
            start, blank_line, body = received.partition(b"\r\n\r\n")
            status_line, *lines = start.decode("latin-1").split("\r\n")
            if blank_line:
                headers = dict(line.split(": ", 1) for line in lines)
                if len(body) >= int(headers.get("content-length", 0)):
                    return httpx2.Response(
                        int(status_line.split()[1]), headers=headers, content=body
                    )
    return None


async def connect(api):
    return await trio.open_tcp_stream("127.0.0.1", api.port)


async def send_raw(api, request):
    async with await connect(api) as stream:
        await stream.send_all(request)
        return await read_reply(stream)
