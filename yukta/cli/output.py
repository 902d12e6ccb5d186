"""What goes to which stream, and keeping other people's text from steering the terminal."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Literal, TextIO

import yukta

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


def json_text(value: object) -> str:
    import msgspec  # which `yukta --help` can do without

    return printable(msgspec.json.encode(value).decode())


def report(kind: Literal["error", "warning"], message: str) -> None:
    print(f"{kind}: {hanging(message.rstrip())}", file=sys.stderr)


def report_error(error: "yukta.YuktaError") -> None:
    if isinstance(error, yukta.Invalid):
        for problem in error.problems:
            report("error", str(problem))
    elif isinstance(error, yukta.ExecutionFailed) and (error.traceback or "").startswith(
        "Traceback"
    ):
        report("error", f"{error}\n{error.traceback}")
    else:
        report("error", str(error))


@contextmanager
def reserved_stdout() -> Iterator[TextIO]:
    """The real stdout. Whatever a workflow's code or its child processes print goes to stderr.

    The descriptor is not given back: an abandoned thread or an exit handler may still print.
    """
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w", encoding="utf-8") as stdout, redirect_stdout(sys.stderr):
        os.dup2(2, 1)
        yield stdout
