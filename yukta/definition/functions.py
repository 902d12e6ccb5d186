"""Python functions as nodes: the decorator, and the node that calls one."""

import functools
import inspect
import typing
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar, overload

import attrs

from yukta.definition.policy import Retry, qualified_name
from yukta.errors import Invalid
from yukta.messages import Failure, Message
from yukta.nodes import DEFAULT_PORT, LoopName, Processor, Style, Traits
from yukta.records import write_record
from yukta.values import Json, Reader

if TYPE_CHECKING:
    from yukta.definition.site import Site
    from yukta.runtime.context import Context

Function = TypeVar("Function", bound=Callable[..., Any])
Seconds = float | timedelta
Errors = type[BaseException] | Iterable[type[BaseException]]

_OPTIONS = "__yukta_node__"


def as_seconds(duration: Seconds) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


@attrs.frozen(kw_only=True)
class NodeOptions:
    pure: bool = False
    ports: tuple[str, ...] = ()
    runtime: LoopName | None = None
    type: str | None = None
    undo: Callable[..., Any] | None = None
    policy: dict[str, Json] = attrs.field(factory=dict)


def unbound(function: Callable[..., Any]) -> Callable[..., Any]:
    """The decorated function inside any number of `functools.partial`."""
    while isinstance(function, functools.partial) and not hasattr(function, _OPTIONS):
        function = function.func
    return function


def options_of(function: Callable[..., Any]) -> NodeOptions:
    return getattr(unbound(function), _OPTIONS, NodeOptions())


def set_options(function: Callable[..., Any], options: NodeOptions) -> None:
    setattr(function, _OPTIONS, options)


@overload
def node(function: Function, /) -> Function: ...
@overload
def node(
    *,
    pure: bool = False,
    attempts: int = 1,
    backoff: Seconds = 0.2,
    retry_on: Errors = (),
    timeout: Seconds | None = None,
    concurrency: int | None = None,
    limit: int | None = None,
    rate: float | None = None,
    undo: Callable[..., Any] | None = None,
    ports: Sequence[str] = (),
    runtime: LoopName | None = None,
    pool: str | None = None,
    type: str | None = None,
) -> Callable[[Function], Function]: ...
def node(
    function: Callable[..., Any] | None = None,
    /,
    *,
    pure: bool = False,
    attempts: int = 1,
    backoff: Seconds = 0.2,
    retry_on: Errors = (),
    timeout: Seconds | None = None,
    concurrency: int | None = None,
    limit: int | None = None,
    rate: float | None = None,
    undo: Callable[..., Any] | None = None,
    ports: Sequence[str] = (),
    runtime: LoopName | None = None,
    pool: str | None = None,
    type: str | None = None,
) -> Any:
    """Give a function its options as a node. It can still be called as before.

    pure: no effect, no waiting, the same output for the same input. By far the fastest kind.
    attempts: tries for each message, the first included. The delay starts at *backoff* and
        doubles. With *retry_on*, only those errors are tried again.
    timeout: for one attempt, or for each item of a generator.
    concurrency: messages in progress at once within a run. Output keeps the order of input.
    limit, rate: calls at once, and calls a second, over all of the engine's runs.
    undo: if the run fails, it is called with `{"input", "output"}` of each message that succeeded.
    ports: the names that `Route` may use.
    runtime: the loop of an `async def`. Default: asyncio under `yukta.aio`, and otherwise trio.
        For a node type the default is always trio, so that it works in any program.
    pool: its attempts, and its undo, run on the remote workers of this pool.
    type: makes it a node type for JSON workflows; its keyword-only parameters are the config.
    """
    numbers = {"attempts": attempts, "concurrency": concurrency, "limit": limit, "rate": rate}
    numbers["timeout"] = None if timeout is None else as_seconds(timeout)
    for name, number in numbers.items():
        if number is not None and not number > 0:
            raise Invalid(f"{name}={number} would never let the node run; it must be above 0")
    if runtime not in (None, "trio", "asyncio"):
        raise Invalid(f'runtime is "trio" or "asyncio"; got {runtime!r}')
    if isinstance(ports, str):
        raise Invalid(f"ports takes a list of names; write ports=[{ports!r}]")
    policy: dict[str, Json] = {"concurrency": concurrency, "limit": limit, "rate": rate}
    if timeout is not None:
        if pure:
            raise Invalid("a pure function cannot be interrupted; drop pure=True or the timeout")
        policy["elementTimeoutMs"] = as_seconds(timeout) * 1000
    errors = [retry_on] if inspect.isclass(retry_on) else list(retry_on)
    if attempts > 1:
        first_delay = as_seconds(backoff) * 1000
        retry = Retry(
            max_attempts=attempts,
            backoff_ms=first_delay,
            max_backoff_ms=max(10_000, 8 * first_delay),
            retry_on=tuple(map(qualified_name, errors)),
        )
        policy["retry"] = write_record(retry)
    elif errors:
        raise Invalid("retry_on has no effect with one attempt; add attempts=3, say")
    if pool is not None:
        policy["placement"] = {"pool": pool}
    if undo is not None:
        policy["compensate"] = {"type": "PYTHON", "config": {"function": name_of(undo)}}
    policy = {key: value for key, value in policy.items() if value is not None}
    options = NodeOptions(
        pure=pure, ports=tuple(ports), runtime=runtime, type=type, undo=undo, policy=policy
    )

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        if pure and Style.of(function).awaits:
            raise Invalid(f"{name_of(function)} is async, so it can wait; drop pure=True or async")
        # A new object, so that one function can be decorated in several ways.
        decorated = _duplicate(function)
        set_options(decorated, options)
        return decorated

    return decorate if function is None else decorate(function)


