"""Keys, roles and session limits on every route, and the checks that guard a server with no key."""

import hashlib
import json
import logging
import re

import attrs
import pytest

from tests.helpers import node, workflow
from tests.http.replies import UNKNOWN_RUN, head, refused, send_raw
from tests.http.samples import WAITING, start_waiting
from tests.http.servers import serving
from yukta.plugin import Processor
from yukta_http.routing import Routes

ROLES = ["ANYONE", "VIEWER", "OPERATOR", "ADMIN"]
KEYS = [
    *({"name": role.lower(), "key": role, "role": role} for role in ROLES[1:]),
    {"name": "insider", "key": "INSIDER", "role": "ADMIN", "sessions": ["test"]},
    {"name": "outsider", "key": "OUTSIDER", "role": "ADMIN", "sessions": ["other"]},
    {"name": "hashed", "key": f"sha256:{hashlib.sha256(b'plain').hexdigest()}"},
]
FILTERED = {
    f"GET /api/{path}"
    for path in (
        "sessions",
        "sessions/summaries",
        "executions",
        "approvals",
        "approvals/count",
        "approvals/open/{approvalId}",
        "control/audit",
        "events/stream",
    )
}
no_keys = pytest.mark.parametrize(
    "settings",
    [{"yukta.allowed-hosts": "yukta.test", "yukta.allowed-origins": "https://ui.test"}],
    ids=["no keys"],
)


@pytest.fixture
def settings():
    return {"yukta.api-keys": KEYS, "spring.profiles.active": "dev"}


def key(text):
    return {"X-API-Key": text}


@pytest.fixture
async def api(engine):
    async with serving(engine, headers=key("ADMIN")) as client:
        yield client


def role_needed(method, path):
    if path == "/actuator/health" or not path.startswith(("/api/", "/actuator/")):
        return "ANYONE"
    if method == "GET" and path.startswith("/api/"):
        return "VIEWER"
    return "OPERATOR" if path.startswith(("/api/executions/", "/api/workflow/")) else "ADMIN"


def refusal_expected(caller, method, path):
    needed = role_needed(method, path)
    if needed == "ANYONE":
        return None
    if caller is None:
        return 401
    if caller in ROLES:
        return 403 if ROLES.index(caller) < ROLES.index(needed) else None
    is_of_test = "{sessionId}" in path or "{executionId}" in path or path == "/api/workflow/start"
    return None if f"{method} {path}" in FILTERED or (is_of_test and caller == "INSIDER") else 403


@pytest.mark.parametrize("caller", [None, *ROLES[1:], "INSIDER", "OUTSIDER"])
async def test_every_route_lets_in_just_whom_it_should(api, caller):
    await api.save(WAITING)
    id = await api.start()
    await api.data("POST", f"/api/executions/{id}/stop?mode=KILL")
    parts = {"sessionId": "test", "workflowId": "flow", "executionId": id, "nodeId": "wait"}
    body = json.dumps({"sessionId": "test", "workflowId": "flow"}).encode()
    headers = key(caller) | {"Content-Type": "application/json", "Content-Length": len(body)}
    routes = (await api.get("/actuator/mappings")).json()["mappings"]
    assert len(routes) > 80
    found, expected = {}, {}
    for route in sorted(routes, key=lambda route: route["method"] == "DELETE"):
        method, path = route["method"], route["path"]
        filled = re.sub(r"\{(\w+)\}", lambda name: parts.get(name[1], "start.js"), path)
        reply = await send_raw(api, head(f"{method} {filled}", headers) + body)
        assert reply.status_code < 500 and b"No route" not in reply.content, path
        found[method, path] = reply.status_code if reply.status_code in (401, 403) else None
        expected[method, path] = refusal_expected(caller, method, path)
        if found[method, path]:
            refused(reply, found[method, path])
    assert found == expected


async def test_an_unknown_path_or_method_tells_a_stranger_nothing(api):
    for request_line in ("GET /api/nope", "PATCH /api/sessions", "GET /actuator"):
        refused(await send_raw(api, head(request_line)), 401)
    for method in ("HEAD", "OPTIONS"):
        for caller, status in (("", 401), ("VIEWER", 200)):
            reply = await api.request(method, "/api/sessions", headers=key(caller))
            assert reply.status_code == status


async def test_another_spelling_of_a_path_gets_round_no_check(api):
    for path in ["/%61pi/sessions", "/API/sessions", "/%61ctuator/info"]:
        assert (await send_raw(api, head(f"GET {path}"))).status_code in (401, 404)


async def test_a_limited_key_sees_only_its_own_sessions(api):
    for session in ("other", "test"):
        await api.save(WAITING, id=session)
    foreign, own = await start_waiting(api, session="other"), await start_waiting(api)
    await api.data("POST", "/api/scheduler/limits?maxConcurrent=9&maxPerWorkflow=9")
    waits = [each["approvalId"] for each in await api.data("GET", "/api/approvals")]
    api.headers.update(key("INSIDER"))
    assert [(await api.get(f"/api/approvals/open/{id}")).status_code for id in waits] == [404, 200]
    async with api.events("/api/events/stream") as feed:
        for id in (foreign, own):
            await api.data("POST", f"/api/executions/{id}/pause", headers=key("ADMIN"))
        assert (await anext(feed))[1]["event"]["executionId"] == own

    first_page = await api.get("/api/sessions?limit=1")
    assert (first_page.json()["data"], first_page.headers.get("X-Next-Cursor")) == (["test"], None)
    assert [row["sessionId"] for row in await api.data("GET", "/api/sessions/summaries")] == [
        "test"
    ]
    for path in ("/api/executions", "/api/approvals", "/api/control/audit"):
        assert [row["executionId"] for row in await api.data("GET", path)] == [own]
    assert await api.data("GET", f"/api/control/audit?executionId={foreign}") == []
    refused(await api.get("/api/executions?sessionId=other"), 403)

    for path, status in (("/api/executions/{}", 403), ("/api/workflow/test/status/{}", 404)):
        for id in (foreign, UNKNOWN_RUN):
            refused(await api.get(path.format(id)), status)
    for session in ("other", "unknown"):
        refused(await api.get(f"/api/sessions/{session}"), 403)


