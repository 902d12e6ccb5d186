"""The harness for tests that are plain functions."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from trio.testing import MockClock

from yukta.blocking import _family, _Owner
from yukta.bridge.home import Home
from yukta.nodes import LoopName
from yukta.settings import Settings
from yukta.testing.harness import TrioHarness, open_trio_harness


@_family.mirror(TrioHarness)
class Harness(_Owner): ...


def open_harness(
    store: str | os.PathLike[str] | None = None,
    *,
    settings: Settings | Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    runtime: LoopName = "trio",
) -> Harness:
    """A harness in a thread of its own. Time passes as usual there, and can be skipped too.

    Without a *store* it has a SQLite file, which goes when it is closed. For workflows that are
    written for `yukta.aio`, give `runtime="asyncio"`; asyncio's own sleeps are not skipped.
    """
    home = Home(
        lambda: open_trio_harness(store, settings=settings, plugins=plugins, runtime=runtime),
        clock=MockClock(rate=1),
        patient_at_exit=False,
    )
    return Harness(home.wait_open(), home)
