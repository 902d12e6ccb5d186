"""Watching what a node does to itself and to its messages, while a real engine runs it."""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import attrs

from yukta.definition.functions import FunctionNode
from yukta.definition.site import Site
from yukta.messages import Message
from yukta.nodes import Collector, Group, Joiner, Node, Processor, Traits
from yukta.runtime.context import Context
from yukta.values import Json, copy_json, encode


class Watch:
    """Give an engine `node_type` in place of the real one, and ask afterwards."""

    configured: Node
    prepared: Node

    def __init__(self, real: type[Node]) -> None:
        self._shared: list[tuple[str, Json, Json]] = []
        self._states: list[tuple[Node, dict[str, object]]] = []

        def prepare(node: Node, site: Site) -> Node:
            self.configured, self.prepared = node, real.prepare(node, site) or node
            self._states = [(each, _state_of(each)) for each in (node, self.prepared)]
            return self._wrapped(self.prepared)

        self.node_type: type[Node] = type(real.__name__, (real,), {"prepare": prepare})

    def _wrapped(self, node: Node) -> Node:
        if isinstance(node, FunctionNode):  # it gets copies, which are its own to change
            return node
        if isinstance(node, Collector):
            return _WatchedCollector(node, self)
        if isinstance(node, Joiner):
            return _WatchedJoiner(node, self)
        assert isinstance(node, Processor)
        return _WatchedProcessor(node, self)

    def lend(self, message: Message) -> Message:
        """A copy, or a node at fault would damage what the engine shares between all runs."""
        lent = message.replace(copy_json(message.payload), metadata=copy_json(message.metadata))
        self.guard("message.payload", lent.payload)
        self.guard("message.metadata", lent.metadata)
        return lent

    def guard(self, name: str, value: Json) -> None:
        self._shared.append((name, copy_json(value), value))

    def changed_values(self) -> Iterator[tuple[str, Json, Json]]:
        """The name, and the value before and after. The order of keys counts."""
        for name, before, after in self._shared:
            if before != after or encode(before) != encode(after):
                yield name, before, after

    def changed_attributes(self) -> Iterator[str]:
        for node, before in self._states:
            after = _state_of(node)
            yield from (name for name in before | after if before.get(name) != after.get(name))


@attrs.frozen
class _WatchedProcessor(Processor):
    node: Processor
    watch: Watch

    def traits(self) -> Traits:
        return self.node.traits()

    def implementation(self) -> Callable[..., Any]:
        return self.node.implementation()

    def process(self, message: Message, ctx: Context) -> Any:
        ctx.message = self.watch.lend(message)
        self.watch.guard("ctx.start_payload", ctx.start_payload)
        return self.node.process(ctx.message, ctx)


@attrs.frozen
class _WatchedCollector(Collector):
    node: Collector
    watch: Watch

    def traits(self) -> Traits:
        return self.node.traits()

    def group(self, message: Message) -> Group:
        return self.node.group(self.watch.lend(message))

    def combine(self, messages: Sequence[Message], complete: bool) -> Any:
        return self.node.combine([self.watch.lend(each) for each in messages], complete)

    def when_empty(self) -> Any:
        return self.node.when_empty()


@attrs.frozen
class _WatchedJoiner(Joiner):
    node: Joiner
    watch: Watch

    def traits(self) -> Traits:
        return self.node.traits()

    def combine(self, parts: Sequence[Message | None]) -> Any:
        return self.node.combine([part and self.watch.lend(part) for part in parts])


def _state_of(node: Node) -> dict[str, object]:
    own_classes = [cls for cls in type(node).__mro__ if _package_of(cls) != "yukta"]
    on_classes = {
        name: value
        for cls in reversed(own_classes)
        for name, value in vars(cls).items()
        if not (name.startswith("__") or hasattr(value, "__get__"))
    }
    packages, seen = set(map(_package_of, own_classes)) - {"builtins"}, {id(node)}
    attributes = on_classes | _attributes_of(node)
    return {name: _picture(value, packages, seen) for name, value in attributes.items()}


def _package_of(cls: type) -> str:
    return cls.__module__.partition(".")[0]


def _attributes_of(value: object) -> dict[str, object]:
    cls = type(value)
    fields = [field.name for field in attrs.fields(cls)] if attrs.has(cls) else []
    return {
        name: getattr(value, name, None)
        for name in (*fields, *getattr(value, "__dict__", ()))
        if not isinstance(getattr(cls, name, None), functools.cached_property)
    }


def _picture(value: object, packages: set[str], seen: set[int]) -> object:
    """Equal only while *value* is unchanged. The insides of other packages' objects are theirs."""
    is_own = _package_of(type(value)) in packages
    if not (is_own or isinstance(value, Collection)) or isinstance(value, str | bytes | range):
        return repr(value)
    if id(value) in seen:
        return None
    inside = seen | {id(value)}
    if isinstance(value, Mapping):
        return [(repr(key), _picture(item, packages, inside)) for key, item in value.items()]
    if isinstance(value, Collection):
        return [_picture(item, packages, inside) for item in value]
    return _picture(_attributes_of(value), packages, inside)
