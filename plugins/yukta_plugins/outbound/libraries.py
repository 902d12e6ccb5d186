"""Loading a client library without blocking the loop, and keeping our calls out of its log."""

import contextlib
import contextvars
import importlib
import logging
from collections.abc import Iterator
from types import ModuleType

import trio

_may_log = contextvars.ContextVar("may_log", default=True)
_imported: dict[str, ModuleType] = {}


async def imported(name: str) -> ModuleType:
    """An SDK takes up to seconds to import, so that happens in a thread."""
    if name not in _imported:
        load = importlib.import_module
        _imported[name] = await trio.to_thread.run_sync(load, name, abandon_on_cancel=True)
    return _imported[name]


def _is_not_ours(_: logging.LogRecord) -> bool:
    return _may_log.get()


def distrust_loggers(*names: str) -> None:
    """For those that quote prompts, URLs or replies, any of which may hold a secret."""
    for name in names:
        logging.getLogger(name).addFilter(_is_not_ours)


@contextlib.contextmanager
def unlogged() -> Iterator[None]:
    """For this task and those it starts. The application's own use of a library logs as ever."""
    token = _may_log.set(False)
    try:
        yield
    finally:
        _may_log.reset(token)
