"""The WebSocket's protocol: subscriptions, bad input, limits and access."""

import base64
import json

import pytest
import trio
import trio.testing

import yukta
from tests.helpers import chain, node, session, start, workflow
from tests.http.servers import serving
from tests.http.websockets import HANDSHAKE, UPGRADE, connect, handshake

WAITING = chain(node("ask", "WAIT_FOR_SIGNAL", signal="go"))
STARTS = ["flow_started"]
ECHO = yukta.node(type="ECHO", pure=True)(lambda payload: payload)


async def finished(engine, flow=None, payload=None):
    run = await start(engine, flow or chain(), payload)
    await run.wait()
    return run


async def test_it_is_silent_until_asked_and_acknowledges_without_state(engine, api):
    async with connect(api) as socket:
        await finished(engine)
        assert await socket.so_far() == []
        await socket.send("subscribe", sub_id="a", colour="unknown fields are ignored")
        assert await socket.next() == {"type": "subscribed", "sub_id": "a", "items": None}
        assert await socket.so_far() == []


async def test_aggregates_are_prefixes_of_whole_segments(engine, api):
    run = await start(engine, WAITING)
    wanted = {
        "all": [],
        "empty prefix": [[]],
        "flows": [["flow"]],
        "one": [["flow", run.id]],
        "overlapping": [["flow"], ["flow", run.id], ["flow", run.id]],
        "catalog": [["catalog"]],
        "half an id": [["flow", run.id[:-1]]],
        "half a word": [["flo"], ["cat"]],
        "too long": [["flow", run.id, "ask"], ["catalog", "ECHO"]],
        "cluster": [["cluster"]],
    }
    async with connect(api) as socket:
        for id, aggregates in wanted.items():
            await socket.subscribe(
                *aggregates, id=id, event_types=["flow_failed", "flow_completed", "step_registered"]
            )
        await run.stop("CANCEL")
        other = await finished(engine)
        engine.register(ECHO)
        heard = {}
        for frame in await socket.so_far():
            heard.setdefault(frame["sub_id"], []).append(frame["id"])
    flows = [["flow", run.id], ["flow", other.id]]
    assert heard == {
        "all": [*flows, ["catalog"]],
        "empty prefix": [*flows, ["catalog"]],
        "flows": flows,
        "one": flows[:1],
        "overlapping": flows,
        "catalog": [["catalog"]],
    }


@pytest.mark.parametrize("types", [["flow"], ["FLOW_STARTED"], ["no_such_event"]])
async def test_event_types_are_exact_names(engine, api, types):
    async with connect(api) as socket:
        await socket.subscribe(event_types=[*types, "flow_completed"])
        await finished(engine)
        assert [frame["type"] for frame in await socket.so_far()] == ["flow_completed"]


async def test_an_id_used_again_replaces_its_subscription_and_unsubscribe_ends_it(engine, api):
    async def heard():
        await finished(engine)
        return sorted((frame["sub_id"], frame["type"]) for frame in await socket.so_far())

    async with connect(api) as socket:
        await socket.subscribe(event_types=STARTS)
        await socket.subscribe(id="b", event_types=STARTS)
        assert await heard() == [("a", "flow_started"), ("b", "flow_started")]
        await socket.subscribe(event_types=["flow_completed"])
        assert await heard() == [("a", "flow_completed"), ("b", "flow_started")]
        for id in ("a", "never used"):
            await socket.send("unsubscribe", sub_id=id)
            assert await socket.next() == {"type": "unsubscribed", "sub_id": id}
        assert await heard() == [("b", "flow_started")]


async def test_state_has_an_item_for_each_id_in_order_but_none_for_an_unknown_flow(engine, api):
    run = await finished(engine)
    ids = [["cluster"], ["flow", "unknown"], ["flow"], ["flow", run.id], ["other"], ["catalog"]]
    async with connect(api) as socket:
        items = await socket.subscribe(*ids, include_state=True, event_types=["nothing"])
        assert await socket.subscribe(include_state=True) == []
    assert [item["id"] for item in items] == ids[:1] + ids[2:]
    cluster, flows, flow, other, catalog = items
    assert [(each["data"], each["sequence"]) for each in (flows, other)] == [(None, 0)] * 2
    assert (flow["data"]["id"], flow["data"]["status"]) == (run.id, "completed")
    assert catalog["data"].keys() == {"steps", "attributes", "last_updated"}
    assert catalog["data"]["steps"].keys() == {each.type for each in engine.catalogue()}
    [server] = cluster["data"]["nodes"].values()
    assert server["health"]["MAPPER"] == {"status": "healthy"}
    assert server["last_seen"] and cluster["data"]["last_updated"]


