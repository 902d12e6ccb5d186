"""HTTP_REQUEST and NOTIFY_TERMINAL, against a real server, and the egress rules."""

import base64
import gzip
import json
import logging
import socket
from pathlib import Path

import pytest
import trio

import yukta
from tests.helpers import chain, node, results, start, workflow
from tests.plugins.single_node import assert_refused, failure, messages, payloads
from tests.plugins.web_server import reply, start_web_server

RETRY = {"retry": {"maxAttempts": 2, "backoffMs": 1}}
MARKER = "s3cr3t/marker+value"


@pytest.fixture
async def server(nursery):
    return await start_web_server(nursery)


def call(url, **config):
    return node("call", "HTTP_REQUEST", url=url, **config)


def notifying(url, **config):
    return workflow([node("in", "API_TRIGGER"), node("tell", "NOTIFY_TERMINAL", url=url, **config)])


@pytest.mark.parametrize(
    ("answer", "body"),
    [
        (reply(201, {"a": [1]}), {"a": [1]}),
        (reply(201, b"\xef\xbb\xbf[1]", content_type="application/problem+json"), [1]),
        (reply(201, b"{broken", content_type="application/json"), "{broken"),
        (reply(201, b"[NaN]", content_type="application/json"), "[NaN]"),
        (reply(201, b"caf\xe9", content_type="text/plain; charset=ISO-8859-1"), "café"),
        (reply(201, gzip.compress(b"packed", mtime=0), content_encoding="gzip"), "packed"),
        (reply(201), ""),
    ],
)
async def test_a_reply_becomes_the_payload(engine, server, answer, body):
    server.replies = [answer.replace(b"\r\n", b"\r\nX-Twice: 1\r\nX-Twice: 2\r\n", 1)]
    [message] = (await messages(engine, call(server.url), {}))["default"]
    assert message["payload"].items() >= {"status": 201, "success": True, "body": body}.items()
    assert (message["payload"]["headers"]["x-twice"], message["metadata"]["status"]) == ("1", 201)


async def test_a_binary_reply_is_base64_and_holds_no_secret(engine, server, monkeypatch):
    monkeypatch.setenv("YUKTA_SECRET_KEY", MARKER)
    for data, kind in ((b"%PDF", "application/pdf"), (b"\xff\x80" + MARKER.encode(), "text/plain")):
        server.replies = [reply(200, data, content_type=kind)]
        [got] = await results(engine, chain(call(server.url, headers={"k": "decrypted:key"})))
        assert got["bodyEncoding"] == "base64"
        assert base64.b64decode(got["body"]) == data.replace(MARKER.encode(), b"decrypted:key")


async def test_values_stay_values_in_the_url_and_the_headers(engine, server):
    headers = {"X-Name": "${payload.name}", "X-Missing": "${payload.nope}"}
    subject = call(
        server.url + "/a/${payload.id}?q=${payload.name}", method="delete", headers=headers
    )
    await payloads(engine, subject, {"id": "../x?y", "name": "a&b=é #"})
    [seen] = server.seen
    assert (seen.method, seen.target) == ("DELETE", "/a/..%2Fx%3Fy?q=a%26b%3D%C3%A9%20%23")
    assert (seen.headers["x-name"], "x-missing" in seen.headers) == ("a&b=é #", False)
    assert "'..'" in await failure(engine, subject, {"id": ".."})
    assert "resolved to nothing" in await failure(engine, subject, {})
    assert "resolved to nothing" in await failure(engine, subject, {"id": ""})
    assert "line break" in await failure(engine, subject, {"id": 1, "name": "a\r\nX-Admin: 1"})
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("body", "content_type", "sent"),
    [
        ({"v": "${payload.v}", "n": "${payload.n}"}, None, '{"v":"a\\", \\"b&<","n":2}'),
        ('{"v": "<${payload.v}>", "n": ${payload.n}}', None, '{"v": "<a\\", \\"b&<>", "n": 2}'),
        ('{"q\\"": ${payload.v}}', "application/json", '{"q\\"": "a\\", \\"b&<"}'),
        ("${payload}", None, '{"v":"a\\", \\"b&<","n":2}'),
        ("v=${payload.v}", "application/x-www-form-urlencoded", "v=a%22%2C+%22b%26%3C"),
        ("<v>${payload.v}</v>", "text/xml", "<v>a&quot;, &quot;b&amp;&lt;</v>"),
        ("say ${payload.v}", "text/plain", 'say a", "b&<'),
    ],
)
async def test_values_stay_values_in_the_body(engine, server, body, content_type, sent):
    headers = {"Content-Type": content_type} if content_type else {}
    subject = call(server.url, method="POST", body=body, headers=headers)
    await payloads(engine, subject, {"v": 'a", "b&<', "n": 2})
    assert server.seen[0].body.decode() == sent
    assert server.seen[0].headers["content-type"] == (content_type or "application/json")


