import html
import json
import logging
import traceback
from urllib.parse import quote, quote_plus

import pytest

import yukta
from tests.helpers import results, start

VALUE = 'hunter2 "&" hunter2'


@pytest.fixture(autouse=True)
def _secret(monkeypatch):
    monkeypatch.setenv("YUKTA_SECRET_DB_PASS", VALUE)


def using(function):
    flow = yukta.Workflow("flow")
    flow.input.then(function).output()
    return flow


async def test_a_secret_shows_only_as_its_name(engine, caplog):
    def leak(fails, ctx):
        secret = ctx.secret("db.pass")
        assert secret == VALUE
        ctx.log(f"using {secret}")
        if fails:
            raise RuntimeError(f"refused {secret!r}")
        return {secret: [f"<{secret}>"]}

    caplog.set_level(logging.DEBUG)
    assert await results(engine, using(leak), False) == [
        {"decrypted:db.pass": ["<decrypted:db.pass>"]}
    ]
    run = await start(engine, using(leak), True)
    with pytest.raises(yukta.ExecutionFailed, match=r"refused 'decrypted:db\.pass'") as failed:
        await run.result()
    shown = traceback.format_exception(failed.value), await run.logs(), await run.progress()
    assert "using decrypted:db.pass" in caplog.text
    assert "hunter2" not in f"{shown} {caplog.text}"


SPELLINGS = [
    json.dumps,
    ascii,
    quote,
    quote_plus,
    html.escape,
    lambda text: repr(text.encode()),
    lambda text: quote(quote(text, safe="")),
    lambda text: json.dumps(json.dumps(text)),
    lambda text: json.dumps(text).replace("/", "\\/").replace("+", "\\u002B"),
    lambda text: text.replace("/", "&#x2F;").replace("+", "&#43;").replace("é", "&eacute;"),
    lambda text: text.replace("+", "%2b"),
]


@pytest.mark.parametrize("value", ["ab/cd+ef=", "/ab \"é'<😀&%\t\\\\cd", "a" + "\\" * 60 + "b"])
async def test_a_secret_is_masked_however_its_characters_are_escaped(engine, monkeypatch, value):
    monkeypatch.setenv("YUKTA_SECRET_KEY", value)
    flow = using(lambda texts, ctx: ctx.secret("key") and texts)
    near_miss = json.dumps(value[:-1] + "!")
    [masked] = await results(engine, flow, [near_miss, *(spell(value) for spell in SPELLINGS)])
    assert masked[0] == near_miss
    assert {text.removeprefix("b").strip("\\\"'") for text in masked[1:]} == {"decrypted:key"}


async def test_each_line_of_a_secret_is_masked(engine, monkeypatch):
    monkeypatch.setenv("YUKTA_SECRET_PEM", "{\n  abc\n}\n")
    flow = using(lambda _, ctx: ctx.secret("pem").splitlines())
    assert await results(engine, flow) == [["{", "  decrypted:pem", "}"]]


async def test_a_sessions_own_secret_comes_first_and_is_out_of_others_reach(engine, monkeypatch):
    monkeypatch.setenv("YUKTA_SECRET_S_TEST__DB_PASS", "abc")
    flow = using(lambda name, ctx: len(ctx.secret(name)))
    assert await results(engine, flow, "db.pass") == [3]
    other = await engine.define("other", flow)
    assert await other.run("flow", "db.pass") == len(VALUE)
    for name, error in [("s.test..db.pass", "no secret name"), ("gone", "Secret not found for")]:
        with pytest.raises(yukta.ExecutionFailed, match=error):
            await other.run("flow", name)


def test_a_plugin_can_supply_secrets():
    class Vault:
        @yukta.hookimpl
        def yukta_secret(self, name):
            return "from the vault" if name == "token" else None

    assert (
        using(lambda _, ctx: ctx.secret("token")[::-1]).run(plugins=[Vault()]) == "tluav eht morf"
    )
