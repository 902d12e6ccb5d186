import pytest

from tests.http.servers import serving


@pytest.fixture
async def api(engine):
    """A client of a real server on the `engine` fixture."""
    async with serving(engine) as client:
        yield client