async def test_connections_are_pooled_and_cookies_are_not_kept(engine, server):
    server.replies = [reply(set_cookie="who=me")]
    for _ in range(3):
        await payloads(engine, call(server.url.replace("://", "://me:p%40ss@")), {})
    assert server.connections == 1
    assert {(s.headers.get("cookie"), s.headers["authorization"]) for s in server.seen} == {
        (None, "Basic bWU6cEBzcw==")
    }


async def dies(stream):
    await stream.send_all(reply(200, b"0123456789")[:-5])


async def endless(stream):
    await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
    while True:
        await stream.send_all(b"x" * 65536)


async def trickles(stream):
    await stream.send_all(b"HTTP/1.1 200 OK\r\n\r\n")
    while True:
        await stream.send_all(b"x")
        trio.lowlevel.current_clock().jump(1)
        await trio.sleep(0.01)


@pytest.mark.parametrize("settings", [{"yukta.egress.max-reply-size": "1MB"}])
@pytest.mark.parametrize(
    ("answer", "words", "attempts"),
    [
        (reply(404, b"no such\nthing"), "RequestRefused: HOST answered 404: no such thing", 1),
        (reply(302, location="/elsewhere"), "redirects are not followed", 1),
        (reply(408), "answered 408", 2),
        (reply(429), "answered 429", 2),
        (reply(503), "ServiceFailed", 2),
        (dies, "ConnectionError: lost the connection", 2),
        (b"not HTTP\r\n\r\n", "ConnectionError", 2),
        (trickles, "TimeoutError: HOST did not answer within 30 s", 2),
        (reply(200, b"not gzip", content_encoding="gzip"), "cannot be decompressed", 2),
        (endless, "yukta.egress.max-reply-size", 1),
        (reply(200, gzip.compress(bytes(5 << 20)), content_encoding="gzip"), "larger than", 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_failure_is_tried_again_only_if_that_could_help(
    engine, server, running_clock, answer, words, attempts
):
    server.replies = [answer]
    subject = call(server.url, timeout=30, engine=RETRY)
    words = words.replace("HOST", server.url.removeprefix("http://"))
    assert words in await failure(engine, subject, {})
    assert len(server.seen) == attempts


async def test_retry_after_is_honoured(engine, server):
    server.replies = [reply(429, retry_after=120)]
    with engine.events(types=[yukta.events.WorkFailed]) as feed:
        run = await start(engine, chain(call(server.url, engine=RETRY)))
        failed = await anext(feed)
    assert (failed.retry_at - failed.time).total_seconds() == pytest.approx(120, abs=1)
    await run.stop("CANCEL")


async def test_failures_can_be_routed(engine, server):
    server.replies = [reply(500, {"why": "oops"})]
    routing = {"failureMode": "CONTINUE", "routeByStatus": True}
    [answered] = (await payloads(engine, call(server.url, **routing), {}, "success failure"))[
        "failure"
    ]
    assert (answered["status"], answered["body"]) == (500, {"why": "oops"})
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        subject = call(f"http://{address}", **routing)
        [refused] = (await payloads(engine, subject, {}, "success failure"))["failure"]
    assert refused["status"] == 0
    assert refused["body"] == f"cannot reach {address}: Connection refused"


async def test_what_is_constant_is_checked_at_validation(engine):
    subject = call("ftp://host", method="FETCH", timeout=0, routeByStatus=True)
    expected = {"url": "http(s)", "method": "one of", "timeout": "above 0", "routeByStatus": "CONT"}
    await assert_refused(engine, subject, expected)
    await assert_refused(engine, notifying("http://chat.example/x"), {"url": "https"})
    await assert_refused(engine, notifying("https://${payload.h}/"), {"url": "message data"})


class FakeNetwork(trio.abc.HostnameResolver, trio.abc.SocketFactory):
    """Resolves every name to `addresses`, and notes where a socket would connect. Sends nothing."""

    def __init__(self):
        self.addresses, self.dialled = [], []

    async def getaddrinfo(self, host, port, *_, **__):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (a, port)) for a in self.addresses]

    async def getnameinfo(self, sockaddr, flags):
        raise OSError

    def socket(self, *_):
        return self

    async def connect(self, address):
        self.dialled.append(address[:2])
        raise OSError(101, "Nothing is sent")

    def close(self):
        pass


@pytest.fixture
async def network():
    fake = FakeNetwork()
    trio.socket.set_custom_hostname_resolver(fake)
    trio.socket.set_custom_socket_factory(fake)
    return fake


INNER = ["127.0.0.1", "10.1.2.3", "169.254.1.1", "100.64.0.1", "0.0.0.0", "::1", "fe80::1"]
PUBLIC = "93.184.215.14"


@pytest.mark.parametrize("address", [*INNER, "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"])
@pytest.mark.parametrize("url", ["${payload.url}", "https://${payload.host}/x"])
async def test_a_host_from_a_message_may_not_be_an_inner_one(engine, network, url, address):
    network.addresses = [PUBLIC, address]
    error = await failure(engine, call(url), {"url": "https://a.example/", "host": "a.example"})
    assert "yukta.egress.allowed-hosts" in error
    assert network.dialled == []


async def test_such_a_host_is_called_at_the_address_that_was_checked(engine, network):
    network.addresses = [PUBLIC]
    assert "cannot reach a.example" in await failure(
        engine, call("${payload}"), "https://a.example/"
    )
    assert network.dialled == [(PUBLIC, 443)]


@pytest.mark.parametrize(
    "config",
    [
        {"headers": {"Authorization": "Bearer ${decrypted:key}"}},
        {"headers": {"X-Whatever": "a literal key"}},
        {"body": {"key": "decrypted:key"}},
        {"url": "https://${payload}/?key=${decrypted:key}"},
    ],
)
async def test_such_a_host_gets_no_secret(engine, network, monkeypatch, config):
    monkeypatch.setenv("YUKTA_SECRET_KEY", MARKER)
    network.addresses = [PUBLIC]
    subject = node("call", "HTTP_REQUEST", **{"url": "https://${payload}/"} | config)
    assert "may carry no secret" in await failure(engine, subject, "a.example")
    assert network.dialled == []


@pytest.mark.parametrize("settings", [{"yukta.egress.allowed-hosts": "127.0.0.1, *.example"}])
async def test_the_allowed_hosts_are_trusted_and_all_others_refused(engine, server):
    await payloads(engine, call("${payload}", headers={"X-Key": "literal"}), server.url)
    assert server.seen[0].headers["x-key"] == "literal"
    assert "is not in" in await failure(engine, call("${payload}"), "http://localhost:1/")
    await assert_refused(engine, call("https://api.example/"), {})
    await assert_refused(engine, call("https://example.invalid/"), {"url": "is not in"})


async def test_a_proxy_gets_the_calls_for_other_hosts(server):
    async with yukta.open_engine(":memory:", settings={"yukta.egress.proxy": server.url}) as engine:
        await payloads(engine, call("http://a.invalid/x"), {})
    assert server.seen[0].target == "http://a.invalid/x"


async def test_a_notification_is_posted_for_each_message(engine, server):
    for payload in ({"text": "hello"}, {"n": 1}):
        assert await results(engine, notifying(server.url), payload) == [payload]
    await results(engine, notifying(server.url, text="${payload}"))
    texts = [json.loads(seen.body)["text"] for seen in server.seen]
    assert texts == ["hello", '{"n":1}', "${payload}"]
    server.replies = [reply(500)]
    run = await start(engine, notifying(server.url, failureMode="CONTINUE"))
    assert await run.wait() == "SUCCESS"
    assert "answered 500" in (await run.logs())[0].text


@pytest.mark.parametrize("kind", ["request", "continued", "notification"])
async def test_a_secret_that_the_server_echoes_is_kept_nowhere(
    database, server, monkeypatch, caplog, kind
):
    monkeypatch.setenv("YUKTA_SECRET_KEY", MARKER)
    caplog.set_level(logging.DEBUG)
    server.replies = [reply(401, f"{'x' * 290}{MARKER} is wrong".encode(), x_echo=MARKER)]
    url = server.url + "/${decrypted:key}"
    config = {"headers": {"X-Key": "decrypted:key"}}
    config |= {"failureMode": "CONTINUE"} if kind == "continued" else {}
    async with yukta.open_engine(database) as engine:
        heard = []
        engine.observe(heard.append, types=[yukta.events.Event])
        run = await start(
            engine, notifying(url) if kind == "notification" else chain(call(url, **config))
        )
        assert await run.wait() == ("SUCCESS" if kind == "continued" else "FAILURE")
        told = heard, await run.progress(), await run.logs(), await run.results(partial=True)
    assert "s3cr3t" in server.seen[0].target
    assert "s3cr3t" not in repr(told) + caplog.text
    assert b"s3cr3t" not in Path(database).read_bytes()
