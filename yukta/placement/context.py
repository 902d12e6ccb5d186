"""The context of an attempt that is made for another engine's run."""

import math
from collections.abc import Callable
from time import monotonic
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn, cast

import trio

from yukta.definition.graph import GraphNode
from yukta.errors import BadInput
from yukta.messages import Message, Turns
from yukta.placement import records
from yukta.placement.job import Job
from yukta.runtime.context import Context, Place
from yukta.runtime.failures import storable
from yukta.runtime.run import MAX_LINE_CHARS
from yukta.values import Json, decode, encode

if TYPE_CHECKING:
    from yukta.runtime.attempt import Attempt
    from yukta.runtime.run import Run
    from yukta.runtime.runtime import Runtime

_HEARTBEAT_SECONDS, _MAX_UNSENT_LINES = 0.02, 100_000


class _Visited(Place):
    __slots__ = ("steps",)

    steps: list[tuple[str, str]]

    def path(self, turns: Turns, limit: int) -> list[tuple[str, str]]:
        return self.steps[:limit]


class WorkerContext(Context):
    """The run and the attempt are elsewhere. In their place stands what a context reads of them."""

    __slots__ = ("_beat_at", "_call", "_job", "_runtime", "_start", "saw_cancel", "thread_done")

    def __init__(
        self,
        runtime: "Runtime",
        spec: records.NodeSpec,
        node: GraphNode,
        call: records.Call,
        job: Job,
    ) -> None:
        self._runtime, self._call, self._job, self._beat_at = runtime, call, job, -math.inf
        self._start: list[Json] = []
        self.saw_cancel = False
        self.thread_done: trio.Event | None = None
        record = SimpleNamespace(
            id=call.execution_id,
            seed=call.seed,
            outline=spec,
            epochs={node.index: call.epoch},
            scheduled_at=call.scheduled_at,
            totals=call.totals,
        )
        run = SimpleNamespace(runtime=runtime, record=record, log=self._log, touch=lambda: None)
        place = _Visited(cast("Run", run), node)
        place.steps = call.path
        attempt = SimpleNamespace(number=call.attempt, saved_state=call.state)
        super().__init__(place, cast("Attempt", attempt))
        self.message = Message(call.payload, call.envelope, call.turns, place)
        self.wake, self._rounds = call.wake, call.rounds

    def reply(self, reply: records.Reply) -> int:
        """From any thread. Returns its size."""
        if len(data := encode(reply)) > self._job.max_bytes:
            raise BadInput(f"the output, of {len(data)} bytes, does not fit {self._job.limit}")
        self._runtime.scheduler.call_from_any_thread(self._job.put, data)
        return len(data)

    @property
    def cancelled(self) -> bool:
        self.saw_cancel = self._job.cancelled
        return self._given_up or self.saw_cancel

    @property
    def start_payload(self) -> Json:
        if not self._call.start:
            size = records.MAX_START_BYTES >> 10
            raise BadInput(f"a start payload of more than {size} KiB is not sent to workers")
        self._start = self._start or [decode(self._call.start[0])]
        return self._start[0]

    def heartbeat(self) -> None:
        if (now := monotonic()) - self._beat_at > _HEARTBEAT_SECONDS:
            self._beat_at = now
            self.reply(records.Heartbeat())

    def _log(self, node: GraphNode, text: str, level: Any, stream: str) -> None:
        if len(self._job.replies) < _MAX_UNSENT_LINES:
            # JSON may take six bytes for a character.
            limit = int(min(MAX_LINE_CHARS, self._job.max_bytes / 8))
            text = storable(text, self._runtime.secrets.mask, limit)
            self._job.put(encode(records.Logged(text, level, self.masked(stream[:100]))))

    def measure(self, name: str, value: float = 1, **tags: str) -> None:
        if math.isfinite(value):
            masked = {key: self.masked(str(tag)) for key, tag in tags.items()}
            self.reply(records.Measured(name, float(value), masked))

    def add_to_total(self, name: str, amount: float) -> None:
        super().add_to_total(name, amount)
        self.reply(records.Added(name, float(amount)))

    async def session_data(self, *, lock: str | None = None) -> NoReturn:
        raise BadInput("session data stays with the engine, so a placed node cannot use it")

    async def child_results(self, execution_id: str) -> NoReturn:
        raise BadInput("results stay with the engine, so a placed node cannot read them")

    async def _in_thread(self, function: Callable[[], None]) -> None:
        limiter = cast(trio.CapacityLimiter, self)
        await trio.to_thread.run_sync(
            function, abandon_on_cancel=True, limiter=limiter, thread_name="yukta node"
        )

    # As trio's limiter, it learns when an abandoned thread returns.
    async def acquire_on_behalf_of(self, borrower: object) -> None:
        self.thread_done = trio.Event()

    def release_on_behalf_of(self, borrower: object) -> None:
        assert self.thread_done is not None
        self.thread_done.set()
