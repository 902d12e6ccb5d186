import pytest

import yukta


@pytest.fixture
def settings():
    """Override this in a module, or parametrize it, to configure `engine`."""
    return {}


@pytest.fixture
async def engine(settings):
    async with yukta.open_engine(":memory:", settings=settings) as engine:
        yield engine
