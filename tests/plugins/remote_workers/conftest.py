import pytest

from tests.forking import Forked
from tests.nats_server import Nats
from tests.plugins.remote_workers import placed


@pytest.fixture(scope="session")
def shared_nats(tmp_path_factory):
    """With the worker `steady`, which starts cold and which no test harms."""
    with Nats(tmp_path_factory.mktemp("nats"), "max_payload: 65536") as nats:
        nats.steady = nats.worker(
            "steady",
            placed.__file__,
            environment={"YUKTA_SECRET_MAIL_TOKEN": "correct horse"},
            plugin_types="MAPPER,DELAY,LOOP_PREDICATE,SPLITTER",
            capacity=2,
            pools="default,a.b *> \r\nPUB",
        ).wait_until_ready()
        nats.popen = Forked
        yield nats


@pytest.fixture
def nats(shared_nats):
    return shared_nats


@pytest.fixture
def own_nats(tmp_path):
    with Nats(tmp_path, popen=Forked) as nats:
        yield nats


@pytest.fixture
def settings(nats):
    return nats.settings | {"yukta.execution.shutdown-timeout": "0s"}
