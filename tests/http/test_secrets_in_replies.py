"""A service that echoes a secret fails a node. No reply of the API may show it."""

import pytest

from tests.helpers import node, start, workflow
from tests.plugins.leaks import MARKER
from tests.plugins.single_node import around
from tests.plugins.test_decisions import EACH, OWN_KEYS, PORTS
from tests.plugins.web_server import reply, start_web_server

KEY = "decrypted:key"
ECHOES = [MARKER.replace("/", each) for each in ("/", "\\/", "\\u002F", "&#x2F;", "%2f")]
MODEL = {"provider": "openai", "model": "m", "baseUrl": "URL", "apiKey": KEY}
NODES = {
    "HTTP_REQUEST": {"url": "URL", "headers": {"x-key": KEY}},
    "NOTIFY_TERMINAL": {"url": "URL/${decrypted:key}"},
    "LLM_CALL": MODEL | {"prompt": "Go"},
    "AGENT": MODEL | {"prompt": "Go"},
    "MCP_LIST_TOOLS": {"url": "URL", "authToken": KEY},
    "MCP_TOOL_CALL": {"url": "URL", "authToken": KEY, "tool": "pay"},
    "SQL_QUERY": {"url": "jdbc:sqlite:absent/${decrypted:key}", "sql": "SELECT 1"},
    "SESSION_MEMORY": {"mode": "load", "sessionId": KEY, "message": "${payload.absent}"},
    "MAPPER": {"mode": "SCRIPT", "mapping": "throw payload"},
} | {type: MODEL | keys | {"backend": "LLM"} for type, keys in OWN_KEYS.items()}
READS = [
    "/api/executions",
    "/api/executions/{}",
    "/api/executions/{}/status/stream",
    "/api/sessions/test/config",
    "/api/sessions/test/executions/{}/logs",
    "/api/sessions/test/executions/{}/logs/entries",
    "/api/sessions/test/executions/{}/results",
    "/actuator/prometheus",
]


@pytest.fixture
def settings():
    return {"yukta.plugins.enabled": "SQL_QUERY"}


def failing(type, url):
    config = {
        key: value.replace("URL", url) if isinstance(value, str) else value
        for key, value in NODES[type].items()
    }
    subject = node("subject", type, **config)
    if type == "NOTIFY_TERMINAL":
        return workflow([node("in", "API_TRIGGER"), subject])
    fetch = node("fetch", "HTTP_REQUEST", url=url, headers={"x-key": KEY}, failureMode="CONTINUE")
    # A script has no secrets of its own, so it gets the echo from the node before it.
    return around(subject, PORTS.get(type, "default"), [fetch] if type == "MAPPER" else EACH)


@pytest.mark.parametrize("type", NODES)
async def test_a_failing_nodes_secret_is_in_no_reply(engine, api, nursery, monkeypatch, type):
    monkeypatch.setenv("YUKTA_SECRET_KEY", MARKER)
    server = await start_web_server(nursery)
    server.replies = [reply(401, " ".join(ECHOES).encode())]
    run = await start(engine, failing(type, server.url), ["a", "b"])
    assert await run.wait() == "FAILURE"
    replies = [await api.get(path.format(run.id)) for path in READS]
    assert [each.status_code for each in replies] == [200] * len(READS)
    shown = "".join(each.text for each in replies)
    assert "s3cr3t" not in shown
    if type not in ("NOTIFY_TERMINAL", "SESSION_MEMORY"):  # whose errors quote nothing
        assert KEY in (await run.progress()).error