def subscription(**data):
    return json.dumps({"type": "subscribe", "data": data})


BAD_INPUT = [
    ("{", "truncated"),
    ("", "truncated"),
    ("[]", "object"),
    (b"\xff\xfe", "malformed"),
    ('{"data": {"sub_id": "a"}}', "type"),
    ('{"type": "dance", "data": {"sub_id": "a"}}', "dance"),
    ('{"type": "subscribe"}', "data"),
    ('{"type": "unsubscribe", "data": {}}', "sub_id"),
    ('{"type": "subscribe", "x": ' + "[" * 60_000, ""),
    (subscription(), "sub_id"),
    (subscription(sub_id=""), "sub_id"),
    (subscription(sub_id=7), "sub_id"),
    (subscription(sub_id="\ud800"), ""),
    (subscription(sub_id="a", aggregate_ids=["flow"]), "aggregate_ids"),
    (subscription(sub_id="a", event_types="flow_started"), "event_types"),
    (subscription(sub_id="a", include_state="yes"), "include_state"),
    (subscription(sub_id="a", aggregate_ids=[[]] * 10_001), "At most 10000"),
]


async def test_bad_input_gets_an_error_and_changes_nothing(engine, api):
    async with connect(api) as socket:
        await socket.subscribe(event_types=STARTS)
        for text, cause in BAD_INPUT:
            await socket.connection.send_message(text)
            reply = await socket.next()
            assert reply["type"] == "error" and cause in reply["message"], text[:80]
        await finished(engine)
        assert [frame["type"] for frame in await socket.so_far()] == STARTS


