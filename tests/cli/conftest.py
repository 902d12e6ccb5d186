import pytest

from tests.cli.commands import Command
from tests.forking import Forked


@pytest.fixture
def cli(tmp_path):
    command = Command(tmp_path, Forked)
    yield command
    command.close()
