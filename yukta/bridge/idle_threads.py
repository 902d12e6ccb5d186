"""Ending the threads that trio would keep in its cache for another ten seconds.

trio has no public way to do this, so it is all in one place. An idle worker leaves when its wait
for a job times out, and here each is given a wait that does so at once.
"""

import contextlib
from types import SimpleNamespace
from typing import Any

from trio._core import _thread_cache


def end_idle_threads() -> None:
    idle: Any = _thread_cache.THREAD_CACHE._idle_workers
    with contextlib.suppress(KeyError):
        while True:
            worker, _ = idle.popitem()  # which makes it ours, as it does for trio
            # A job of trio's own kind puts the worker back into its cache, which is now a dummy.
            worker._thread_cache = SimpleNamespace(_idle_workers={})
            worker._job = lambda: None, _make_it_leave(worker), None
            worker._worker_lock.release()
            worker._thread.join()


def _make_it_leave(worker: Any) -> Any:
    def deliver(_: object) -> None:
        worker._worker_lock = SimpleNamespace(acquire=lambda timeout: False)

    return deliver
