"""Every error that Yukta raises on purpose. Callers tell them apart by type, never by text."""

import contextlib
import math
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import attrs


@contextlib.contextmanager
def sole_exception() -> Iterator[None]:
    """Around a nursery of ours: the caller gets back the very exception that it raised."""
    try:
        yield
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        failure = group.exceptions[0]
    else:
        return
    raise failure


class YuktaError(Exception):
    """Base of all of Yukta's own errors."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The usual way gives the finished text to the constructor, which takes its parts.
        return _unconstructed, (type(self), self.args), dict(vars(self))


def _unconstructed(kind: type[YuktaError], args: tuple[Any, ...]) -> YuktaError:
    return kind.__new__(kind, *args)


class NotFound(YuktaError, LookupError):
    """There is no such session, workflow, execution, node or approval."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message + hint)
        self.message = message


class Conflict(YuktaError):
    """The request is well formed, but the present state does not allow it."""


class Vetoed(YuktaError):
    """A supervisor denied the command. The text is its reason."""


class OverLimit(YuktaError):
    """There is no room now. `reason`: limit, queue_full, workflow_queue_full or slow_reader."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


class Unavailable(YuktaError):
    """It cannot be done now. `reason`: store, shutdown, standby, or code that this engine lacks."""

    def __init__(self, message: str, reason: str = "store") -> None:
        super().__init__(message)
        self.reason = reason


@attrs.frozen
class Problem:
    """One fault in a definition or in the settings, and where it is."""

    message: str
    field: str | None = None
    node: str | None = None
    workflow: str | None = None
    warning: bool = False
    cause: str | None = None
    """The text of an unexpected exception behind it, which is not for strangers to read."""

    def __str__(self) -> str:
        places = (("workflow", self.workflow), ("node", self.node), ("field", self.field))
        where = ", ".join(f"{kind} {name!r}" for kind, name in places if name)
        return (f"{where}: {self.message}" if where else self.message) + _detail(self.cause)


class Invalid(YuktaError, ValueError):
    """A definition, setting or argument was refused. `problems` lists every fault found."""

    def __init__(self, problems: str | Iterable[Problem]) -> None:
        self.problems = (Problem(problems),) if isinstance(problems, str) else tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))


class ExecutionFailed(YuktaError):
    """A run did not succeed.

    `node` is where it failed, if a node did. `cause` is the exception itself while the process
    that raised it lives; `error` and `traceback` are its text, and are stored.
    """

    def __init__(
        self,
        execution_id: str,
        status: str,
        node: str | None = None,
        error: str | None = None,
        traceback: str | None = None,
        cause: BaseException | None = None,
    ) -> None:
        self.execution_id, self.status, self.node = execution_id, status, node
        self.error, self.traceback, self.cause = error, traceback, cause
        where = f" at node {node!r}" if node else ""
        super().__init__(f"Execution {execution_id} ended {status}{where}" + _detail(error))

    def __reduce__(self) -> tuple[Any, ...]:
        make, arguments, state = super().__reduce__()
        try:
            pickle.loads(pickle.dumps(self.cause))
        except Exception:  # the node's own exception cannot travel, but its text does
            state["cause"] = None
        return make, arguments, state


def _detail(error: str | None) -> str:
    return f": {error}" if error else ""


class NodeError(YuktaError):
    """A node could not handle a message. The node's policy decides what follows."""


class BadInput(NodeError, ValueError):
    """The message itself is at fault, so it is retried only if `retry_on` names this error."""


class RetryAfter(NodeError):
    """The attempt failed, and the next one should not come for `seconds`."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = float(seconds)
        if not 0 <= self.seconds < math.inf:
            raise ValueError(f"cannot retry after {seconds} seconds")


class AbortRun(NodeError):
    """Ends the whole run as a failure. No retry, error port or join rule absorbs it."""