@pytest.mark.parametrize("filler", ["x", "é"])
async def test_a_message_over_64_kib_closes_the_socket(api, filler):
    def of_size(size):
        start = b'{"type": "subscribe", "data": {"sub_id": "a"}, "x": "'
        filled = start + filler.encode() * ((size - len(start) - 2) // len(filler.encode()))
        return (filled + b'"}').ljust(size).decode()

    async with connect(api) as socket:
        await socket.connection.send_message(of_size(65_536))
        assert (await socket.next())["type"] == "subscribed"
        await socket.connection.send_message(of_size(65_537))
        assert await socket.rest() == ([], 1009)


async def test_a_reader_that_stops_is_disconnected_and_never_skipped(engine, api, monkeypatch):
    monkeypatch.setattr("yukta_http.websocket.connection._QUEUE_BYTES", 8 << 20)
    flow = yukta.Workflow("flow")
    flow.input.then(lambda count: (yield from ["x" * 100_000] * count)).then(len).output()
    async with connect(api) as slow, connect(api) as other:
        await slow.subscribe()
        await other.subscribe(event_types=["flow_completed"])
        await finished(engine, flow, 100)
        assert (await other.next())["type"] == "flow_completed"
        frames, code = await slow.rest()
    assert code == 1013
    assert frames and [frame["sequence"] for frame in frames] == list(range(len(frames)))


async def test_a_client_is_pinged_and_dropped_if_it_never_answers(mock_clock, api):
    mock_clock.rate = 1
    async with connect(api) as alive, await trio.open_tcp_stream("127.0.0.1", api.port) as mute:
        await mute.send_all(UPGRADE + HANDSHAKE + b"\r\n")
        heard = await mute.receive_some()
        assert heard.startswith(b"HTTP/1.1 101")
        for seconds in (0, 55, 6):
            mock_clock.jump(seconds)
            await trio.testing.wait_all_tasks_blocked(0.02)
        with trio.fail_after(5):
            heard += b"".join([part async for part in mute])
        assert heard.endswith(b"\x89\0")
        assert await alive.so_far() == []


async def test_a_socket_tells_of_the_last_work_and_ends_with_its_engine(each_store):
    begun, flow = trio.Event(), yukta.Workflow("flow")

    async def work(_):
        begun.set()
        await trio.sleep(0.05)
        return "done"

    async def listen(task_status):
        async with serving(engine) as api, connect(api) as socket:
            await socket.subscribe()
            task_status.started()
            frames, code = await socket.rest()
        assert [frame["type"] for frame in frames[-2:]] == ["flow_completed", "flow_deactivated"]
        assert (frames[-2]["data"]["result"], code) == ({"out": "done"}, 1001)

    flow.input.then(work).output(id="out")
    async with trio.open_nursery() as nursery, yukta.open_engine(each_store) as engine:
        await nursery.start(listen)
        await start(engine, flow)
        await begun.wait()


async def test_a_page_of_another_origin_cannot_listen_to_a_server_without_keys():
    settings = {"yukta.allowed-origins": "https://ui.example"}
    async with yukta.open_engine(":memory:", settings=settings) as engine, serving(engine) as api:
        origins = [api.url, "https://ui.example", "https://other.example", "null"]
        statuses = [await handshake(api, headers={"Origin": each}) for each in origins]
    assert statuses == [101, 101, 403, 403]


KEY = "viewer?key>>~~"
KEYS = {"yukta.api-keys": [{"key": KEY}, {"key": "limited", "role": "ADMIN", "sessions": ["test"]}]}


def as_protocol(key):
    return "yukta.key." + base64.urlsafe_b64encode(key.encode()).decode().rstrip("=")


@pytest.mark.parametrize("settings", [KEYS])
async def test_a_key_comes_as_a_header_or_a_subprotocol_and_never_in_the_url(api):
    assert await handshake(api, headers={"Authorization": f"Bearer {KEY}"}) == 101
    assert await handshake(api, headers={"X-API-Key": KEY, "Origin": "https://ui.example"}) == 101
    for offered in ([as_protocol(KEY)], [as_protocol(KEY), "yukta"]):
        async with connect(api, subprotocols=offered) as socket:
            assert socket.connection.subprotocol == offered[-1]
            assert await socket.subscribe() is None
    assert await handshake(api) == 401
    assert await handshake(api, headers={"X-API-Key": "wrong"}) == 401
    assert await handshake(api, path="/engine/ws?key=limited&api_key=limited") == 401
    for protocol in (as_protocol("wrong"), "yukta.key.", "yukta.key.a", "yukta"):
        assert await handshake(api, subprotocols=[protocol]) == 401


@pytest.mark.parametrize("settings", [KEYS])
async def test_a_key_that_is_limited_to_sessions_sees_only_their_runs(engine, api):
    theirs = await (await engine.load(session(WAITING, id="other"))).start("flow")
    ours = await start(engine, WAITING)
    ids = [["flow", theirs.id], ["flow", ours.id], ["catalog"], ["cluster"]]
    async with connect(api, headers={"X-API-Key": "limited"}) as socket:
        items = await socket.subscribe(*ids, include_state=True)
        assert [item["id"] for item in items if item["data"]] == [["flow", ours.id]]
        await socket.so_far()
        await socket.subscribe(id="all")
        engine.register(ECHO)
        for run in (theirs, ours):
            await run.stop("CANCEL")
        heard = {(frame["sub_id"], *frame["id"]) for frame in await socket.so_far()}
    assert heard == {("a", "flow", ours.id), ("all", "flow", ours.id)}


@pytest.mark.parametrize("settings", [{"yukta.limits.max-streams": 2}])
async def test_sockets_count_toward_the_cap_on_streams(engine, api):
    run = await start(engine, WAITING)
    async with api.events(f"/api/executions/{run.id}/status/stream"):
        async with connect(api):
            assert await handshake(api) == 429
        with trio.fail_after(10):
            while await handshake(api) != 101:
                await trio.sleep(0.01)


@pytest.mark.parametrize("settings", [KEYS])
async def test_a_credential_in_a_config_is_masked_in_a_viewers_events(engine, api):
    source = node("in", "CONSTANT_SOURCE", variables={"apiToken": "written-out", "n": 1})
    async with connect(api, headers={"X-API-Key": KEY}) as socket:
        await socket.subscribe()
        await start(engine, workflow([source, node("out", "RESULT_TERMINAL")]))
        frames = await socket.until("flow_deactivated")
    assert frames[-2]["data"]["result"] == {"out": {"apiToken": "********", "n": 1}}
    assert "written-out" not in repr(frames)


async def test_too_much_state_and_too_many_subscriptions_are_refused(engine, api):
    run = await start(engine, chain(), "x" * 900_000)
    async with connect(api) as socket:
        await socket.send(
            "subscribe", sub_id="a", aggregate_ids=[["flow", run.id]] * 50, include_state=True
        )
        assert "32 MiB" in (await socket.next())["message"]
        for number in range(101):
            await socket.send("subscribe", sub_id=str(number))
        assert [frame["type"] for frame in await socket.so_far()][-2:] == ["error", "error"]


async def test_small_and_large_messages_keep_their_order(engine, api):
    items = ["é" * size for size in (1, 70_000, 1, *[300] * 300, 70_000, 70_000, 1)]
    async with connect(api) as socket:
        await socket.subscribe(["flow"], event_types=["attribute_set", "flow_deactivated"])
        await start(engine, chain(node("split", "SPLITTER", itemsPath="payload")), items)
        *outputs, _ = (frame["data"] for frame in await socket.until("flow_deactivated"))
    assert [each["value"] for each in outputs if each["step_id"] == "out"] == items
