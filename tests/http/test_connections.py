"""When the server lets go of a connection."""

import pytest
import trio

import yukta_http.server
from tests.http.replies import connect, head, read_reply
from tests.http.samples import server


@pytest.mark.parametrize(("headers", "keep_alive"), [({"Connection": "close"}, 30), ({}, 0.2)])
@pytest.mark.parametrize("host", ["localhost", "refused.test"])
async def test_a_connection_is_closed_on_request_or_when_idle(
    monkeypatch, headers, keep_alive, host
):
    monkeypatch.setattr(yukta_http.server, "_KEEP_ALIVE_SECONDS", keep_alive)
    async with server() as api, await connect(api) as stream:
        await stream.send_all(head("GET /api/sessions", headers | {"Host": host}))
        assert await read_reply(stream)
        with trio.fail_after(15):
            assert await stream.receive_some() == b""