def _duplicate(function: Callable[..., Any]) -> Callable[..., Any]:
    if not inspect.isfunction(function):
        return functools.partial(function)
    twin = type(function)(
        function.__code__,
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(twin, function)


def name_of(function: Callable[..., Any]) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def by_name(config: Any, found: dict[str, Callable[..., Any]]) -> Json:
    """*config* with each function's name in its place. The functions go to *found*."""
    if isinstance(config, dict):
        return {key: by_name(value, found) for key, value in config.items()}
    if isinstance(config, list):
        return [by_name(item, found) for item in config]
    if not callable(config):
        return config
    if found.setdefault(name := name_of(config), config) is not config:
        raise Invalid(f"one node has two functions named {name!r}; give one another __name__")
    return name


@attrs.frozen
class Signature:
    """What a function takes and returns. An absent annotation is `Any`."""

    takes_payload: bool = True
    accepts: Any = Any
    returns: Any = Any
    context_parameter: str | None = None
    keyword_only: tuple[inspect.Parameter, ...] = ()

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Signature":
        try:
            signature = inspect.signature(function)
        except ValueError:  # some built-ins have none
            return cls()
        parameters = [
            parameter.replace(annotation=_resolve(parameter.annotation, function))
            for parameter in signature.parameters.values()
            if parameter.kind is not parameter.VAR_KEYWORD
        ]
        context = next(filter(_is_context, parameters), None)
        others = [parameter for parameter in parameters if parameter is not context]
        keyword_only = tuple(p for p in others if p.kind is p.KEYWORD_ONLY)
        positional = [p for p in others if p.kind is not p.KEYWORD_ONLY]
        required = [
            p for p in positional[1:] if p.default is p.empty and p.kind != p.VAR_POSITIONAL
        ]
        if required or (positional and context is parameters[0]):
            raise Invalid(
                f"{name_of(function)} must take one payload, then optionally `ctx: yukta.Context`;"
                " bind other parameters with functools.partial"
            )
        return cls(
            bool(positional),
            positional[0].annotation if positional else Any,
            _resolve(signature.return_annotation, function, required=False),
            context.name if context else None,
            keyword_only,
        )


def _is_context(parameter: inspect.Parameter) -> bool:
    if parameter.annotation is Any:
        return parameter.name == "ctx"
    options = (parameter.annotation, *typing.get_args(parameter.annotation))
    return any(getattr(each, "__module__", "") == "yukta.runtime.context" for each in options)


def _resolve(annotation: Any, function: Callable[..., Any], required: bool = True) -> Any:
    if annotation is inspect.Parameter.empty:
        return Any
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    inner = function if inspect.isroutine(function) else type(function).__call__
    names = dict(getattr(inner, "__globals__", {}))
    if inspect.isfunction(inner):
        # Under `from __future__ import annotations`, this is how a local class is found.
        names |= inspect.getclosurevars(inner).nonlocals

    def holder() -> None: ...

    holder.__annotations__ = {"value": annotation}
    try:
        return typing.get_type_hints(holder, names)["value"]
    except NameError as error:
        if not required or "Context" in str(annotation):
            return Any
        raise Invalid(
            f"cannot resolve the annotation {annotation!r} of {name_of(function)} ({error});"
            " define or import that type at module level"
        ) from None


@attrs.frozen(eq=False)
class FunctionNode(Processor):
    """Runs a Python function on its own copy of each payload."""

    function: Callable[..., Any]
    signature: Signature
    read: Reader
    pure: bool
    ports: tuple[str, ...]
    runtime: LoopName

    @classmethod
    def at(
        cls,
        site: "Site",
        function: Callable[..., Any],
        ports: Sequence[str],
        prefers_asyncio: bool = False,
    ) -> "FunctionNode":
        signature = Signature.of(function)
        if signature.accepts is Any and site.receives_failures:
            signature = attrs.evolve(signature, accepts=Failure)
        try:
            read = site.codec.reader(signature.accepts)
        except Exception as error:
            # Between pure functions any type may pass as it is, so this is no fault yet.
            reason = f"no JSON value converts to {signature.accepts}: {error}"
            read = functools.partial(_refuse, reason)
        offered = tuple(dict.fromkeys((DEFAULT_PORT, *ports)))
        options = options_of(function)
        usual: LoopName = "asyncio" if prefers_asyncio and options.type is None else "trio"
        return cls(function, signature, read, options.pure, offered, options.runtime or usual)

    def traits(self) -> Traits:
        return Traits(
            ports=self.ports, pure=self.pure, runtime=self.runtime, source=True, idle_timeout=None
        )

    def implementation(self) -> Callable[..., Any]:
        return self.function

    @property
    def takes_only_payload(self) -> bool:
        return self.signature.takes_payload and self.signature.context_parameter is None

    def process(self, message: Message, ctx: "Context") -> Any:
        arguments = self.read((message.payload,)) if self.signature.takes_payload else ()
        if (name := self.signature.context_parameter) is None:
            return self.function(*arguments)
        return self.function(*arguments, **{name: ctx})


def _refuse(reason: str, _: Sequence[Json]) -> list[Any]:
    raise Invalid(reason)


class FunctionType(Processor):
    """Base of the node types made from functions."""

    function: ClassVar[Callable[..., Any]]

    def prepare(self, site: "Site") -> FunctionNode:
        function = type(self).function
        config = attrs.asdict(typing.cast(attrs.AttrsInstance, self), recurse=False)
        bound = functools.partial(function, **config) if config else function
        return FunctionNode.at(site, bound, options_of(function).ports)


def node_type_of(function: Callable[..., Any]) -> type[FunctionType]:
    if (type_name := options_of(function).type) is None:
        raise Invalid(f'{name_of(function)} needs @yukta.node(type="MY_TYPE") to be a node type')
    fields = {
        parameter.name: attrs.field(
            type=parameter.annotation,
            default=attrs.NOTHING if parameter.default is parameter.empty else parameter.default,
        )
        for parameter in Signature.of(function).keyword_only
    }
    body = {"type_name": type_name, "function": staticmethod(function), "__doc__": function.__doc__}
    return attrs.make_class(
        "FunctionType", fields, bases=(FunctionType,), class_body=body, frozen=True, kw_only=True
    )
