"""Undoing a failed run's work: one message at a time, the newest first, across all nodes."""

import functools
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec
import trio
from msgspec.structs import replace

from yukta import events
from yukta.errors import NodeError, NotFound, Unavailable
from yukta.journal import Chunk, Feed
from yukta.journal.records import FATAL_DEATHS, Undoing
from yukta.messages import Envelope, Message, Turns
from yukta.runtime.context import Context, Place
from yukta.runtime.failures import error_text
from yukta.runtime.flow import is_node_error
from yukta.runtime.interruptions import PAUSE_SECONDS, Interrupted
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


_decode_work = msgspec.json.Decoder(Done | str).decode  # text is the id of a child run


class _UndoContext(Context):
    __slots__ = ("deadline", "number")

    number: int
    deadline: float

    @property
    def attempt(self) -> int:
        return self.number

    @property
    def cancelled(self) -> bool:
        run = self._place.run
        return run.record.elsewhere or run.runtime.scheduler.monotonic() >= self.deadline

    async def _in_thread(self, function: Callable[[], None]) -> None:
        # The next undo must not overlap this one, so an overrun is waited for.
        await trio.to_thread.run_sync(function, limiter=trio.CapacityLimiter(1))


def note_done(run: "Run", node: "GraphNode", delivery: "Delivery", output: Json) -> None:
    _append(run, node.index, Done(delivery.payload, output, delivery.envelope, delivery.turns))


def note_child_done(child: "Run") -> None:
    """A child's work is its parent's to undo, unless the calling node has an undo of its own."""
    parent, index = child.parent, child.record.parent_node
    if parent and index is not None and parent.plan.graph.nodes[index].undo is None:
        _append(parent, index, child.record.id)


def _append(run: "Run", index: int, work: Done | str) -> None:
    run.file.append(Feed.UNDO, Chunk(run.record.undo_count, 1, index, 0, encode(work)))
    run.record.undo_count += 1
    run.touch()


def give_up(run: "Run") -> None:
    """End the undoing of a held run, whose code is missing. What is left counts as failed."""
    at = run.record.undoing or Undoing()
    left = run.record.undo_count - at.done
    run.record.undoing = Undoing(at.done + left, at.failed + left)
    run.unwinding += 1
    run.unwound()


async def compensate(run: "Run") -> None:
    """The caller has counted this as work, and as unwinding."""
    try:
        await _undo_all(run)
    except Unavailable:  # the engine has closed, or has been deposed
        logging.getLogger("yukta").warning(
            "Run %s goes on undoing in the next engine", run.record.id
        )
    run.work(-1)


async def _undo_all(run: "Run") -> None:
    runtime = run.runtime
    while (at := run.record.undoing) and at.done < run.record.undo_count:
        if run.over or (runtime.closing and runtime.store.durable):
            break
        if (delay := at.not_before - runtime.clock.now()) > 0:
            if runtime.store.durable:  # a closing engine need not sit out a stored backoff
                run.work(-1)
            await trio.sleep(delay)
            if runtime.store.durable:
                run.work(+1)
            run.record.undoing = replace(at, not_before=0)
            continue
        await runtime.committed()
        read = functools.partial(run.file.read, Feed.UNDO, run.record.undo_count - at.done - 1, 1)
        chunks = await runtime.patiently(read)
        if run.over:
            break
        [chunk] = chunks
        node, work = run.plan.graph.nodes[chunk.node], _decode_work(chunk.data)
        if isinstance(work, str):
            run.record.undoing = _next(run, node, at, await _undo_child(run, node, work))
        elif at.deaths >= FATAL_DEATHS:
            run.log(node, f"An undo is given up: the process died {at.deaths} times in it", "ERROR")
            run.record.undoing = _next(run, node, at, False)
        else:
            # Stored as a death in advance, and taken back if the attempt comes to an end.
            run.record.undoing = replace(at, deaths=at.deaths + 1)
            run.touch()
            await runtime.committed()
            await runtime.scheduler.breathe()
            if run.over:  # this engine has been deposed
                break
            run.record.undoing = await _attempt(run, node, work, at)
        if runtime.closed:
            break
        run.touch()
    else:
        run.unwound()


def _next(run: "Run", node: "GraphNode", at: Undoing, succeeded: bool) -> Undoing:
    run.tally(node, "undone" if succeeded else "undoFailed")
    return Undoing(at.done + 1, at.failed + (not succeeded))


async def _undo_child(run: "Run", node: "GraphNode", child_id: str) -> bool:
    runtime = run.runtime
    try:
        file = await runtime.patiently(lambda: runtime.file_of(child_id))
        if (child := runtime.live.get(child_id)) is not None:
            await child.wait_over()
        if file.record.undoing is None:
            plan = runtime.library.plan_like(file.record.outline)
            await (await runtime.reopen_to_undo(run, plan, file)).wait_over()
    except (NotFound, Unavailable) as error:
        run.log(node, f"The child run {child_id} could not be undone: {error}", "ERROR")
        return False
    return file.record.undoing is not None and not file.record.undoing.failed


async def _attempt(run: "Run", node: "GraphNode", done: Done, at: Undoing) -> Undoing:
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
        ctx.deadline = run.runtime.scheduler.monotonic() + (limit or float("inf"))
        with trio.move_on_at(ctx.deadline) as scope:
            run.runtime.undo_scopes[run] = scope
            _, wait = await ctx.call(node.undo, message, round=_UNDO_ROUND)
            if wait is not None:
                raise NodeError("an undo cannot wait for a delay, a signal or another workflow")
            succeeded = True
        if not succeeded:
            raise TimeoutError(f"the undo took longer than {limit:g} s")
    except Interrupted:  # a death, so that the repeats have an end
        pause_end = run.runtime.clock.now() + PAUSE_SECONDS
        return replace(at, deaths=at.deaths + (not run.runtime.closing), not_before=pause_end)
    except BaseException as error:
        if not is_node_error(error):
            raise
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
        run.runtime.undo_scopes.pop(run, None)
        if ctx._data is not None:
            ctx._data.close(keep=succeeded and not run.record.elsewhere)
    if succeeded:
        report(events.UndoSucceeded, *about)
    return _next(run, node, at, succeeded)
