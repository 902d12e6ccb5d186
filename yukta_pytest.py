"""Yukta's pytest fixtures. They lie outside the package, so that only their users import that."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from yukta.testing import Harness


@pytest.fixture
def yukta_settings() -> dict[str, Any]:
    """Override or parametrize this to configure `yukta_harness`."""
    return {}


@pytest.fixture
def yukta_plugins() -> list[object]:
    """Override this to give `yukta_harness` plugins that are not installed."""
    return []


@pytest.fixture
def yukta_runtime() -> str:
    """Override this with "asyncio" to test workflows that are written for `yukta.aio`."""
    return "trio"


@pytest.fixture
def yukta_harness(
    yukta_settings: dict[str, Any], yukta_plugins: list[object], yukta_runtime: Any
) -> "Iterator[Harness]":
    """An engine on a new SQLite file, whose time can be skipped and whose process can crash."""
    from yukta.testing import open_harness

    with open_harness(
        settings=yukta_settings, plugins=yukta_plugins, runtime=yukta_runtime
    ) as harness:
        yield harness
