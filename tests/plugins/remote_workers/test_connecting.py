"""Addresses, tokens and certificates, right and wrong."""

import pytest
import trustme

import yukta
from tests.forking import Forked
from tests.helpers import results
from tests.nats_server import PATIENCE, TOKEN, Nats
from tests.plugins.remote_workers import placed
from tests.ports import reserved_port

ADDRESSES, BUNDLE = "yukta.workers.control-plane", "spring.ssl.bundle.pem.mine"


@pytest.fixture
def nobody():
    with reserved_port() as port:
        yield f"127.0.0.1:{port}"


async def refusal(settings):
    with pytest.raises((yukta.Unavailable, yukta.Invalid)) as refused:
        async with yukta.open_engine(":memory:", settings=settings):
            pass
    assert TOKEN not in str(refused.value) and "hunter2" not in str(refused.value)
    return str(refused.value)


async def test_a_token_without_an_address_is_warned_of(caplog):
    async with yukta.open_engine(":memory:", settings={"yukta.workers.token": "hunter2"}):
        assert "No worker can join" in caplog.text and "hunter2" not in caplog.text


async def test_one_live_address_of_several_is_enough(nats, nobody):
    settings = nats.settings | {ADDRESSES: f"{nobody}, nats://{nats.address}"}
    async with yukta.open_engine(":memory:", settings=settings) as engine:
        assert await results(engine, placed.sized_flow, 2) == ["xx"]


async def test_a_wrong_address_or_token_is_named(nats, nobody):
    assert f"cannot connect to NATS at nats://{nobody}" in await refusal({ADDRESSES: nobody})
    for address in (f"nats://me:hunter2@{nats.address}", "hunter2", f"http://{nats.address}"):
        assert "address 1 is not host:port" in await refusal({ADDRESSES: address})
    wrong = nats.settings | {"yukta.workers.token": "hunter2"}
    assert "check yukta.workers.token" in await refusal(wrong)


async def test_a_server_without_jetstream_is_named(tmp_path):
    with Nats(tmp_path, jetstream=False) as nats:
        assert "--jetstream" in await refusal(nats.settings)


def test_a_worker_that_cannot_work_says_why(nats):
    cases = {
        "check yukta.workers.token": nats.worker("w", placed.__file__, token="hunter2"),
        "would run nothing": nats.worker("w"),
    }
    for reason, worker in cases.items():
        assert worker.process.wait(PATIENCE) in (1, 2)
        assert reason in worker.log and len(worker.log.splitlines()) == 1
        assert "hunter2" not in worker.log


async def test_mutual_tls(tmp_path):
    ours, theirs = trustme.CA(), trustme.CA()

    def saved(name, blob):
        blob.write_to_path(tmp_path / name)
        return tmp_path / name

    def bundle(name, trusted, signer):
        issued = signer.issue_cert("client.test")
        return {
            "yukta.workers.ssl-bundle": "mine",
            f"{BUNDLE}.truststore.certificate": f"file:{saved(f'{name}.ca', trusted.cert_pem)}",
            f"{BUNDLE}.keystore.certificate": saved(f"{name}.crt", issued.cert_chain_pems[0]),
            f"{BUNDLE}.keystore.private-key": saved(f"{name}.key", issued.private_key_pem),
        }

    own = saved("server", ours.issue_cert("127.0.0.1").private_key_and_cert_chain_pem)
    files = f'cert_file: "{own}", key_file: "{own}", ca_file: "{saved("ca", ours.cert_pem)}"'
    with Nats(tmp_path, f"tls {{{files}, verify: true, timeout: 30}}", popen=Forked) as nats:
        good = nats.settings | bundle("good", ours, ours)
        nats.worker("w", placed.__file__, **good)
        assert "is not trusted" in await refusal(good | bundle("wary", theirs, ours))
        assert "check the certificate" in await refusal(good | bundle("stranger", ours, theirs))
        assert "names no bundle" in await refusal(good | {"yukta.workers.ssl-bundle": "other"})
        key = f"{BUNDLE}.keystore.private-key"
        assert "does not match" in await refusal(good | {key: tmp_path / "wary.key"})
        assert "cannot be read" in await refusal(good | {key: tmp_path / "missing"})
        async with yukta.open_engine(":memory:", settings=good) as engine:
            assert await results(engine, placed.sized_flow, 2) == ["xx"]


async def test_a_bundle_is_never_traded_for_plain_text(nats, tmp_path):
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca")
    bundle = {
        "yukta.workers.ssl-bundle": "mine",
        f"{BUNDLE}.truststore.certificate": tmp_path / "ca",
    }
    assert "secure connection" in await refusal(nats.settings | bundle)
