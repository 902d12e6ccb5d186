"""Readers of a run's streams, which leave and come back, and clients that simply vanish."""

import contextlib
import json

import trio

from tests.soak.client import Lost

_STREAM = {"Accept": "text/event-stream"}


async def read_stream(client, path, numbers=None):
    """The data of every event. With random *numbers*, it breaks off now and then."""
    events = []
    while True:
        headers = _STREAM | ({"Last-Event-ID": str(len(events) - 1)} if events else {})
        client.counts["streams resumed"] += bool(events)
        leaves = numbers and numbers.random() < 0.4
        enough = len(events) + numbers.randint(1, 30) if leaves else None
        with contextlib.suppress(Lost):
            async with client.connected(rudely=leaves) as connection:
                await connection.send("GET", path, headers=headers)
                status = (await connection.head()).status_code
                assert status == 200, f"{path} gave {status}"
                if await _read_events(connection, path, events, enough):
                    client.counts["stream events"] += len(events)
                    return events


async def _read_events(connection, path, events, enough):
    """Returns whether the stream has ended."""
    rest = b""
    while part := await connection.read():
        *frames, rest = (rest + part).split(b"\n\n")
        for frame in frames:
            if not frame.startswith(b":"):
                id, _, data = frame.decode().removeprefix("id: ").partition("\ndata: ")
                assert int(id) == len(events), f"{path} gave event {id}, not {len(events)}"
                events.append(json.loads(data))
            if len(events) == enough:
                return False
    return True


async def read_socket(client, run_id):
    """The run's final status. State and events must join with no gap and no repeat."""
    wanted = {"sub_id": "a", "aggregate_ids": [["flow", run_id]], "include_state": True}
    while True:
        with contextlib.suppress(Lost):
            async with client.socket() as socket:
                await socket.send_message(json.dumps({"type": "subscribe", "data": wanted}))
                client.counts["subscriptions"] += 1
                [item] = json.loads(await socket.get_message())["items"]
                if item["data"]["deactivated_at"]:
                    return item["data"]["status"]
                due = item["sequence"]
                while True:
                    event = json.loads(await socket.get_message())
                    assert event["sequence"] == due, f"the socket gave {event}, not event {due}"
                    client.counts["socket events"] += 1
                    if event["type"] == "flow_deactivated":
                        return event["data"]["status"]
                    due += 1


async def vanish(client, numbers):
    """Begin something, stop reading, and go."""
    rudely, stay = numbers.random() < 0.5, numbers.uniform(0, 2)
    client.counts["clients that vanished"] += 1
    with contextlib.suppress(Lost):
        if (kind := numbers.randrange(4)) == 0:
            async with client.socket(rudely) as socket:
                await socket.send_message('{"type": "subscribe", "data": {"sub_id": "all"}}')
                await trio.sleep(stay / 4)
            return
        async with client.connected(rudely) as connection:
            if kind == 1:
                await connection.send("GET", "/api/events/stream", headers=_STREAM)
            elif kind == 2:
                head = b"POST /api/workflow/start HTTP/1.1\r\nHost: localhost\r\n"
                whole = head + b"Content-Type: application/json\r\nContent-Length: 9\r\n\r\n{"
                await connection.stream.send_all(whole[: numbers.randint(1, len(whole))])
            await trio.sleep(stay)
