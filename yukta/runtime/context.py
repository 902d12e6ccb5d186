"""What a node can know and do while it handles one message."""

import copy
import inspect
import math
from collections.abc import Awaitable, Callable, Hashable
from contextlib import AbstractAsyncContextManager, aclosing
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

import trio
from msgspec.structs import replace

from yukta.errors import NodeError
from yukta.expressions import Variables
from yukta.messages import Lineage, Message, Turns, stable_uuid
from yukta.nodes import Node, Processor, Style, Traits
from yukta.outcomes import SKIP, Many, Route, Wait, Wake
from yukta.runtime.feeds import read_results
from yukta.runtime.session_data import SessionData
from yukta.secrets import PREFIX, map_text
from yukta.values import Json, copy_json

if TYPE_CHECKING:
    from yukta.definition.graph import GraphNode
    from yukta.runtime.attempt import Attempt
    from yukta.runtime.run import Run

Result = TypeVar("Result")
Level = Literal["DEBUG", "INFO", "WARN", "ERROR"]


class Place:
    """One node of one run, as its messages see it."""

    __slots__ = ("node", "run")

    def __init__(self, run: "Run", node: "GraphNode") -> None:
        self.run, self.node = run, node

    @property
    def execution_id(self) -> str:
        return self.run.record.id

    @property
    def workflow_id(self) -> str:
        return self.run.record.outline.workflow_id

    def message_id(self, lineage: Lineage) -> str:
        return stable_uuid(self.run.record.seed, lineage)

    def path(self, turns: Turns, limit: int) -> list[tuple[str, str]]:
        return self.node.path(turns, limit)


