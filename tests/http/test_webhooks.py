"""Signed calls to `/hooks`, on a server whose keys the caller does not have."""

import hmac

import pytest

from tests.helpers import chain, workflow
from tests.http.replies import accepted, refused
from tests.http.samples import HOOKED, WAIT, outputs
from tests.http.servers import described, serving

HOOK, BODY = "/hooks/test/git/push", '{"ref": "é",  broken\r\n'.encode()


@pytest.fixture
def settings():
    return {"yukta.api-key": "admin"}


@pytest.fixture
async def api(engine, monkeypatch):
    monkeypatch.setenv("YUKTA_SECRET_HOOK", "shared-secret")
    monkeypatch.setenv("YUKTA_SECRET_EMPTY", "")
    async with serving(engine, headers={"X-API-Key": "admin"}) as client:
        yield client


def digest(body=BODY, secret="shared-secret"):
    return hmac.new(secret.encode(), body, "sha256").hexdigest()


def signed(body=BODY, secret="shared-secret"):
    return {"X-Hub-Signature-256": f"sha256={digest(body, secret)}"}


def hooked(*between, **config):
    trigger, terminal = HOOKED["nodes"]
    return workflow([trigger | {"config": trigger["config"] | config}, *between, terminal])


async def call(api, headers, body=BODY, path=HOOK):
    return await api.post(path, content=body, headers=headers | {"X-API-Key": ""})


def started(reply):
    return accepted(reply, "Workflow start accepted", 202)["executionId"]


async def test_a_signed_call_starts_a_run_on_its_raw_body(api):
    for body in [BODY, b""]:
        await api.save(hooked(headers="X-Event, X-Absent"))
        id = started(await call(api, signed(body) | {"x-event": "push", "Cookie": "a=b"}, body))
        await api.finished(id)
        assert await outputs(api, id) == [{"body": body.decode(), "headers": {"X-Event": "push"}}]


async def test_the_header_and_the_prefix_can_be_chosen(api):
    await api.save(hooked(signatureHeader="X-Signature", signaturePrefix=""))
    started(await call(api, {"X-Signature": digest().upper()}))
    refused(await call(api, signed()), 401)


async def test_a_bad_signature_starts_nothing(api):
    await api.save(hooked())
    wrong = [b"", b"sha256=", b"sha256=\xe9", digest(), f"sha256={digest()[:-1]}"]
    for headers in [{}, signed(b"else"), signed(secret="else")]:
        refused(await call(api, headers), 401)
    for value in wrong:
        refused(await call(api, {"X-Hub-Signature-256": value}), 401)
    assert await api.data("GET", "/api/executions") == []


async def test_a_secret_that_is_literal_missing_or_empty_lets_no_one_in(api):
    for configured, used in [
        ("literal", "literal"),
        ("decrypted:missing", ""),
        ("decrypted:empty", ""),
    ]:
        await api.save(hooked(secret=configured))
        refused(await call(api, signed(secret=used)), 401, "The signature is missing or wrong")


async def test_a_repeated_delivery_gets_the_first_run(api):
    await api.save(hooked(idempotencyHeader="X-Delivery", headers="X-Attempt"))
    ids = [
        started(await call(api, signed() | {"X-Delivery": delivery, "X-Attempt": str(attempt)}))
        for attempt, delivery in enumerate(["a", "a", "b", "", ""])
    ]
    assert [ids.index(id) for id in ids] == [0, 0, 2, 3, 4]


async def test_an_unknown_session_looks_like_an_unknown_path(api):
    await api.save(hooked())
    await api.save(chain(), id="other")
    paths = ("/hooks/test/git", "/hooks/other/git/push", "/hooks/nope/git/push")
    replies = [refused(await call(api, signed(), path=path), 404) for path in paths]
    assert len({reply["message"] for reply in replies}) == 1
    refused(await api.get(HOOK), 405)


async def test_two_workflows_cannot_share_a_path(api):
    refused(await api.post("/api/sessions", json=described(hooked(), HOOKED)), 400)


@pytest.mark.parametrize(
    "settings", [{"yukta.execution.max-concurrent": 1, "yukta.execution.on-limit": "REJECT"}]
)
async def test_a_signed_call_has_the_limits_of_any_start(api):
    await api.save(hooked(WAIT))
    for body, status in ((b"x" * (2**20 + 1), 413), (b"\xff", 400)):
        refused(await call(api, signed(body), body), status)
    started(await call(api, signed()))
    refused(await call(api, signed()), 429)
