"""Requests that no careful client sends. None may give a 500 or forge a log line."""

import codecs
import contextlib
import json
import logging
import re

import pytest
import trio

from tests.helpers import chain
from tests.http.replies import connect, field_errors, head, read_reply, refused, send_raw
from tests.http.samples import WAITING, outputs
from tests.http.servers import described, serving

START, JSON = "/api/workflow/start", {"Content-Type": "application/json"}
CHUNKED = JSON | {"Transfer-Encoding": "chunked"}
MEBIBYTE = 1 << 20


@pytest.fixture
async def api(engine, caplog):
    """Afterwards the server must still work, and its log must be calm and whole."""
    caplog.set_level(logging.INFO, "yukta")
    async with serving(engine) as client:
        await client.save(chain(), WAITING | {"workflowId": "waiting"})
        yield client
        assert (await client.finished(await client.start()))["status"] == "SUCCESS"
    for record in caplog.get_records("call"):
        assert record.levelno < logging.ERROR and record.getMessage().isprintable(), record


def start_with(payload, workflow=b"flow"):
    return b'{"sessionId": "test", "workflowId": "%b", "payload": %b}' % (workflow, payload)


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


BAD_BODIES = {
    "empty": b"",
    "blank": b" \n",
    "cut short": start_with(b"{}")[:-1],
    "two values": start_with(b"{}") * 2,
    "trailing comma": start_with(b"[1,]"),
    "a list": b"[]",
    "null": b"null",
    "NaN": start_with(b"NaN"),
    "infinity": start_with(b"-Infinity"),
    "too large a float": start_with(b"1e999"),
    "too many digits": start_with(b"9" * 100_000),
    "lone surrogate": start_with(rb'"\ud800"'),
    "lone surrogate in a key": rb'{"\udc00": 1}',
    "lone surrogate in a repeated key": rb'{"\udc00": 1, "\udc00": 2}',
    "not UTF-8": start_with(b'"\xff"'),
    "a raw line break": start_with(b'"a\nb"'),
    "deep": start_with(b"[" * 201 + b"]" * 201),
    "very deep": start_with(b"[" * 400_000 + b"]" * 400_000),
    "very deep objects": b'{"a":' * 150_000,
}


async def test_a_body_that_is_no_sound_json_is_refused(api):
    for fault, body in BAD_BODIES.items():
        for path in (START, "/api/sessions", "/api/sessions/validate"):
            reply = await api.post(path, content=body, headers=JSON)
            assert len(refused(reply, 400)["message"]) < 300, fault
        assert await api.data("GET", "/api/executions") == []


async def test_unusual_but_sound_json_arrives_whole(api):
    for body, payload in [
        (codecs.BOM_UTF8 + start_with('"é"'.encode()).replace(b", ", b",\r\n"), "é"),
        (start_with(rb'"\ud83d\ude00 \u0000"'), "\U0001f600 \0"),
        (start_with(b"%d" % 2**70), 2**70),
        (start_with(deep := b"[" * 199 + b"]" * 199), json.loads(deep)),
    ]:
        headers = {"Content-Type": "Application/JSON; charset=UTF-8"}
        id = (await api.data("POST", START, content=body, headers=headers))["executionId"]
        await api.finished(id)
        assert await outputs(api, id) == [payload]


def with_each_part_replaced(value, odd):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in items:
        inner = with_each_part_replaced(item, odd) if isinstance(item, dict | list) else ()
        for changed in [*([odd] if type(item) is not type(odd) else []), *inner]:
            copy = value.copy()
            copy[key] = changed
            yield copy


async def test_a_wrong_type_anywhere_is_a_field_error(api):
    for odd in [7, True, "text", [None], {"a": None}]:
        bodies = list(with_each_part_replaced(described(chain()) | {"tags": {"a": "b"}}, odd))
        assert len(bodies) > 8
        for body in bodies:
            assert field_errors(await api.post("/api/sessions", json=body))


async def test_a_reply_stays_small_however_much_is_wrong(api):
    for body in (
        {str(number): 0 for number in range(80_000)},
        {"x" * 900_000: 0},
        described(chain()) | {"workflows": {"x" * 500_000: {"nodes": [{}] * 50}}},
        described(
            chain(id="x" * 200_000)
            | {"nodes": [{"nodeId": str(n), "type": "?"} for n in range(50)]}
        ),
    ):
        reply = await api.post("/api/sessions", json=body)
        refused(reply, 400)
        assert len(reply.content) < MEBIBYTE


async def test_a_body_must_say_that_it_is_json(api):
    for kind in ("text/plain", "application/x-www-form-urlencoded", "multipart/form-data", ""):
        reply = await api.post(START, content=start_with(b"1"), headers={"Content-Type": kind})
        refused(reply, 415)


async def test_a_body_may_have_exactly_one_mebibyte(api):
    for extra, status in [(0, 202), (1, 413)]:
        body = start_with(b"1").ljust(MEBIBYTE + extra)
        assert (await api.post(START, content=body, headers=JSON)).status_code == status
        chunked = await send_raw(api, head(f"POST {START}", CHUNKED) + chunk(body) + chunk(b""))
        assert chunked.status_code == status


async def test_a_stated_length_over_the_limit_is_refused_without_its_body(api):
    refused(await send_raw(api, head(f"POST {START}", JSON | {"Content-Length": 10**15})), 413)


async def test_an_endless_body_is_cut_off(api):
    async def pour():
        with contextlib.suppress(trio.BrokenResourceError):
            while True:
                await stream.send_all(chunk(b" " * 65536))

    async with await connect(api) as stream:
        await stream.send_all(head(f"POST {START}", CHUNKED))
        with trio.fail_after(10):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(pour)
                reply = await read_reply(stream)
    assert reply is None or refused(reply, 413)


