import contextlib
import functools

import pytest

import yukta


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    if request.param == "sqlite":
        return request.getfixturevalue("database")
    return request.getfixturevalue("postgres").store


@pytest.fixture
def opened(store, settings):
    quick = {"yukta.execution-log.fsync": False, "yukta.execution.shutdown-timeout": 0}
    return functools.partial(yukta.open_engine, store, settings=quick | settings)


@pytest.fixture
async def pair(opened):
    """Two engines on one store."""
    async with contextlib.AsyncExitStack() as stack:
        yield [await stack.enter_async_context(opened()) for _ in range(2)]
