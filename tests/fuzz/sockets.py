"""The target that sends messages to the WebSocket of an app in this process."""

import functools
import queue
import threading

import trio

import yukta
from tests.fuzz.grammars import GRAMMAR
from tests.helpers import chain, start
from tests.http.servers import serving
from tests.http.websockets import connect

_LARGEST, _TOO_BIG = 64 << 10, 1009
_MESSAGES = GRAMMAR | {
    "message": [
        '{"type": "subscribe", "data": {"sub_id": <id>, <fields>}}',
        '{"type": "unsubscribe", "data": {"sub_id": <id>}}',
        '{"data": {<fields>, "sub_id": <json>}, "type": "subscribe"}',
        '{"type": <json>, "data": <json>}',
        "<json>",
    ],
    "id": ['"a"', '"b"', '""', r'"\ud800"', r'"\u0000"', '"😀"'],
    "fields": [
        '"include_state": true',
        '"aggregate_ids": [<aggregates>], <fields>',
        '"event_types": [<name>, <name>], <fields>',
        '"aggregate_ids": <json>',
        '"event_types": <json>',
        "<name>: <json>",
    ],
    "aggregates": ['["flow", <name>]', "[<name>]", "[]", "<aggregates>, <aggregates>", "[<json>]"],
    "name": ['"RUN"', '"flow"', '"catalog"', '"cluster"', '"work_started"', "<id>", '"<key>"'],
    "json": ["null", "true", "<name>", "<number>", "[<json>, <json>]", "{<name>: <json>}", "NaN"],
}


@functools.cache
def _server():
    """Its loop's token, a client, and the id of a finished run."""
    ready = queue.Queue()

    async def serve():
        async with yukta.open_engine(":memory:") as engine, serving(engine) as api:
            ready.put((trio.lowlevel.current_trio_token(), api, (await start(engine, chain())).id))
            await trio.sleep_forever()

    threading.Thread(target=trio.run, args=[serve], daemon=True).start()
    return ready.get(timeout=60)


async def _converse(api, messages):
    """Each message gets one reply, and only one that is too big closes the socket."""
    async with connect(api, max_message_size=64 << 20) as socket:
        for message in messages:
            await socket.connection.send_message(message)
            if len(message if type(message) is bytes else message.encode()) > _LARGEST:
                assert await socket.rest() == ([], _TOO_BIG)
                return
            assert (await socket.next())["type"] in ("subscribed", "unsubscribed", "error")
        assert await socket.so_far() == []


def websocket(choices):
    token, api, run_id = _server()

    def message():
        is_binary = choices.one_in(8)
        text = choices.text(_MESSAGES, "message").replace("RUN", run_id)
        data = text.encode(errors="surrogatepass" if is_binary else "replace")
        return data if is_binary else data.decode()

    yield (messages := [message(), *choices.some(message, 5)])
    trio.from_thread.run(_converse, api, messages, trio_token=token)