async def test_how_a_key_is_presented(api):
    for headers, status in [
        ({"Authorization": "Bearer VIEWER"}, 200),
        ({"Authorization": "bearer VIEWER"}, 200),
        (key("plain"), 200),
        (key(KEYS[-1]["key"]), 401),
        (key("viewer"), 401),
        (key(""), 401),
        (key("\xff"), 401),
        ({"Authorization": "Bearer VIEWER"} | key("wrong"), 200),
        ({"Authorization": "Bearer wrong"} | key("VIEWER"), 401),
        ({"Authorization": "Basic cHJveHk6"} | key("VIEWER"), 200),
        ({"Host": "anywhere.test", "Origin": "https://else.test"} | key("VIEWER"), 200),
    ]:
        assert (await send_raw(api, head("GET /api/sessions", headers))).status_code == status, (
            headers
        )


async def test_with_keys_an_ambiguous_path_is_refused(api):
    for end in (";x=1", "//a", "/../plugins", "/./a", "/..", "\\a", "%2Fa", "/%2e%2E", "/%252F"):
        refused(await send_raw(api, head(f"GET /api/sessions{end}", key("ADMIN"))), 400)
    refused(await send_raw(api, head("GET /actuator/health/../info")), 400)


@no_keys
async def test_without_keys_the_host_must_be_known(api):
    for host in ("localhost", "LOCALHOST:80", "127.0.0.1:1", "[::1]:8080", "yukta.test:443"):
        assert (await send_raw(api, head("GET /api/sessions", {"Host": host}))).status_code == 200
    for host in ("else.test", "localhost.else.test", "localhost:80@else.test", "127.0.0.1.test"):
        refused(await send_raw(api, head("GET /api/sessions", {"Host": host})), 403)


@no_keys
async def test_without_keys_a_change_must_come_from_a_known_origin(api):
    change = "/api/scheduler/limits?maxConcurrent=1&maxPerWorkflow=1"
    for origin in ("https://else.test", "null", "", "http://127.0.0.1:1", "https://ui.test.else"):
        refused(await api.post(change, headers={"Origin": origin}), 403)
        read = await api.get("/api/scheduler/limits", headers={"Origin": origin})
        assert read.json()["data"]["maxConcurrent"] != 1
        assert "access-control-allow-origin" not in read.headers
    for origin in (api.url, "https://ui.test"):
        await api.data("POST", change, headers={"Origin": origin})


async def test_config_is_masked_below_admin(api, engine):
    @attrs.frozen
    class Fetch(Processor):
        type_name = "FETCH"
        url: str
        headers: dict[str, str]
        body: dict[str, str]

    engine.register(Fetch)
    headers = {
        "Authorization": "Bearer hidden-1",
        "X-Api-Key": "hidden-2",
        "Cookie": "id=hidden-3",
        "Proxy-Authorization": "decrypted:proxy",
        "Accept": "text/plain",
    }
    url = "https://ann:hidden-4@shop.test/orders?page=2&access_token=hidden-5"
    call = node("call", "FETCH", url=url, headers=headers, body={"password": "hidden-6"})
    hook = node("in", "WEBHOOK_TRIGGER", path="in", secret="hidden-7")
    await api.save(workflow([hook, call, node("out", "RESULT_TERMINAL")]))
    for path in ("/api/sessions/test/config", "/api/sessions/test/workflows/flow"):
        for role in ("VIEWER", "OPERATOR"):
            text = (await api.get(path, headers=key(role))).text
            assert re.findall(r"hidden-\d", text) == []
            for harmless in ("decrypted:proxy", "text/plain", "shop.test/orders?page=2"):
                assert harmless in text
        assert (await api.get(path)).text.count("hidden") == 7


async def test_the_audit_and_the_log_name_the_key(api, caplog):
    caplog.set_level(logging.INFO, "yukta.http.access")
    await api.save(WAITING)
    id = await start_waiting(api)
    refused(await api.post(f"/api/executions/{id}/pause", headers=key("VIEWER")), 403)
    await api.data("POST", f"/api/workflow/test/{id}/pause", headers=key("OPERATOR"))
    await api.data("POST", "/api/scheduler/limits?maxConcurrent=4&maxPerWorkflow=0")
    await api.data("DELETE", "/api/sessions/test?force=true", headers=key("INSIDER"))
    actors = [entry["actor"] for entry in await api.data("GET", "/api/control/audit")]
    assert actors == ["key:insider", "key:admin", "key:operator"]
    assert re.search(r"pause -> 403 in \d+ms key:viewer", caplog.text)


@pytest.mark.parametrize("settings", [{"yukta.api-key": "ADMIN"}])
async def test_a_single_key_may_do_everything_and_is_no_actor(api):
    await api.data("POST", "/api/scheduler/limits?maxConcurrent=4&maxPerWorkflow=0")
    [entry] = await api.data("GET", "/api/control/audit")
    assert "actor" not in entry


def test_a_route_that_declares_no_role_is_refused():
    async def handler(): ...

    route = Routes("New")
    with pytest.raises(TypeError, match="GET /api/new declares no role"):
        route("GET /api/new", "Its message")(handler)
    assert route == []
