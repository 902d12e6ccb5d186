"""The tests share one tab and one address, so that the browser loads the page's files once."""

import contextlib
import os
import shutil
import socket
from pathlib import Path

import pytest

from tests.page.browsing import PATIENCE_MS, Server, chromium

_TAB = pytest.StashKey()


class Tab:
    def __init__(self):
        self.ending, self.errors = contextlib.ExitStack(), []
        # It never listens, but keeps others off the port while no server of ours does.
        holder = self.ending.enter_context(socket.socket())
        holder.bind(("127.0.0.1", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self.port = holder.getsockname()[1]
        self.page = page = self.ending.enter_context(chromium()).new_page(
            viewport={"width": 1400, "height": 900}, reduced_motion="reduce", locale="en-US"
        )
        page.set_default_timeout(PATIENCE_MS)
        page.on("console", lambda line: line.type == "error" and self.errors.append(line.text))
        page.on("pageerror", lambda error: self.errors.append(error.stack))


@pytest.fixture
def tab(pytestconfig):
    if not shutil.which("chromium"):
        give_up = pytest.fail if os.environ.get("YUKTA_TEST_NO_SKIPS") else pytest.skip
        give_up("needs Chromium: apt-get install chromium")
    if _TAB not in pytestconfig.stash:
        pytestconfig.stash[_TAB] = Tab()
        pytestconfig.add_cleanup(pytestconfig.stash[_TAB].ending.close)
    return pytestconfig.stash[_TAB]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    try:
        return (yield)
    finally:
        # Playwright keeps an asyncio loop running in this thread, which other tests must not find.
        is_last = nextitem is None or nextitem.path.parent != Path(__file__).parent
        if is_last and _TAB in item.config.stash:
            item.config.stash[_TAB].ending.close()
            del item.config.stash[_TAB]


@pytest.fixture
def serve(tab):
    with contextlib.ExitStack() as ending:
        yield lambda *flows, **options: ending.enter_context(
            contextlib.closing(Server(tab.port, *flows, **options))
        )


@pytest.fixture
def expected_errors():
    """Chromium logs each refused request. A test that causes one adds a part of that line."""
    return []


@pytest.fixture
def page(tab, serve, expected_errors):
    """It is left before its server closes, and fails the test if the console got an error."""
    tab.errors.clear()
    yield tab.page
    told = [text for text in tab.errors if not any(part in text for part in expected_errors)]
    tab.page.evaluate("origin === 'null' || sessionStorage.clear()")
    tab.page.goto("about:blank")
    assert told == []
