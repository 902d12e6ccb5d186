"""A Python function as a model's tool: its signature is the schema, and its docstring the guide."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, Self

import attrs
import trio

from yukta import Context, Invalid
from yukta.plugin import Json, Message, Node, Site, Style
from yukta_plugins.agent.parameters import Parameters
from yukta_plugins.agent.remote import TOOL_NAME

# By their key in a policy: the options that only a node can have, and what to do instead.
_NODE_OPTIONS = {
    "retry": ("attempts", "try again within the function, or leave that to the model"),
    "concurrency": ("concurrency", "set the agent's concurrency"),
    "limit": ("limit", "give the agent engine={'limit': ...}"),
    "rate": ("rate", "give the agent engine={'rate': ...}"),
    "compensate": ("undo", "have the effect in a node after the agent"),
    "placement": ("pool", "give the agent engine={'placement': ...}"),
}


@attrs.frozen
class FunctionTool:
    description: Json
    """As a model is offered it."""
    parameters: Parameters
    _node: Node
    _seconds: float

    @classmethod
    def of(cls, name: str, function: Callable[..., Any], site: Site) -> Self:
        """Raises `Invalid`."""
        if not TOOL_NAME.fullmatch(name):
            raise Invalid(f"a tool's name has 1 to 64 letters, digits, '_' and '-'; got {name!r}")
        inner = _layers(function)[-1]
        if Style.of(inner).streams:
            raise Invalid(f"the tool {name} is a generator; return a list instead")
        policy = site.policy_of(function)
        for key, (option, remedy) in _NODE_OPTIONS.items():
            if key in policy:
                raise Invalid(f"the tool {name} cannot have the option {option}; {remedy}")
        parameters = Parameters(name, function, site)
        node = site.with_function(_as_node(name, function, parameters, site)).bound_function()
        assert node is not None
        guide = inspect.getdoc(inner) or ""
        description = {"name": name, "description": guide, "inputSchema": parameters.schema()}
        return cls(description, parameters, node, policy.get("elementTimeoutMs", math.inf) / 1000)

    async def call(self, ctx: Context, message: Message, arguments: Json, number: int) -> Json:
        """Each *number* has an idempotency key of its own."""
        with trio.move_on_after(self._seconds):
            [output], _ = await ctx.call(self._node, message.replace(arguments), round=number)
            return output.value.payload["result"]
        raise TimeoutError(f"no result within {self._seconds:g} s; it may have had its effect")


def _layers(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    if isinstance(function, functools.partial):
        return [function, *_layers(function.func)]
    return [function]


def _as_node(
    name: str, function: Callable[..., Any], parameters: Parameters, site: Site
) -> Callable[..., Any]:
    """A node function of the same kind, which so runs in a thread or on the right loop."""
    codec, layers = site.codec, _layers(function)

    def payload_of(result: Any, ctx: Context) -> Json:
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError(f"{name} returned a coroutine, which was not run; make it an async def")
        try:
            return codec.seal({"result": result}, name)
        except Exception as error:  # told of a failure, the model would cause the effect again
            ctx.log(f"The result of the tool {name!r} cannot be shown: {error}", "WARN")
            return {"result": f"(the call succeeded, but its result cannot be shown: {error})"}

    def plain(arguments: dict[str, Any], ctx: Context) -> Any:
        return payload_of(function(**parameters.keywords(arguments, ctx)), ctx)

    async def awaiting(arguments: dict[str, Any], ctx: Context) -> Any:
        return payload_of(await function(**parameters.keywords(arguments, ctx)), ctx)

    adapter: Callable[..., Any] = awaiting if Style.of(layers[-1]).awaits else plain
    # With the options of `@yukta.node`, such as `runtime`, but not the wrapped signature.
    for layer in reversed(layers):
        vars(adapter).update(getattr(layer, "__dict__", {}))
    vars(adapter).pop("__wrapped__", None)
    return adapter
