"""What follows a failed attempt: a retry, a drop, a dead letter, or the node's failure."""

import functools
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from yukta import events
from yukta.errors import AbortRun, NodeError
from yukta.journal import Fault
from yukta.messages import iso_time
from yukta.nodes import ERROR_PORT
from yukta.runtime.deliveries import Delivery, Output
from yukta.runtime.flow import FAILURE_KEYS
from yukta.runtime.interruptions import Interrupted, put_off
from yukta.runtime.waits import back_off
from yukta.runtime.watched import report
from yukta.secrets import Mask

if TYPE_CHECKING:
    from yukta.runtime.attempt import Attempt
    from yukta.runtime.lane import Lane

_MAX_ERROR_CHARS = 8000
_OWN_PACKAGES = ("yukta", "yukta_plugins")
_CALLERS = ("yukta", "trio", "outcome")
_RUNTIME_FOLDER = str(Path(__file__).parent)


def storable(text: str, mask: Mask, limit: int) -> str:
    """*text* with secrets masked, cut to *limit*, and fit for JSON."""
    text = mask.text(text)
    if len(text) > limit:
        text = f"{text[:limit]}... ({len(text) - limit} more characters)"
    return text.encode(errors="backslashreplace").decode()


def sole_error(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


def error_text(error: BaseException, mask: Mask) -> str:
    error = sole_error(error)
    try:
        detail = str(error)
    except Exception:
        detail = "(its text could not be read)"
    return storable(": ".join(filter(None, (type(error).__name__, detail))), mask, _MAX_ERROR_CHARS)


def _begin_at_the_node(error: BaseException) -> None:
    """Drop the frames by which the engine got to the node's code."""
    entry = error.__traceback__
    while entry and entry.tb_frame.f_globals.get("__name__", "").partition(".")[0] in _CALLERS:
        entry = entry.tb_next
    error.__traceback__ = entry or error.__traceback__


def describe(node_id: str, error: BaseException, mask: Mask) -> tuple[Fault, BaseException | None]:
    """The fault to store, and the exception to pass on unless it holds a secret."""
    _begin_at_the_node(error)
    report = traceback.TracebackException.from_exception(error)
    own_frames = [frame for frame in report.stack if not frame.filename.startswith(_RUNTIME_FOLDER)]
    report.stack = traceback.StackSummary.from_list(own_frames)
    text = "".join(report.format())
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)
    )
    # The text of the engine's own errors says it all, and their frames would only bury it.
    self_explaining = isinstance(error, NodeError | TimeoutError) and all(
        module.partition(".")[0] in _OWN_PACKAGES for module in modules
    )
    explained = self_explaining and not getattr(error, "__notes__", None)
    frames = None if explained else storable(text, mask, 8 * _MAX_ERROR_CHARS)
    fault = Fault(node_id, error_text(error, mask), frames)
    return fault, error if mask.text(text) == text else None


def handle_failure(attempt: "Attempt", error: BaseException) -> None:
    if isinstance(sole_error(error), Interrupted) and put_off(attempt):
        return None
    lane, delivery = attempt.lane, attempt.delivery
    run, node, progress = lane.run, lane.node, delivery.progress
    policy, retry = node.policy, node.policy.retry
    text, aborts = (
        error_text(error, run.runtime.secrets.mask),
        isinstance(sole_error(error), AbortRun),
    )
    delay = retry.delay_after(progress.attempt, error) if retry and not aborts else None
    if (feed := run.runtime.events).per_message:
        facts = {
            "attempt": progress.attempt,
            "retry_at": None if delay is None else feed.time(delay),
        }
        report(events.WorkFailed, run, node, delivery, error=text, **facts)
    if aborts:
        return run.fail_node(node, error)
    if delay is not None:
        run.tally(node, "retries")
        run.log(node, f"Attempt {progress.attempt} failed; next in {delay:.3g} s: {text}", "WARN")
        progress.attempt += 1
        if not (node.style.streams or (progress.wake and progress.wake.checkpoint)):
            progress.wake = None
        if attempt.thread_running:
            attempt.after_thread = functools.partial(back_off, lane, delivery, delay)
            return None
        return back_off(lane, delivery, delay)
    if policy.on_error == "FAIL" or _over_budget(lane):
        return run.fail_node(node, error)
    run.tally(node, "failedMessages")
    letters = [_dead_letter(lane, delivery, error, text)] if policy.on_error == "ROUTE" else []
    fate = "sent to the error port" if letters else "dropped"
    run.log(node, f"A message failed and was {fate}: {text}", "WARN")
    return lane.complete(delivery, letters)


def _over_budget(lane: "Lane") -> bool:
    if (budget := lane.node.policy.failure_budget) is None:
        return False
    now = lane.run.runtime.clock.now()
    earlier = lane.run.memory(lane.node).failure_times
    recent = (*(time for time in earlier if now - time < budget.window_ms / 1000), now)
    lane.run.remember(lane.node, failure_times=recent)
    return len(recent) > budget.max_failures


def _dead_letter(lane: "Lane", delivery: Delivery, error: BaseException, text: str) -> Output:
    attempts, envelope = delivery.progress.attempt, delivery.envelope
    name, time = type(sole_error(error)).__name__, iso_time(lane.run.runtime.clock.now())
    facts = attempts, name, time, text.removeprefix(f"{name}: ")
    fields = {
        "origDest": lane.node.id,
        "failureReason": "PROCESSING_FAILED",
        "exceptionDetail": text,
    }
    envelope = replace(
        envelope,
        metadata=envelope.metadata | dict(zip(FAILURE_KEYS, facts, strict=True)),
        fields=envelope.fields | fields,
    )
    if lane.node.policy.dead_letter == "INPUT":
        return ERROR_PORT, delivery.payload, envelope
    return ERROR_PORT, {"input": delivery.payload, "error": text, "attempts": attempts}, envelope
