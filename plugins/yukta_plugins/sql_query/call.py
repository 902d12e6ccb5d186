"""One statement's run, as the engine's loop and a driver's thread share it."""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

import attrs

from yukta.plugin import BadInput, Json, NodeError
from yukta_plugins.outbound import ReplyTooLarge
from yukta_plugins.sql_query.statement import Statement


class StatementRefused(BadInput):
    """The database has said no, and would say so again."""


class DatabaseFailed(NodeError):
    """The database may do better at another try."""


class Halted(Exception):
    """The outcome is no longer wanted."""


class Connection(Protocol):
    """Used by one thread at a time. Its errors are ours, and not the driver's."""

    def ready_for(self, call: "Call") -> bool:
        """Whether this one, which has been idle, can take *call*. Nothing has run if not."""

    def execute(self, call: "Call") -> Json:
        """Commit and return the payload, or raise and leave the rest to `reset` or `close`."""

    def reset(self) -> bool:
        """Forget all of the last statement. False if it cannot, and has to be closed."""

    def interrupt(self) -> None:
        """From the engine's loop, so it must not block."""

    def close(self) -> None: ...


@attrs.define(kw_only=True)
class Call:
    statement: Statement
    values: Sequence[Json] = attrs.field(repr=False)
    seconds: float
    max_rows: int
    max_bytes: int
    truncates: bool
    payload: Json = attrs.field(init=False, default=None, repr=False)
    _halted: bool = attrs.field(init=False, default=False)
    _connection: Connection | None = attrs.field(init=False, default=None)
    _lock: threading.Lock = attrs.field(init=False, factory=threading.Lock)

    @contextmanager
    def running_on(self, connection: Connection) -> Iterator[None]:
        self._connection = connection
        try:
            self.check()
            yield
        finally:
            with self._lock:
                self._connection = None

    def check(self) -> None:
        if self._halted:
            raise Halted

    def halt(self) -> bool:
        """Ask for the statement's end, and tell whether it is still at work."""
        self._halted = True
        with self._lock:
            if self._connection is not None:
                self._connection.interrupt()
            return self._connection is not None

    def timed_out(self) -> TimeoutError:
        return TimeoutError(f"the statement took longer than {self.seconds:g} s (timeoutSeconds)")


class Rows:
    """A result set, under the limits of a call."""

    def __init__(self, call: Call, labels: Iterable[str]) -> None:
        self._call, self.labels = call, [label.lower() for label in labels]
        if len(set(self.labels)) < len(self.labels):
            label = next(each for each in self.labels if self.labels.count(each) > 1)
            raise StatementRefused(f"two columns have the label {label!r}; rename one with AS")
        self._rows: list[dict[str, Json]] = []
        self._size, self._labels_size = 0, sum(len(label) + 4 for label in self.labels)
        self._is_cut = False

    def admit(self, size: int) -> bool:
        """Whether to `add` the next row, whose values have *size* bytes. False if it is cut off."""
        call = self._call
        if len(self._rows) == call.max_rows:
            if not call.truncates:
                raise ReplyTooLarge(
                    f"the statement gives more than {call.max_rows} rows; raise maxRows, or set"
                    " truncate"
                )
            self._is_cut = True
            return False
        self._size += size + self._labels_size
        if self._size > call.max_bytes:
            raise ReplyTooLarge(
                f"the rows are larger than the limit of {call.max_bytes:d} bytes"
                " (yukta.egress.max-reply-size)"
            )
        return True

    def add(self, values: Iterable[Json]) -> None:
        """A `ValueError` while *values* are made says why one has no JSON form."""
        row: dict[str, Json] = {}
        try:
            row.update(zip(self.labels, values, strict=True))
        except (ValueError, RecursionError) as error:
            why = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise StatementRefused(
                f"the column {self.labels[len(row)]!r} has no JSON form: {why}; cast it to text"
            ) from None
        self._rows.append(row)

    def payload(self) -> Json:
        mark = {"truncated": self._is_cut} if self._call.truncates else {}
        return {"rows": self._rows, "count": len(self._rows), **mark}


def finite(number: float) -> float:
    if not math.isfinite(number):
        raise ValueError(f"it is {number}")
    return number
