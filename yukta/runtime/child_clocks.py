"""A parent's timeout on a child run stands still while either of them is paused."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from yukta.runtime.deliveries import Delivery
from yukta.runtime.gates import clocks_are_held
from yukta.runtime.lane import Lane
from yukta.runtime.waits import set_timer

if TYPE_CHECKING:
    from yukta.runtime.run import Run


def waits_on_children(run: "Run") -> Iterator[tuple[Lane, Delivery, "Run"]]:
    for lane in list(run.stations.values()):
        if isinstance(lane, Lane) and not lane.ended:
            for delivery in list(lane.active.values()):
                parked = delivery.progress.parked
                if parked and (child := run.runtime.live.get(parked.child_id or "")):
                    yield lane, delivery, child


def _is_paused(run: "Run") -> bool:
    if run.gated and any(clocks_are_held(run, node) for node in run.plan.graph.nodes):
        return True
    return any(_is_paused(child) for _, _, child in waits_on_children(run))


def hold_timeouts(run: "Run") -> None:
    """Bring the timeouts on *run*'s children into line with the gates."""
    now = run.runtime.clock.now()
    for lane, delivery, child in waits_on_children(run):
        progress, parked = delivery.progress, delivery.progress.parked
        assert parked is not None
        held = clocks_are_held(run, lane.node) or _is_paused(child)
        if held and parked.until is not None:
            progress.parked = replace(parked, until=None, left=parked.until - now)
            run.runtime.wait_timers.pop(delivery).cancel()
        elif not held and parked.left is not None:
            progress.parked = replace(parked, until=now + parked.left, left=None)
            set_timer(lane, delivery, parked.left)
        if progress.parked is not parked and run.journal is not None:
            run.journal.progressed(delivery)
