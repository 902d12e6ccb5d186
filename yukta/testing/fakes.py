"""Putting a function in the place of a node."""

import functools
import inspect
from collections.abc import AsyncIterable, Callable, Collection, Iterable, Iterator
from typing import Any

import attrs

from yukta.definition.functions import Signature, name_of, options_of, set_options
from yukta.errors import Invalid
from yukta.nodes import ANY_PORT, DEFAULT_PORT, ERROR_PORT, LoopName, Role, Style
from yukta.runtime.context import Context
from yukta.values import Json


def put_fake(
    workflow: Json, node: Json, fake: Callable[..., object], roles: dict[str, Role]
) -> str:
    """Change *workflow*, and return the id to bind *fake* to.

    The node keeps its edges, retries and timeouts. It loses its undo, which would be the real one.
    """
    id, role = node["nodeId"], roles.get(node["type"])
    if role is Role.TRIGGER:
        raise Invalid(f"{id!r} is a trigger, which has no fake; start the run with its payload")
    if role is Role.TERMINAL:
        node = _insert_before_terminal(workflow, node)
    policy = (node.get("config") or {}).get("engine")
    policy = dict(policy) if isinstance(policy, dict) else {}
    policy.pop("compensate", None)
    policy.pop("placement", None)
    wired = (
        e.get("sourcePort") for e in workflow.get("edges") or () if e["source"] == node["nodeId"]
    )
    ports = _named(dict.fromkeys((*wired, *options_of(fake).ports)))
    config = {"function": name_of(fake), "ports": ports, "engine": policy | options_of(fake).policy}
    node |= {"type": "PYTHON", "config": config}
    return str(node["nodeId"])


def _named(ports: Collection[str | None]) -> list[str]:
    return [port for port in ports if port and port not in (DEFAULT_PORT, ERROR_PORT, ANY_PORT)]


def _insert_before_terminal(workflow: Json, terminal: Json) -> Json:
    id, stand_in = terminal["nodeId"], {"nodeId": f"{terminal['nodeId']}.fake"}
    for edge in workflow["edges"]:
        edge["target"] = stand_in["nodeId"] if edge["target"] == id else edge["target"]
    workflow["edges"].append({"source": stand_in["nodeId"], "target": id})
    workflow["nodes"].append(stand_in)
    terminal |= {"type": "RESULT_TERMINAL", "config": {}}
    return stand_in


def in_manner_of(original: Callable[..., Any], fake: Callable[..., Any]) -> Callable[..., Any]:
    """*fake*, with the input type, runtime and streaming of *original* where it declares none."""
    own, theirs = options_of(fake), options_of(original)
    style, their_style = Style.of(fake), Style.of(original)
    streams = style.streams or their_style.streams
    awaits = style.awaits or (their_style.awaits and streams and not own.pure)
    # A generator's own cancel scopes need the engine to drive it, with nothing in between.
    stand_in: Any = functools.partial(fake) if style.streams else _caller_of(fake, awaits, streams)
    stand_in.__name__ = name_of(fake)
    if style.streams:
        stand_in.__wrapped__ = fake  # which shows its style, also that of a callable object
    stand_in.__signature__ = _signature(Signature.of(fake), Signature.of(original))
    usual: LoopName | None = "trio" if theirs.type else None
    set_options(stand_in, attrs.evolve(own, runtime=own.runtime or theirs.runtime or usual))
    function: Callable[..., Any] = stand_in
    return function


def _signature(own: Signature, theirs: Signature) -> inspect.Signature:
    parameter, parameters = inspect.Parameter, []
    if own.takes_payload:
        accepts = theirs.accepts if own.accepts is Any else own.accepts
        parameters.append(parameter("_payload", parameter.POSITIONAL_ONLY, annotation=accepts))
    if name := own.context_parameter:
        parameters.append(parameter(name, parameter.KEYWORD_ONLY, annotation=Context))
    return inspect.Signature(parameters, return_annotation=own.returns)


def _caller_of(fake: Callable[..., Any], awaits: bool, streams: bool) -> Any:
    def call(*payload: Any, **context: Any) -> Any:
        return fake(*payload, **context)

    async def call_async(*payload: Any, **context: Any) -> Any:
        given = fake(*payload, **context)
        return await given if inspect.isawaitable(given) else given

    def stream(*payload: Any, **context: Any) -> Any:
        yield from _items(fake(*payload, **context))

    async def stream_async(*payload: Any, **context: Any) -> Any:
        given = await call_async(*payload, **context)
        if not isinstance(given, AsyncIterable):
            for item in _items(given):
                yield item
            return
        try:
            async for item in given:
                yield item
        finally:
            if inspect.isasyncgen(given):
                await given.aclose()

    if streams:
        return stream_async if awaits else stream
    return call_async if awaits else call


def _items(given: Any) -> Iterable[Any]:
    return given if isinstance(given, Iterator | list | tuple | range) else [given]
