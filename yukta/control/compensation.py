"""Undoing a failed run's work: one message at a time, the newest first, across all nodes."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec
import trio
from msgspec.structs import replace

from yukta import events
from yukta.errors import NodeError
from yukta.journal import Chunk, Feed
from yukta.journal.records import Undoing
from yukta.messages import Envelope, Message, Turns
from yukta.runtime.context import Context, Place
from yukta.runtime.failures import error_text
from yukta.runtime.flow import NODE_ERRORS
from yukta.runtime.watched import report
from yukta.values import Json, encode

if TYPE_CHECKING:
    from yukta.definition.graph import GraphNode
    from yukta.runtime.deliveries import Delivery
    from yukta.runtime.run import Run

_UNDO_ROUND = -1  # gives an undo its own idempotency key


class Done(msgspec.Struct, array_like=True):
    input: Json
    output: Json
    envelope: Envelope
    turns: Turns


class _UndoContext(Context):
    __slots__ = ("number", "scope")

    number: int
    scope: trio.CancelScope

    @property
    def attempt(self) -> int:
        return self.number

    @property
    def cancelled(self) -> bool:
        return self.scope.cancel_called

    async def _in_thread(self, function: Callable[[], None]) -> None:
        # The next undo must not overlap this one, so an overrun is waited for.
        await trio.to_thread.run_sync(function, limiter=trio.CapacityLimiter(1))


def note_done(run: "Run", node: "GraphNode", delivery: "Delivery", output: Json) -> None:
    record = run.record
    data = encode(Done(delivery.payload, output, delivery.envelope, delivery.turns))
    run.file.append(Feed.UNDO, Chunk(record.undo_count, 1, node.index, 0, data))
    record.undo_count += 1
    run.touch()


async def compensate(run: "Run") -> None:
    """The caller has counted this as work, and as unwinding."""
    record, runtime = run.record, run.runtime
    while (at := record.undoing) and at.done < record.undo_count:
        if runtime.closing and runtime.store.durable:
            break
        if (delay := at.not_before - runtime.clock.now()) > 0:
            if runtime.store.durable:  # a closing engine need not sit out a stored backoff
                run.work(-1)
            await trio.sleep(delay)
            if runtime.store.durable:
                run.work(+1)
            record.undoing = replace(at, not_before=0)
            continue
        await runtime.committed()
        await runtime.scheduler.breathe()
        [chunk] = await run.file.read(Feed.UNDO, record.undo_count - at.done - 1, 1)
        record.undoing = await _attempt(run, chunk, at)
        run.touch()
    else:
        run.unwound()
    run.work(-1)


async def _attempt(run: "Run", chunk: Chunk, at: Undoing) -> Undoing:
    node, done = run.plan.graph.nodes[chunk.node], msgspec.json.decode(chunk.data, type=Done)
    assert node.undo is not None
    place = Place(run, node)
    ctx = _UndoContext(place)
    ctx.number = at.attempt
    message = Message(
        {"input": done.input, "output": done.output}, done.envelope, done.turns, place
    )
    ctx.message, succeeded = message, False
    limit = (node.policy.element_timeout_ms or 0) / 1000 or node.undo.traits().idle_timeout
    about = run, node, (done.envelope, done.turns)
    report(events.UndoStarted, *about, attempt=at.attempt)
    try:
        with trio.move_on_after(limit or float("inf")) as ctx.scope:
            _, wait = await ctx.call(node.undo, message, round=_UNDO_ROUND)
            if wait is not None:
                raise NodeError("an undo cannot wait for a delay, a signal or another workflow")
            succeeded = True
        if not succeeded:
            raise TimeoutError(f"the undo took longer than {limit:g} s")
    except NODE_ERRORS as error:
        text, retry = error_text(error, run.runtime.secrets.mask), node.policy.retry
        delay = retry.delay_after(at.attempt, error) if retry else None
        retry_at = None if delay is None else run.runtime.events.time(delay)
        report(events.UndoFailed, *about, attempt=at.attempt, error=text, retry_at=retry_at)
        if delay is not None:
            run.log(
                node, f"Undo attempt {at.attempt} failed; next in {delay:.3g} s: {text}", "WARN"
            )
            return replace(at, attempt=at.attempt + 1, not_before=run.runtime.clock.now() + delay)
        run.log(node, f"A message could not be undone: {text}", "ERROR")
    finally:
        if ctx._data is not None:
            ctx._data.close(keep=succeeded)
    if succeeded:
        report(events.UndoSucceeded, *about)
    run.tally(node, "undone" if succeeded else "undoFailed")
    return Undoing(at.done + 1, at.failed + (not succeeded))
