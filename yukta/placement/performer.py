"""Making single attempts for other engines, with this one's plugins, settings and secrets."""

import inspect
import logging
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import trio

from yukta.definition.builder import Workflow
from yukta.definition.functions import FunctionNode
from yukta.definition.graph import GraphNode
from yukta.errors import BadInput
from yukta.nodes import Processor, Style
from yukta.outcomes import SKIP, Wait
from yukta.placement import records
from yukta.placement.context import WorkerContext
from yukta.placement.errors import record_of
from yukta.placement.job import Job
from yukta.placement.offers import Offers
from yukta.placement.outcomes import pack
from yukta.runtime.asyncio_host import wrong_loop_error
from yukta.runtime.flow import is_node_error
from yukta.runtime.streams import close_generator
from yukta.values import Json, encode

if TYPE_CHECKING:
    from yukta.runtime.runtime import Runtime

# A generator is at most two stretches ahead of what the engine has read.
_STRETCH_ITEMS, _STRETCH_BYTES = 128, 256 << 10
log = logging.getLogger("yukta.workers")


class Performer:
    """`types` and the keys of `functions` are the kinds of `Order` that it can run."""

    def __init__(
        self,
        runtime: "Runtime",
        types: Collection[str],
        workflows: Mapping[str, Sequence[Workflow]],
    ) -> None:
        self._runtime, self._offers = runtime, Offers(runtime.library, types, workflows)
        self.types: Collection[str] = self._offers.types
        self.functions: Mapping[str, Collection[str]] = self._offers.functions

    async def perform(self, job: Job) -> None:
        """Whatever the node raises becomes a reply. A cancelled job lasts as long as its thread."""
        performance = None
        try:
            with job.scope:
                call = records.read_call(job.call)
                spec, node = self._offers.prepared(bytes(call.node))
                ctx = WorkerContext(self._runtime, spec, node, call, job)
                performance = _Performance(self._runtime, node, call.undo, ctx, job)
                await performance.run()
            if job.scope.cancelled_caught and performance is not None:
                await performance.see_thread_out()
        except BaseException as error:
            if not is_node_error(error):
                if isinstance(error, KeyboardInterrupt):
                    log.error("KeyboardInterrupt was raised in an attempt, which ends the worker")
                job.cancel()
                raise
            if not job.cancelled:  # or the cancellation may be its cause
                job.put(self._failure(error, job))
        job.end()

    def _failure(self, error: BaseException, job: Job) -> bytes:
        raised = record_of(error, "", self._runtime.secrets.mask)
        if len(encode(raised)) > job.max_bytes:
            raised.traceback, raised.text = None, raised.text[: int(job.max_bytes / 16)]
        return encode(raised)


class _Performance:
    def __init__(
        self, runtime: "Runtime", node: GraphNode, undo: bool, ctx: WorkerContext, job: Job
    ) -> None:
        called = node.undo if undo else node.behaviour
        if not isinstance(called, Processor):
            raise BadInput(f"the worker's version of {node.id!r} has no undo")
        self._portal, self._node, self._ctx, self._job = runtime.portal, called, ctx, job
        self._traits = called.traits() if undo else node.traits
        self._style = Style.of(called.implementation()) if undo else node.style
        self._outcome: Any = None
        self._returned = False
        self._items = self._bytes = 0

    async def run(self) -> None:
        ctx, traits, style = self._ctx, self._traits, self._style
        # A pure function may compute for long, and the loop has heartbeats to send.
        on_loop = (traits.pure or traits.quick) and not isinstance(self._node, FunctionNode)
        if style.awaits:
            await self._await(self._stream_async if style.streams else self._call)
        elif style.streams:
            await ctx._in_thread(self._stream_in_thread)
        elif on_loop:
            self._call_plain()
        else:
            await ctx._in_thread(self._call_plain)
            if inspect.iscoroutine(later := self._outcome):
                await self._await(lambda: later)
        if style.streams and not isinstance(self._outcome, Wait):
            ctx.reply(records.Returned(cut_short=self._job.cancelled))
        else:
            ctx.reply(
                records.Returned(pack(self._outcome, ctx), self._state(), self._job.cancelled)
            )

    async def see_thread_out(self) -> None:
        """After a cancellation. The engine may have to undo what a thread went on to do."""
        if self._ctx.thread_done is not None:
            await self._ctx.thread_done.wait()
        if self._returned and not inspect.iscoroutine(self._outcome):
            outcome = pack(self._outcome, self._ctx)
            self._ctx.reply(records.Returned(outcome, self._state(), self._ctx.saw_cancel))

    def _call(self) -> Any:
        return self._node.process(self._ctx.message, self._ctx)

    def _call_plain(self) -> None:
        self._outcome, self._returned = self._call(), True

    async def _await(self, function: Any) -> None:
        try:
            self._outcome = await self._ctx._on_loop_of(self._traits, function)
        except Exception as error:
            if (explained := wrong_loop_error(error, self._traits.runtime)) is error:
                raise
            raise BadInput(str(explained)) from error

    def _state(self) -> Json:
        return self._ctx._state and self._ctx._sealed(self._ctx._state, "ctx.state")

    def _send(self, item: Any) -> bool:
        """Whether the generator has come to the end of a stretch."""
        if item is not SKIP and not self._job.cancelled:
            self._bytes += self._ctx.reply(records.Yielded(pack(item, self._ctx), self._state()))
        self._items += 1
        if is_due := self._items >= _STRETCH_ITEMS or self._bytes >= _STRETCH_BYTES:
            self._items = self._bytes = 0
        return is_due

    def _stream_in_thread(self) -> None:
        with closing(self._call()) as generator:
            for item in generator:
                if isinstance(item, Wait):
                    self._outcome = item
                    break
                if self._send(item):
                    self._portal.block_on(self._job.wait_for_room)
                if self._job.cancelled:
                    break

    async def _stream_async(self) -> Wait | None:
        step = (generator := self._call()).asend(None)
        try:
            while not isinstance(item := await step, Wait):
                try:
                    if self._send(item):
                        await self._portal.wait_for(self._job.wait_for_room)
                    step = generator.asend(None)
                except trio.Cancelled as cancelled:  # perhaps by a scope of the generator's own
                    step = generator.athrow(cancelled)
            return item
        except StopAsyncIteration:
            return None
        finally:
            await close_generator(generator)
