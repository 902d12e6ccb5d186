import contextlib
import os
import shutil
from pathlib import Path

import pytest

from tests.page.browsing import PATIENCE_MS, Server, chromium

_BROWSER = pytest.StashKey()


@pytest.fixture
def browser(pytestconfig):
    if not shutil.which("chromium"):
        give_up = pytest.fail if os.environ.get("YUKTA_TEST_NO_SKIPS") else pytest.skip
        give_up("needs Chromium: apt-get install chromium")
    if _BROWSER not in pytestconfig.stash:
        ending = contextlib.ExitStack()
        pytestconfig.add_cleanup(ending.close)
        pytestconfig.stash[_BROWSER] = ending.enter_context(chromium()), ending
    return pytestconfig.stash[_BROWSER][0]


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    # Playwright keeps an asyncio loop running in this thread, which other tests must not find.
    is_last = nextitem is None or nextitem.path.parent != Path(__file__).parent
    if is_last and _BROWSER in item.config.stash:
        item.config.stash[_BROWSER][1].close()
        del item.config.stash[_BROWSER]


@pytest.fixture
def serve():
    with contextlib.ExitStack() as ending:
        yield lambda *flows, **options: ending.enter_context(
            contextlib.closing(Server(*flows, **options))
        )


@pytest.fixture
def expected_errors():
    """Chromium logs each refused request. A test that causes one adds a part of that line."""
    return []


@pytest.fixture
def page(browser, serve, expected_errors):
    """It closes before its servers do, and fails the test if the console got an error."""
    told = []
    screen = {"viewport": {"width": 1400, "height": 900}, "reduced_motion": "reduce"}
    with browser.new_context(**screen, locale="en-US") as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", lambda line: line.type == "error" and told.append(line.text))
        context.on("weberror", lambda error: told.append(error.error.stack))
        yield context.new_page()
    assert [text for text in told if not any(part in text for part in expected_errors)] == []
