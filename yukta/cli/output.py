"""What goes to which stream, and keeping other people's text from steering the terminal."""

import logging
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Literal, TextIO

from yukta.errors import ExecutionFailed, Invalid, YuktaError
from yukta.values import Json, encode

# Controls other than tab and newline, line separators, and marks that reorder text.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """*text* with unsafe characters written as JSON escapes, so that JSON keeps its meaning."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def hanging(text: str) -> str:
    """Later lines are indented, so that none can pass for a message of its own."""
    return printable(text).replace("\n", "\n  ")


def json_text(value: Json) -> str:
    return printable(encode(value).decode())


def report(kind: Literal["error", "warning"], message: str) -> None:
    print(f"{kind}: {hanging(message.rstrip())}", file=sys.stderr)


def report_error(error: YuktaError) -> None:
    if isinstance(error, Invalid):
        for problem in error.problems:
            report("error", str(problem))
    elif isinstance(error, ExecutionFailed) and (error.traceback or "").startswith("Traceback"):
        report("error", f"{error}\n{error.traceback}")
    else:
        report("error", str(error))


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


@contextmanager
def reserved_stdout() -> Iterator[TextIO]:
    """The real stdout. Whatever a workflow's code or its child processes print goes to stderr.

    The descriptor is not given back: an abandoned thread or an exit handler may still print.
    """
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as stdout, redirect_stdout(sys.stderr):
        os.dup2(2, 1)
        yield stdout
