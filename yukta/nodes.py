"""The base classes of node types.

A node type is an attrs class whose fields are its config. One instance serves every run of a
workflow, so it keeps nothing about a run on `self`.
"""

import enum
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import attrs

from yukta.errors import Conflict, Vetoed
from yukta.messages import Message
from yukta.outcomes import SKIP
from yukta.values import Json

if TYPE_CHECKING:
    from yukta.definition.site import Site
    from yukta.runtime.context import Context

DEFAULT_PORT, ERROR_PORT, ANY_PORT = "default", "error", "*"

LoopName = Literal["trio", "asyncio"]


class Role(enum.StrEnum):
    TRIGGER = "TRIGGER"
    PROCESSOR = "PROCESSOR"
    TERMINAL = "TERMINAL"


@attrs.frozen(kw_only=True)
class Traits:
    """What the engine has to know about a configured node."""

    ports: Sequence[str] = (DEFAULT_PORT,)
    """The ports on offer. `"*"` stands for any name."""
    required_ports: Sequence[str] = ()
    """Ports that must have an edge."""
    pure: bool = False
    """No effect, no wait, the same output for the same input: runs in its feeder's frame."""
    quick: bool = False
    """Not pure, but a plain `def process` that never blocks, so it needs no thread."""
    runtime: LoopName = "trio"
    """The loop that an `async def process` runs on."""
    splits: bool = False
    """May send several messages out of one port for one input. Generators always may."""
    source: bool = False
    """A generator that is where a run's messages come from, so that `DRAIN` ends it."""
    concurrency: int = 1
    """Messages in progress at once in one run, parked ones included."""
    ordered: bool = True
    """Whether output keeps the order of input."""
    idle_timeout: float | None = 30
    """Seconds of work without a sign of life before the node times out."""
    signals: Mapping[str, Sequence[str] | None] = attrs.field(factory=dict)
    """The signals it may await, each with its decisions besides approve and reject; None: any."""
    early_signals: bool = True
    """Whether a signal may come before the first wait. Not if what it approves is still unknown."""
    workflows: Sequence[str] = ()
    """The workflows that it may run as children. A recovered run waits until they are defined."""
    report: Mapping[str, Json] = attrs.field(factory=dict)
    """For a terminal: what joins its metadata once a message has reached it."""
    hook: str | None = None
    """For a trigger: the path, under `/hooks/{sessionId}/`, whose calls go to its `accept`."""


@attrs.frozen
class HookCall:
    """A call from outside, which nobody has checked yet. Header names are in lower case."""

    headers: Mapping[str, str]
    body: bytes
    secret: Callable[[str], str]


def doc(text: str) -> dict[str, str]:
    """The `metadata` of a config field."""
    return {"doc": text}


class Node:
    type_name: ClassVar[str]
    role: ClassVar[Role] = Role.PROCESSOR
    aliases: ClassVar[Sequence[str]] = ()
    opt_in: ClassVar[bool] = False
    """Whether the type is off until `yukta.plugins.enabled` names it."""
    usual_ports: ClassVar[tuple[str, ...]] = (DEFAULT_PORT,)
    """What the catalogue lists, if the type needs a config before `traits` can say."""
    placeable: ClassVar[bool] = True
    """False if it needs the engine's store, so that it cannot run on a remote worker."""

    @classmethod
    def why_not_placeable(cls) -> str | None:
        if not issubclass(cls, Processor) or cls.role is not Role.PROCESSOR:
            return f"{cls.type_name} cannot run on a worker: it is no processor of single messages"
        if not cls.placeable:
            return f"{cls.type_name} cannot run on a worker: its state is the engine's"
        return None

    def prepare(self, site: "Site") -> "Node | None":
        """Check the config against its surroundings, once. A node returned runs in its place."""
        return None

    def traits(self) -> Traits:
        return Traits()

    def admin(self, command: dict[str, Json]) -> Any:
        """Answer an operator's command to a live node. It may be `async`, and must not block."""
        raise Conflict("this node's type takes no admin commands")


class Processor(Node):
    def process(self, message: Message, ctx: "Context") -> Any:
        """Handle one message. May be `async`, a generator of either kind, or plain (threaded).

        Return or yield a new payload, a `Message`, `Route`, `Many`, `SKIP` or a `Wait`.
        """
        return message

    def implementation(self) -> Callable[..., Any]:
        """The function whose kind (async, generator) decides how `process` is called."""
        return self.process


class Trigger(Processor):
    """Starts with the run, by being given one message that holds the start payload."""

    role = Role.TRIGGER

    def accept(self, call: HookCall) -> tuple[Json, str | None]:
        """The payload and the idempotency key of the run that *call* starts. Must not block.

        Raise `Vetoed` for a call that does not prove its sender.
        """
        raise Vetoed("this trigger takes no calls")


class Terminal(Processor):
    """Ends a path. What `process` gives back, normally the message, is a result of the run."""

    role = Role.TERMINAL


@attrs.frozen
class Group:
    """The batch that a message belongs to. Without a `size` it is never full."""

    key: Json = None
    size: int | None = None
    timeout: float | None = None


class Collector(Node):
    """Gathers messages into batches. The engine holds them; both methods must be pure."""

    def group(self, message: Message) -> Group:
        return Group()

    def combine(self, messages: Sequence[Message], complete: bool) -> Any:
        """The output for a batch. *complete* is false if time or the input ran out first.

        A plain payload becomes a new message with no metadata.
        """
        return [message.payload for message in messages]

    def when_empty(self) -> Any:
        """The payload to emit if the input ends without any message, or `SKIP`."""
        return SKIP


class Joiner(Node):
    """Pairs the messages that came from one origin, one for each incoming edge."""

    def combine(self, parts: Sequence[Message | None]) -> Any:
        """The output payload. *parts* follow the order of the edges; None was dropped."""
        return [part and part.payload for part in parts]


@attrs.frozen
class Style:
    """How a function is called."""

    awaits: bool
    streams: bool

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Style":
        # A decorator's wrapper or a callable object hides the function that does the work.
        for layer in (function, inspect.unwrap(function), type(function).__call__):
            if inspect.isasyncgenfunction(layer):
                return cls(awaits=True, streams=True)
            if inspect.iscoroutinefunction(layer):
                return cls(awaits=True, streams=False)
            if inspect.isgeneratorfunction(layer):
                return cls(awaits=False, streams=True)
        return cls(awaits=False, streams=False)
