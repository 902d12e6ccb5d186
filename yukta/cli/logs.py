"""Python's log on stderr: all of it for a command that runs on, or else only the warnings."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from yukta.cli.output import hanging, report


class _SafeLines(logging.Formatter):
    converter = staticmethod(time.gmtime)
    default_time_format, default_msec_format = "%Y-%m-%dT%H:%M:%S", "%s.%03dZ"

    def format(self, record: logging.LogRecord) -> str:
        return hanging(super().format(record))


def log_to_stderr(line: str) -> logging.Handler:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_SafeLines(line))
    logging.root.addHandler(handler)
    return handler


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        # The nodes' lines are read from the run's own log.
        if record.name != "yukta.nodes" and (message := record.getMessage()) not in self.shown:
            self.shown.add(message)
            report("warning", message)


@contextmanager
def engine_warnings_shown() -> Iterator[set[str]]:
    """Show each of the engine's warnings once, however a workflow file configures logging.

    Gives the set of those that count as shown.
    """
    logger, handler = logging.getLogger("yukta"), _Warnings()
    propagated, logger.propagate = logger.propagate, False
    logger.addHandler(handler)
    try:
        yield handler.shown
    finally:
        logger.removeHandler(handler)
        logger.propagate = propagated