async def test_what_is_not_http_gets_a_4xx_or_a_close(api):
    for request in [
        b"\x16\x03\x01\x02\x00\x01\r\n\r\n",
        b"GET /\r\n\r\n",
        b"GET /api/sessions HTTP/1.0\r\n\r\n",
        head("GET /api/sessions", {"Host": None}),
        head("GET /api/sessions", {"Host": "\xff"}),
        head("GET /api/sessions", {"host": "else.test"}),
        head("GET /api/sessions", {"X-Odd": "a\0b"}),
        head("GET /api/sessions", {"Bad Name": "x"}),
        head("GET /api/sessions", {"X-Long": "x" * 200_000}),
        head("GET /api/\xe9"),
        head("GET /api/\x1b[2J"),
        head("GET *"),
        head("OPTIONS *"),
        head("GET ?"),
        head("BREW /api/sessions"),
        head("GET /api/sessions", {"Connection": "Upgrade", "Upgrade": "websocket"}),
        head(f"POST {START}", {"Content-Length": -1}),
        head(f"POST {START}", {"Content-Length": "9" * 5000}),
        head(f"POST {START}", CHUNKED) + b"zz\r\n",
    ]:
        reply = await send_raw(api, request)
        assert reply is None or 400 <= reply.status_code < 500, request[:80]


class TestWhatReachesTheStore:
    @pytest.fixture
    def store(self, each_store):
        return each_store

    async def test_odd_text_in_a_path_or_query_stays_text(self, api):
        id = await api.start(workflow="waiting")
        for text in ["%0AERROR%20forged", "%00", "%ff", "%ED%A0%80", "%", "%2F", "{0}", "x" * 9000]:
            for request_line in [
                "GET /@",
                "GET /api/sessions/@",
                "GET /api/plugins/@",
                "GET /api/executions/@",
                "GET /swagger-ui/@",
                "GET /api/executions?cursor=@",
                "GET /api/executions?since=@",
                "POST /hooks/@/@",
                "POST /api/sessions/test/workflows/flow/rollback?version=@",
                f"POST /api/executions/{id}/nodes/@/pause",
                f"POST /api/executions/{id}/nodes/wait/signal?name=@&decision=@",
            ]:
                reply = await send_raw(api, head(request_line.replace("@", text)))
                assert reply.status_code in (400, 404, 409), (request_line, text[:20], reply.text)
            query = f"text={text}&workflowId={text}&sessionId={text}&executionId={text}"
            for path in ("/api/executions", "/api/control/audit"):
                assert (await send_raw(api, head(f"GET {path}?{query}"))).json()["data"] == []

    async def test_extreme_numbers_and_times_are_no_failure(self, api):
        await api.finished(id := await api.start())
        results = f"/api/sessions/test/executions/{id}/results?afterCursor="
        paths = [
            f"{start}{number}"
            for start in (results, "/api/executions?limit=")
            for number in ("9" * 18, "9" * 5000, "-1", "٣")
        ]
        paths += [
            f"/api/executions?{bound}={time}"
            for bound in ("since", "until")
            for time in (
                "0001-01-01T00:00:00%2B23:59",
                "9999-12-31T23:59:59-23:59",
                "0001-01-02",
                "9999-12-30",
            )
        ]
        for path in paths:
            assert (await api.get(path)).status_code in (200, 400), path[:100]


async def test_line_breaks_in_names_and_reasons_forge_no_log_line(api):
    forged = "x\nERROR forged\x1b[2J"
    flow = chain(WAITING["nodes"][1] | {"nodeId": forged}, id=forged)
    for session in (forged, "plain"):
        saving = await api.post("/api/sessions", json=described(flow, id=session))
        if saving.is_success:
            id = await api.start(workflow=forged, session=session)
            await api.data("POST", f"/api/executions/{id}/stop", params={"reason": forged})
        else:
            refused(saving, 400)
    id = await api.start(workflow="waiting")
    await api.data(
        "POST",
        f"/api/executions/{id}/nodes/wait/stop",
        params={"reason": forged, "immediate": True},
    )
    await api.finished(id)


async def logged(caplog, pattern):
    with trio.fail_after(10):
        while not re.search(pattern, caplog.text):
            await trio.sleep(0.005)


@pytest.mark.parametrize("chunked", [False, True])
async def test_a_client_that_vanishes_in_its_body_starts_nothing(api, caplog, chunked):
    body = start_with(b"1")
    headers = CHUNKED if chunked else JSON | {"Content-Length": len(body) + 1}
    async with await connect(api) as stream:
        await stream.send_all(head(f"POST {START}", headers) + (chunk(body) if chunked else body))
    await logged(caplog, f"POST {START} -> 4")
    assert await api.data("GET", "/api/executions") == []


@pytest.mark.parametrize("settings", [{"yukta.limits.max-streams": 1}])
async def test_a_client_that_vanishes_while_it_waits_leaves_its_run_and_frees_its_place(
    api, caplog
):
    body, prefer = start_with(b"1", b"waiting"), JSON | {"Prefer": "wait=100"}
    async with await connect(api) as stream:
        await stream.send_all(head(f"POST {START}", prefer | {"Content-Length": len(body)}) + body)
        [wait] = await api.until("/api/approvals", len)
        refused(await api.post(START, content=body, headers=prefer), 429)
    await logged(caplog, f"POST {START} -> 499")
    assert await api.data("GET", "/api/approvals") == [wait]
    assert (await api.post(START, content=start_with(b"1"), headers=prefer)).status_code == 200