class Context:
    """Ask for it with a parameter annotated `yukta.Context`, or named `ctx`.

    Everything here that is not `async` may be used from a threaded function.
    """

    __slots__ = (
        "_attempt",
        "_awaits_lock",
        "_data",
        "_given_up",
        "_mask",
        "_place",
        "_rounds",
        "_state",
        "message",
        "used_secret",
        "wake",
    )

    message: Message
    """The message at hand. It is shared: never change its payload or metadata."""

    def __init__(self, place: Place, attempt: "Attempt | None" = None) -> None:
        self._place, self._attempt = place, attempt
        self._mask = place.node.mask
        self._state: dict[str, Any] | None = None
        self._data: SessionData | None = None
        self._rounds: tuple[int, ...] = ()
        self.wake: Wake | None = None
        self.used_secret = self._given_up = self._awaits_lock = False

    @property
    def execution_id(self) -> str:
        return self._place.execution_id

    @property
    def session_id(self) -> str:
        return self._place.run.record.outline.session_id

    @property
    def workflow_id(self) -> str:
        return self._place.workflow_id

    @property
    def node_id(self) -> str:
        return self._place.node.id

    @property
    def message_id(self) -> str:
        return self.message.id

    @property
    def metadata(self) -> dict[str, Json]:
        """A copy of the message's metadata."""
        metadata: dict[str, Json] = copy_json(self.message.metadata)
        return metadata

    @property
    def start_payload(self) -> Json:
        """The run's start payload. It is shared: never change it."""
        return self._place.run.record.payload

    @property
    def scheduled_at(self) -> datetime | None:
        """The tick that started this run, if a stored schedule did."""
        tick = self._place.run.record.scheduled_at
        return None if tick is None else datetime.fromtimestamp(tick, UTC)

    @property
    def attempt(self) -> int:
        """Counts from 1."""
        return self._attempt.number if self._attempt else 1

    @property
    def idempotency_key(self) -> str:
        """The same for every attempt at this message at this node, and for nothing else."""
        record, message = self._place.run.record, self.message
        epoch = (record.epochs or {}).get(self._place.node.index, 0)
        delivery = self.node_id, message.envelope.lineage, message.turns
        return stable_uuid(record.seed, *delivery, self._rounds, epoch)

    @property
    def cancelled(self) -> bool:
        """Whether the outcome is no longer wanted. A threaded function should check, and return."""
        return self._given_up or (self._attempt is not None and self._attempt.cancelled)

    @property
    def state(self) -> dict[str, Any]:
        """A small JSON object, saved with the node's output; a failed attempt's changes are lost.

        A generator has one for each input, saved as it stands at each `yield`: set your cursor
        before you yield. Any other node has one for the whole run.
        """
        if self._state is None:
            node = self._place.node
            if self._attempt is None:
                raise NodeError("a pure node has no state; drop pure=True to use ctx.state")
            if node.concurrency > 1 and not node.style.streams:
                raise NodeError("concurrent calls would overwrite each other's ctx.state")
            self._state = copy_json(self._attempt.saved_state or {})
        return self._state

    def _sealed(self, value: Any, name: str) -> Json:
        sealed = self._place.run.runtime.codec.seal(value, name)
        return sealed if self._mask is None else self._mask.value(sealed)

    def now(self) -> float:
        """The engine's clock, in seconds since the epoch."""
        return self._place.run.runtime.clock.now()

    def heartbeat(self) -> None:
        """Show that work goes on, which restarts the node's idle clock."""
        if self._attempt is not None:
            self._attempt.lane.note_activity()
            self._attempt.lane.heartbeat_at = self.now()

    def log(self, text: object, level: Level = "INFO", stream: str = "STDOUT") -> None:
        """Add a line to the run's log."""
        if level not in get_args(Level) or not (isinstance(stream, str) and stream.isprintable()):
            raise TypeError("log() takes the whole text, then DEBUG, INFO, WARN or ERROR")
        run = self._place.run
        run.runtime.scheduler.call_from_any_thread(
            run.log, self._place.node, f"{text}", level, stream
        )

    def measure(self, name: str, value: float = 1, **tags: str) -> None:
        """Add to a counter or a timer of the server's metrics."""
        runtime = self._place.run.runtime
        runtime.scheduler.call_from_any_thread(lambda: runtime.events.measure(name, value, **tags))

    def total(self, name: str) -> float:
        """A sum that all the nodes of this run share."""
        return (self._place.run.record.totals or {}).get(name, 0)

    def add_to_total(self, name: str, amount: float) -> None:
        """It counts whether or not the attempt succeeds, and outlasts a crash and a retry."""
        run = self._place.run
        if not math.isfinite(amount):
            raise NodeError(f"cannot add {amount} to {name!r}")

        def add() -> None:
            run.record.totals = (run.record.totals or {}) | {name: self.total(name) + amount}
            run.touch()

        run.runtime.portal.call(add)

    async def resource(
        self, key: Hashable, opener: Callable[[], AbstractAsyncContextManager[Result]]
    ) -> Result:
        """What `opener()` gives, opened on trio once for each *key* and closed with the engine."""
        found: Result = await self._at_home(self._place.run.runtime.resources.get, key, opener)
        return found

    @property
    def variables(self) -> Variables:
        return self._place.run.runtime.variables

    def secret(self, name: str) -> str:
        """The secret's value. Output, logs and errors show `decrypted:<name>` in its place."""
        value = self._place.run.runtime.secrets.find(name, self.session_id)
        # The node's own, for all its calls: it may keep the value, and use it in a later one.
        node = self._place.node
        self._mask = node.mask = node.mask or self._place.run.runtime.secrets.new_mask()
        self._mask.add(name, value)
        self.used_secret = True
        return value

    def masked(self, text: str) -> str:
        """Without the secrets that the engine knows. Mask a text before you cut it."""
        return self._place.run.runtime.secrets.mask.text(text)

    def carry_secrets(self, message: Message) -> Message:
        """Let later nodes' placeholders resolve the secrets that were masked in *message*."""
        if self._mask is None:
            return message
        names = tuple(sorted({*message.envelope.secrets, *self._mask.names}))
        return replace(message, envelope=replace(message.envelope, secrets=names))

    def reveal(self, value: Json) -> Json:
        """*value*, with the secrets that this message carries in place of their names."""
        if not (names := self.message.envelope.secrets):
            return value

        def reveal_text(text: str) -> str:
            for name in sorted(names, key=len, reverse=True):
                if PREFIX + name in text:
                    text = text.replace(PREFIX + name, self.secret(name))
            return text

        return map_text(value, reveal_text, self.reveal)

    async def session_data(self, *, lock: str | None = None) -> SessionData:
        """The session's lasting values, locked until this attempt ends. Writes commit with it.

        A slow attempt whose values nobody else touches names a *lock* of their own, and then
        holds up only the attempts that name it too.
        """
        if self._data is None:
            self._awaits_lock = True
            try:
                self._data = await self._at_home(SessionData.lock, self._place.run, lock)
            finally:
                self._awaits_lock = False
            if self._attempt is not None:
                self._attempt.lane.note_activity()
        return self._data

    async def child_results(self, execution_id: str) -> list[Json]:
        """The payloads that reached the terminals of a child run."""
        return await self._at_home(self._child_results, execution_id)

    async def _child_results(self, execution_id: str) -> list[Json]:
        runtime = self._place.run.runtime
        if (file := await runtime.patiently(lambda: runtime.store.find_run(execution_id))) is None:
            raise NodeError(f"the child run {execution_id} is not retained any more")
        return await read_results(runtime, file, None, None, patient=True)

    async def call(
        self, node: Node, message: Message, wake: Wake | None = None, round: int = 0
    ) -> tuple[list[Route], Wait | None]:
        """Run a node from `Site.processor`: its output as routed messages, and its wait if any.

        To honour the wait, return it, and call again with the same message and the wake.
        Each *round* has its own idempotency key. A call that raises leaves no `session_data` write.
        """
        assert isinstance(node, Processor)
        outer, state = (self.message, self.wake, self._rounds), self._state
        self.message, self.wake, self._rounds = message, wake, (*self._rounds, round)
        if streams := Style.of(node.implementation()).streams:
            self._state = {}  # a generator's cursor belongs to one input
        writes = dict(self._data._writes) if self._data else {}
        try:
            outcomes = await self._at_home(self._outcomes_of, node, message)
        except BaseException:
            if self._data is not None:
                self._data._writes = writes
            raise
        finally:
            self.message, self.wake, self._rounds = outer
            self._state = state if streams else self._state
        wait = outcomes.pop() if outcomes and isinstance(outcomes[-1], Wait) else None
        routes = []
        for outcome in outcomes:
            for output in outcome.outputs if isinstance(outcome, Many) else [outcome]:
                route = output if isinstance(output, Route) else Route("default", output)
                if (value := route.value) is not SKIP:
                    sent = value if isinstance(value, Message) else message.replace(value)
                    sealed = self._sealed(sent.payload, "payload")
                    routes.append(Route(route.port, sent.replace(sealed)))
        return routes, wait

    async def _outcomes_of(self, node: Processor, message: Message) -> list[Any]:
        style, traits = Style.of(node.implementation()), node.traits()
        outcomes: list[Any] = []

        def take(outcome: Any) -> bool:
            outcomes.append(outcome)
            return isinstance(outcome, Wait) or self.cancelled

        def call_plain(ctx: Context) -> None:
            given = node.process(message, ctx)
            any(map(take, given if inspect.isgenerator(given) else [given]))

        async def iterate() -> None:
            async with aclosing(node.process(message, self)) as generator:
                async for outcome in generator:
                    if take(outcome):
                        break

        if style.awaits and style.streams:
            await self._on_loop_of(traits, iterate)
        elif style.awaits:
            take(await self._on_loop_of(traits, lambda: node.process(message, self)))
        elif traits.pure or traits.quick:
            call_plain(self)
            await trio.lowlevel.checkpoint()
        else:
            await self._in_thread_on_copy(call_plain)
        return outcomes

    async def _on_loop_of(
        self, traits: Traits, function: Callable[[], Awaitable[Result]]
    ) -> Result:
        if traits.runtime == "asyncio":
            runtime = self._place.run.runtime
            return await runtime.asyncio.run_node(function, runtime)
        return await function()

    async def _at_home(self, function: Callable[..., Awaitable[Result]], *arguments: Any) -> Result:
        """On the engine's loop, also when an asyncio node asks."""
        return await self._place.run.runtime.portal.wait_for(lambda: function(*arguments))

    async def _in_thread(self, function: Callable[[], None]) -> None:
        assert self._attempt is not None
        await self._attempt.in_thread(function)

    async def _in_thread_on_copy(self, function: Callable[["Context"], None]) -> None:
        """A thread that is given up goes on, and must keep its message and its key."""
        own = copy.copy(self)
        try:
            await self._in_thread(lambda: function(own))
        except trio.Cancelled:
            own._given_up = True
            raise
        finally:
            self._data, self._mask, self.used_secret = own._data, own._mask, own.used_secret
            self._state = self._state if own._given_up else own._state
