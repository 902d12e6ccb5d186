"""The `engine` object in a node's config: how the engine treats the node."""

import random
from collections.abc import Iterator
from typing import Any, Literal

import attrs
from attrs.validators import ge, gt, le, max_len, min_len, optional

from yukta.errors import BadInput, RetryAfter
from yukta.nodes import doc

MAX_ATTEMPTS = 10

# Workflow files written for the Java Yukta name Java's classes.
_PYTHON_NAMES = {
    "IllegalArgumentException": "BadInput",
    "TimeoutException": "TimeoutError",
    "SocketTimeoutException": "TimeoutError",
    "IOException": "OSError",
    "UncheckedIOException": "OSError",
    "ConnectException": "ConnectionError",
    "FileNotFoundException": "FileNotFoundError",
    "NoSuchFileException": "FileNotFoundError",
    "IllegalStateException": "NodeError",
    "WorkflowExecutionException": "NodeError",
    "RuntimeException": "Exception",
    "Throwable": "Exception",
}


@attrs.frozen(kw_only=True)
class Retry:
    max_attempts: int = attrs.field(default=3, validator=ge(1), metadata=doc("Tries in all"))
    backoff_ms: float = attrs.field(default=200, validator=ge(0), metadata=doc("First delay"))
    max_backoff_ms: float = attrs.field(default=10_000, validator=ge(0), metadata=doc("Its cap"))
    retry_on: tuple[str, ...] = attrs.field(default=(), metadata=doc("Retry only these errors"))
    no_retry_on: tuple[str, ...] = attrs.field(default=(), metadata=doc("Never retry these"))

    def delay_after(self, attempt: int, error: BaseException) -> float | None:
        """Seconds until the next attempt, or None if there is to be none."""
        if attempt >= self.max_attempts or not self._covers(error):
            return None
        doubled = self.backoff_ms * 2.0 ** min(attempt - 1, 64)
        delay = min(doubled * random.uniform(0.5, 1.5), self.max_backoff_ms) / 1000
        return max(delay, error.seconds) if isinstance(error, RetryAfter) else delay

    def _covers(self, error: BaseException) -> bool:
        names = {
            name for cls in error_classes(error) for name in (cls.__name__, qualified_name(cls))
        }

        def listed(wanted: tuple[str, ...]) -> bool:
            return any(
                name in names or _PYTHON_NAMES.get(name.rpartition(".")[2]) in names
                for name in wanted
            )

        if listed(self.no_retry_on):
            return False
        return listed(self.retry_on) if self.retry_on else not isinstance(error, BadInput)


def qualified_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def error_classes(error: BaseException) -> Iterator[type]:
    """Those that *error*, its causes and its members are instances of."""
    seen, waiting = set(), [error]
    while waiting:
        if id(current := waiting.pop()) not in seen:
            seen.add(id(current))
            yield from type(current).__mro__
            waiting += [] if current.__cause__ is None else [current.__cause__]
            if isinstance(current, BaseExceptionGroup):
                waiting += current.exceptions


@attrs.frozen(kw_only=True)
class FailureBudget:
    max_failures: int = attrs.field(validator=ge(0))
    window_ms: float = attrs.field(validator=gt(0))


@attrs.frozen(kw_only=True)
class EdgeBuffer:
    size: int = attrs.field(validator=[ge(1), le(100_000)])
    overflow: Literal["DROP_OLDEST", "DROP_NEWEST"] = "DROP_OLDEST"


@attrs.frozen(kw_only=True)
class Compensate:
    type: str
    config: dict[str, Any] = attrs.field(factory=dict)


@attrs.frozen(kw_only=True)
class Placed:
    pool: str = attrs.field(default="default", validator=[min_len(1), max_len(256)])


@attrs.frozen(kw_only=True)
class Policy:
    retry: Retry | None = None
    on_error: Literal["FAIL", "CONTINUE", "ROUTE"] = "FAIL"
    dead_letter: Literal["INPUT", "FAILURE"] = "INPUT"
    failure_budget: FailureBudget | None = None
    trigger: Literal["ALL_SUCCESS", "ALL_DONE", "ONE_SUCCESS"] = "ALL_SUCCESS"
    element_timeout_ms: float | None = attrs.field(default=None, validator=optional(gt(0)))
    deadline_ms: float | None = attrs.field(default=None, validator=optional(gt(0)))
    edge_buffer: EdgeBuffer | None = None
    concurrency: int | None = attrs.field(default=None, validator=optional([ge(1), le(10_000)]))
    limit: int | None = attrs.field(default=None, validator=optional(ge(1)))
    rate: float | None = attrs.field(default=None, validator=optional(gt(0)))
    compensate: Compensate | None = None
    placement: Placed | None = None

    @property
    def counts_attempts(self) -> bool:
        return bool(self.retry or self.on_error != "FAIL" or self.element_timeout_ms)

    @property
    def needs_inbox(self) -> bool:
        """Whether even a pure node has to take its messages one by one, from an inbox."""
        timed = self.deadline_ms or self.edge_buffer or self.limit or self.rate
        return self.counts_attempts or bool(timed or self.compensate)

    def conflicts(self, idle_seconds: float | None) -> Iterator[tuple[str, str]]:
        """Each option that contradicts another, with the reason."""
        idle_ms = float("inf") if idle_seconds is None else idle_seconds * 1000
        below_idle = f"must be below the node's idle timeout of {idle_ms:g} ms (timeoutSeconds)"
        if retry := self.retry:
            if retry.backoff_ms > retry.max_backoff_ms:
                yield "retry.backoffMs", f"must not exceed maxBackoffMs ({retry.max_backoff_ms:g})"
            if retry.max_backoff_ms >= idle_ms:
                yield "retry.maxBackoffMs", f"is {retry.max_backoff_ms:g}, and {below_idle}"
            for name in sorted(set(retry.retry_on) & set(retry.no_retry_on)):
                yield "retry.retryOn", f"{name!r} is also in noRetryOn"
        if element := self.element_timeout_ms:
            if element >= idle_ms:
                yield "elementTimeoutMs", below_idle
            if self.deadline_ms and element >= self.deadline_ms:
                yield "elementTimeoutMs", "must be below deadlineMs"
        if self.failure_budget and self.on_error == "FAIL":
            yield "failureBudget", "needs onError CONTINUE or ROUTE"
