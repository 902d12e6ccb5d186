"""Driving a generator node: under back-pressure, and without loss or repeat across attempts."""

import threading
import zlib
from collections.abc import AsyncGenerator, Generator
from contextlib import closing
from time import perf_counter
from typing import TYPE_CHECKING, Any

import msgspec
import trio

from yukta.errors import BadInput
from yukta.outcomes import Wait
from yukta.runtime.deliveries import Output
from yukta.runtime.outputs import shape
from yukta.values import Json

if TYPE_CHECKING:
    from yukta.runtime.attempt import Attempt

_THREAD_BUFFER = 256
_DIFFERENT = (
    "the generator ran again and did not repeat the items it had already sent; keep its position"
    " in ctx.state so that it can go on from there"
)
# A line for each item, so that the digest does not depend on where batches ended.
_encode_lines = msgspec.json.Encoder().encode_lines


class Stream:
    """The generator fills a chunk, perhaps from a thread, and the loop publishes it."""

    def __init__(self, attempt: "Attempt") -> None:
        self._attempt, self._lane, self._ctx = attempt, attempt.lane, attempt.ctx
        self._scheduler = self._lane.run.runtime.scheduler
        self._progress = progress = attempt.delivery.progress
        self._envelope = attempt.delivery.envelope
        self._salt = self._lane.node.salt(attempt.delivery.turns)
        self._position, self._repeats_end, self._repeats_digest = progress.mark, progress.sent, 0
        self._chunk: list[Output] = []
        self._state: Json = None
        self._changed = threading.Condition(threading.Lock())
        self._room: trio.Event | None = None
        self._wait: Wait | None = None
        self._over = False

    async def run(self) -> Wait | None:
        node = self._lane.node
        if node.style.awaits:
            await self._drive_async(self._attempt.process())
        elif node.traits.pure or node.traits.quick:
            await self._drive_on_loop(self._attempt.process())
        else:
            await self._attempt.in_thread(self._drive_in_thread)
        self._over = True
        if self._position < self._repeats_end:
            raise BadInput(_DIFFERENT)
        if self._wait is not None:
            self._state = self._ctx._state and self._ctx._sealed(self._ctx._state, "ctx.state")
            self.publish()
            self._progress.mark, self._progress.digest = self._progress.sent, 0
        return self._wait

    def _take(self, item: Any) -> int:
        """Add an item to the chunk, and return the chunk's size; -1 if the item is a wait."""
        if isinstance(item, Wait):
            self._wait = item
            return -1
        ctx = self._ctx
        output = shape(item, ctx, self._envelope, (self._salt, self._position))
        if output is None:
            return 0
        self._position += 1
        if self._position <= self._repeats_end:
            self._check_repeat(output)
            return 0
        state = ctx._state and ctx._sealed(ctx._state, "ctx.state")
        with self._changed:
            self._chunk.append(output)
            self._state = state
            return len(self._chunk)

    def _check_repeat(self, output: Output) -> None:
        self._repeats_digest = zlib.crc32(_encode_lines([output[1]]), self._repeats_digest)
        if self._position == self._repeats_end and self._repeats_digest != self._progress.digest:
            raise BadInput(_DIFFERENT)

    def publish(self) -> None:
        """Make the chunk, and the state that goes with it, the delivery's progress."""
        with self._changed:
            chunk, self._chunk, state = self._chunk, [], self._state
            self._changed.notify()
        progress = self._progress
        progress.outputs += chunk
        progress.sent += len(chunk)
        if state:
            progress.state, progress.mark, progress.digest = state, progress.sent, 0
        else:
            lines = _encode_lines([output[1] for output in chunk])
            progress.digest = zlib.crc32(lines, progress.digest)
        self._lane.release(self._attempt.delivery)

    def resume(self) -> None:
        """Pass the chunk on if there is room, and let a waiting generator go on."""
        attempt, lane = self._attempt, self._lane
        if self._over or attempt.cancelled or lane.attempts.get(attempt.delivery.id) is not attempt:
            return
        has_room = lane.has_room_for(attempt.delivery)
        attempt.suspend(not has_room)
        if has_room:
            attempt.restart_clocks()
            self.publish()
            lane.flush()
            if self._room is not None:
                self._room.set()

    def interrupt(self) -> None:
        with self._changed:
            self._changed.notify()

    async def _pass_on(self) -> None:
        self.resume()
        if self._chunk:
            self._room = trio.Event()
            await self._room.wait()
        elif perf_counter() > self._scheduler.slice_end or self._attempt.cancelled:
            await self._scheduler.breathe()

    async def _drive_on_loop(self, generator: Generator[Any, None, None]) -> None:
        lane, scheduler = self._lane, self._scheduler
        with closing(generator):
            for item in generator:
                if (size := self._take(item)) < 0:
                    break
                if size >= lane.batch_size or perf_counter() > scheduler.slice_end:
                    await self._pass_on()

    async def _drive_async(self, generator: AsyncGenerator[Any, None]) -> None:
        # Whatever interrupts us between two items is raised inside the generator, as if we were
        # the body of its `yield`. So its own cancel scopes and nurseries unwind in order.
        lane, scheduler, step = self._lane, self._scheduler, generator.asend(None)
        while True:
            try:
                item = await step
            except StopAsyncIteration:
                return
            try:
                if (size := self._take(item)) < 0:
                    break
                if size >= lane.batch_size or perf_counter() > scheduler.slice_end:
                    await self._pass_on()
                elif size == 1:
                    scheduler.soon(self._offer)
                step = generator.asend(None)
            except trio.Cancelled as cancelled:
                step = generator.athrow(cancelled)
            except BaseException:
                await _close(generator)
                raise
        await _close(generator)

    def _offer(self) -> None:
        if self._chunk:
            self.resume()

    def _drive_in_thread(self) -> None:
        attempt = self._attempt
        with closing(attempt.process()) as generator:
            for item in generator:
                if attempt.cancelled or (size := self._take(item)) < 0:
                    break
                if size == 1:
                    self._scheduler.call_from_any_thread(self._scheduler.soon, self._offer)
                if size >= min(_THREAD_BUFFER, 2 * self._lane.batch_size):
                    with self._changed:
                        self._changed.wait_for(lambda: not self._chunk or attempt.cancelled)


async def _close(generator: AsyncGenerator[Any, None]) -> None:
    try:
        await generator.aclose()
    except* GeneratorExit:  # wrapped by a nursery inside the generator
        pass
