"""Driving a generator node: under back-pressure, and without loss or repeat across attempts."""

import itertools
import threading
import zlib
from collections.abc import AsyncGenerator, Generator, Iterable, Sequence
from contextlib import aclosing, closing
from gc import is_tracked
from time import perf_counter
from typing import TYPE_CHECKING, Any

import msgspec
import trio
from msgspec.structs import replace

from yukta import events
from yukta.errors import BadInput
from yukta.messages import Message
from yukta.nodes import DEFAULT_PORT
from yukta.outcomes import SKIP, Directive, Wait
from yukta.runtime.deliveries import Output
from yukta.runtime.flow import convert_prefix, send
from yukta.runtime.outputs import Minted, shape
from yukta.runtime.outputs_kept import Sent
from yukta.runtime.watched import report
from yukta.values import Json, encode_if_flat

if TYPE_CHECKING:
    from yukta.runtime.attempt import Attempt

_THREAD_BUFFER, _WORTH_A_BATCH = 256, 8
NOT_REPEATED = (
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
        self._seal = self._lane.run.runtime.codec.seal
        self._progress = progress = attempt.delivery.progress
        self._envelope = attempt.delivery.envelope
        self._salt = self._lane.node.salt(attempt.delivery.turns)
        self._position, self._repeats_end, self._repeats_digest = progress.mark, progress.sent, 0
        self._chunk: list[Output] = []
        # While every item is a bare payload, only those are kept, and in place of the chunk.
        self._plain: list[Json] = []
        self._all_plain = progress.mark == progress.sent
        self._unfit: BaseException | None = None  # what the check of those found
        self._state: Json = None
        self._changed = threading.Condition(threading.Lock())
        self._room: trio.Event | None = None
        self._wait: Wait | None = None
        self._over = False

    async def run(self) -> Wait | None:
        node = self._lane.node
        if node.style.awaits and node.traits.runtime == "asyncio":
            runtime = self._lane.run.runtime
            await runtime.asyncio.run_node(self._drive_on_asyncio, runtime)
        elif node.style.awaits:
            await self._drive_async(self._open())
        elif node.traits.pure or node.traits.quick:
            await self._drive_on_loop(self._open())
        else:
            await self._attempt.in_thread(self._drive_in_thread)
        self._over = True
        if self._position < self._repeats_end:
            raise BadInput(NOT_REPEATED)
        if self._wait is not None:
            self._state = self._ctx._state and self._ctx._sealed(self._ctx._state, "ctx.state")
            self.publish()
            self._progress.mark, self._progress.digest = self._progress.sent, 0
        return self._wait

    def _open(self) -> Any:
        return self._lane.caller.call(self._attempt)

    def _take(self, item: Any) -> int:
        """Take an item, and return how many wait to be published; -1 if the item is a wait."""
        ctx = self._ctx
        plain = type(item) is dict or not isinstance(item, Directive | Message)
        if plain and self._all_plain and ctx._mask is None and not ctx._state:
            # The collector ignores a dict while nothing in it can change. A shallow copy of that
            # is enough for now, and is checked later with the rest of its batch.
            flat = type(item) is dict and not is_tracked(item)
            self._plain.append(item.copy() if flat else self._seal(item))
            return len(self._plain)
        if isinstance(item, Wait):
            self._wait = item
            return -1
        if item is SKIP:
            return 0
        state = ctx._state and ctx._sealed(ctx._state, "ctx.state")
        with self._changed:  # an item and its state are published together
            if self._all_plain:
                self._all_plain = False
                self._chunk += _outputs(*self._mint_plain())
            if self._unfit is not None:
                raise self._unfit
            output = shape(item, ctx, self._envelope, (self._salt, self._position))
            if output is not None:
                self._position += 1
                if self._position <= self._repeats_end:
                    self._check_repeat(output)
                else:
                    self._chunk.append(output)
                    self._state = state
            return len(self._chunk)

    def _mint_plain(self) -> tuple[list[Json], Minted]:
        payloads, first = self._plain[:], self._position
        del self._plain[: len(payloads)]  # not all of it: a thread may be adding more
        if self._unfit is not None:
            payloads = []
        elif not encode_if_flat(payloads):
            payloads, self._unfit = convert_prefix(self._seal_flat, payloads)
        self._position += len(payloads)
        lineage, now = (*self._envelope.lineage, self._salt), self._ctx.now()
        like = replace(self._envelope, lineage=lineage, created=now)
        return payloads, Minted(like, range(first, self._position))

    def _seal_flat(self, payloads: Sequence[Json]) -> list[Json]:
        return [self._seal(p) if type(p) is dict and not is_tracked(p) else p for p in payloads]

    def _check_repeat(self, output: Output) -> None:
        self._repeats_digest = zlib.crc32(_encode_lines([output[1]]), self._repeats_digest)
        if self._position == self._repeats_end and self._repeats_digest != self._progress.digest:
            raise BadInput(NOT_REPEATED)

    def publish(self) -> int:
        """Make the items taken, and their state, the delivery's progress.

        Returns how many went straight out, past the lane's outbox.
        """
        with self._changed:
            (payloads, envelopes), state = self._mint_plain(), self._state
            chunk, self._chunk = self._chunk, []
            self._changed.notify()
        if self._plain:  # a thread added to them meanwhile, and took them for offered
            self._scheduler.soon(self._offer)
        lane, delivery, progress = self._lane, self._attempt.delivery, self._progress
        direct = len(payloads) >= _WORTH_A_BATCH and not progress.outputs and lane.is_due(delivery)
        if direct:
            lane.hand_over()
            minted = payloads, envelopes.like, envelopes.positions[0]
            lane.note_sent(Sent(lane.node.index, delivery.turns, (), minted), len(payloads))
            send(lane.run, lane.node, payloads, envelopes, delivery.turns)
        else:
            chunk += _outputs(payloads, envelopes)
            payloads, progress.outputs = (
                [output[1] for output in chunk],
                [*progress.outputs, *chunk],
            )
        progress.sent += len(payloads)
        if payloads and lane.run.runtime.events.per_message:
            report(events.ItemsYielded, lane.run, lane.node, delivery, outputs=payloads)
        progress.deaths = 0 if payloads else progress.deaths
        if state:
            progress.state, progress.mark, progress.digest = state, progress.sent, 0
        else:
            progress.digest = zlib.crc32(_encode_lines(payloads), progress.digest)
        lane.release(delivery)
        if self._unfit is not None:
            self._attempt.fail(self._unfit)
        return len(payloads) if direct else 0

    def resume(self) -> None:
        """Pass the chunk on if there is room, and let a waiting generator go on."""
        attempt, lane = self._attempt, self._lane
        if self._over or attempt.cancelled or lane.attempts.get(attempt.delivery.id) is not attempt:
            return
        has_room = lane.has_room_for(attempt.delivery)
        attempt.suspend(not has_room)
        if has_room:
            if lane.caller.timed:
                attempt.restart_clocks()
            lane.flush(self.publish())
            if self._room is not None:
                self._room.set()

    def interrupt(self) -> None:
        with self._changed:
            self._changed.notify()

    async def _pass_on(self) -> None:
        self.resume()
        if self._chunk or self._plain:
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
                await close_generator(generator)
                raise
        await close_generator(generator)

    def _offer(self) -> None:
        if self._chunk or self._plain:
            self.resume()

    def _take_from_afar(self, item: Any) -> bool | None:
        """On another thread. Whether the generator must now wait for room; None if it must end."""
        if self._attempt.cancelled or (size := self._take(item)) < 0:
            return None
        if size == 1:
            self._scheduler.call_from_any_thread(self._scheduler.soon, self._offer)
        return size >= min(_THREAD_BUFFER, 2 * self._lane.batch_size)

    def _drive_in_thread(self) -> None:
        attempt = self._attempt
        with closing(self._open()) as generator:
            for item in generator:
                if (is_full := self._take_from_afar(item)) is None:
                    break
                if is_full:
                    with self._changed:
                        self._changed.wait_for(
                            lambda: not (self._chunk or self._plain) or attempt.cancelled
                        )

    async def _drive_on_asyncio(self) -> None:
        import asyncio

        async with aclosing(self._open()) as generator:
            async for item in generator:
                if (is_full := self._take_from_afar(item)) is None:
                    if self._attempt.cancelled:  # returning would count as having got to the end
                        await asyncio.Event().wait()
                    break
                if is_full:
                    await self._lane.run.runtime.portal.wait_for(self._pass_on)


async def close_generator(generator: AsyncGenerator[Any, None]) -> None:
    try:
        await generator.aclose()
    except* GeneratorExit:  # wrapped by a nursery inside the generator
        pass


def _outputs(payloads: list[Json], envelopes: Minted) -> Iterable[Output]:
    return zip(itertools.repeat(DEFAULT_PORT), payloads, envelopes, strict=False)
