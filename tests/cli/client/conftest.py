import pytest

from tests.cli.client.rig import Rig, Server

VARIABLES = ("YUKTA_SERVER_URL", "YUKTA_TOKEN", "YUKTA_INSECURE_TOKEN")


@pytest.fixture(scope="module")
def shared_server():
    with Server() as server:
        yield server


@pytest.fixture
def rig(shared_server, monkeypatch):
    """The command line, with a session of its own on the shared server."""
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
    rig = Rig(shared_server)
    yield rig
    shared_server.faults.clear()
    rig(f"session delete {rig.session} --force -y")
