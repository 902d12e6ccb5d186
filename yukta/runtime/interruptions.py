"""A node's asyncio task that someone else ended, as a program does when it shuts down.

That is no failure of the node. Its work is put off: a closing engine leaves it for the next open,
and one that lives on does it again.
"""

import signal
import traceback
from typing import TYPE_CHECKING

from yukta.runtime.waits import back_off
from yukta.status import Status

if TYPE_CHECKING:
    from yukta.runtime.attempt import Attempt

PAUSE_SECONDS = 1
_MOST_REPEATS = 3  # or a node that cancels its own task would never end


class Interrupted(BaseException):
    """Not an `Exception`, so that a node which calls another lets it through."""


def is_exit_on_signal(error: BaseException) -> bool:
    """A signal's handler runs in the middle of whatever code has the main thread."""
    if not isinstance(error, SystemExit):
        return False
    handlers = {getattr(signal.getsignal(each), "__code__", None) for each in signal.Signals}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


def put_off(attempt: "Attempt") -> bool:
    """Do the same attempt again after a pause. False if it was interrupted too often."""
    lane, delivery = attempt.lane, attempt.delivery
    run, runtime = lane.run, lane.run.runtime
    counts = lane.interruptions = lane.interruptions or {}
    counts[delivery.id] = counts.get(delivery.id, 0) + 1
    if counts[delivery.id] > _MOST_REPEATS and not runtime.closing:
        return False

    def cancel_if_closing() -> None:
        if runtime.closing and run.record.ended is None:
            run.finish(Status.CANCELLED)

    if not runtime.store.durable:  # there is no next open, and closing would wait for the repeat
        runtime.scheduler.later(PAUSE_SECONDS, cancel_if_closing)
    run.log(lane.node, "The node's asyncio task was cancelled from outside; it runs again", "WARN")
    back_off(lane, delivery, PAUSE_SECONDS)
    return True
