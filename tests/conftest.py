import gc
import shutil
import signal

import pytest
import trio
import trio.testing

import yukta
from tests.postgres import postgres  # noqa: F401


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "empty.db"

    async def create():
        async with yukta.open_engine(path):
            pass

    trio.run(create)
    return path


@pytest.fixture
def database(empty_database, tmp_path):
    """The path of a new SQLite store."""
    return shutil.copy(empty_database, tmp_path / "yukta.db")


@pytest.fixture(params=["memory", "sqlite"])
def each_store(request):
    return ":memory:" if request.param == "memory" else request.getfixturevalue("database")


@pytest.fixture
def store():
    """Override this with `each_store` to run a folder's tests on both stores."""
    return ":memory:"


@pytest.fixture
def settings():
    """Override this in a module, or parametrize it, to configure `engine`."""
    return {}


@pytest.fixture
def running_clock():
    """Real time, which a test skips once its work is under way.

    With a short timeout instead, a slow machine would reach it before that work had begun.
    """
    return trio.testing.MockClock(rate=1)


@pytest.fixture
async def engine(store, settings):
    quick = {"yukta.execution-log.fsync": False}
    async with yukta.open_engine(store, settings=quick | settings) as engine:
        yield engine


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The modules and the tests live to the end, so no collection of garbage need look at them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)  # most of what a test makes is gone by then
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, which works while another waits for a lease or a process."""
    return (yield) + 1


def pytest_sessionstart():
    # A background job ignores SIGINT, and the processes that tests start would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
