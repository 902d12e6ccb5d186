"""`check_node_type` passes sound node types, and tells the author of a broken one what to mend."""

import functools
import itertools
import math
import uuid
from pathlib import Path
from typing import ClassVar

import attrs
import pytest

import yukta
from yukta.plugin import Collector, Joiner, Processor, Traits, Trigger
from yukta.registry import Registry
from yukta.testing import check_node_type, run_node

ORDER = {"id": 7, "items": [2, 1]}


@pytest.mark.parametrize(
    ("name", "config", "payloads"),
    [
        ("API_TRIGGER", {}, [ORDER]),
        ("MAPPER", {"mode": "PROJECTION", "mapping": {"n": "payload.id + 1"}}, [ORDER]),
        ("FILTER", {"condition": "payload.id > 1"}, [ORDER, {"id": 0}]),
        ("SPLITTER", {"itemsPath": "payload.items"}, [ORDER]),
        ("DELAY", {"delayMs": 60_000, "engine": {"concurrency": 2}}, [1, 2]),
        ("AGGREGATE", {"size": 2, "output": "LIST"}, [1, 2, 3]),
        ("JOIN", {"names": ["a", "b"]}, [ORDER, 2]),
        ("RESULT_TERMINAL", {}, [ORDER]),
    ],
)
def test_built_in_types_keep_to_it(name, config, payloads):
    check_node_type(Registry().find(name), config, *payloads)


def test_a_function_may_change_its_own_copy():
    @yukta.node(type="TAG", pure=True)
    def tag(order, *, label: str = "new"):
        """Tags an order."""
        order["tag"] = label
        return order

    check_node_type(tag, {"label": "old"}, ORDER)


def custom(base=Processor, doc="Does something.", fields=None, traits=None, **members):
    body = {"type_name": "CUSTOM", "__doc__": doc, **members}
    if traits:
        body["traits"] = lambda self: Traits(**traits)
    return attrs.make_class("Custom", fields or {}, bases=(base,), class_body=body)


def unique(self, *_):
    return {"id": str(uuid.uuid4()), "total": 3}


def test_a_cache_and_an_output_that_varies_can_be_sound():
    def process(self, message, ctx):
        return unique(self) | {"table": self.table}

    table = functools.cached_property(lambda self: [1, 2])
    check_node_type(custom(table=table, process=process), {}, 1, comparable=lambda o: o["total"])


class Undecorated(Processor):
    type_name = "UNDECORATED"


class Tally:
    count = 0


@attrs.frozen
class Counts(Processor):
    """Keeps a count inside a helper."""

    type_name = "COUNTS"
    tally: Tally = attrs.field(init=False, factory=Tally)

    def process(self, message, ctx):
        self.tally.count += 1


@attrs.frozen
class Remembers(Processor):
    """Keeps a list on its class."""

    type_name = "REMEMBERS"
    seen: ClassVar[list] = []

    def process(self, message, ctx):
        self.seen.append(message.id)


@yukta.node(type="GROWS")
def grows(order, *, seen: list[int]):
    """Keeps a list in its config."""
    seen.append(order["id"])


async def passing(self, message, ctx):
    return message


def sorting_late(self, message, ctx):
    yield message
    message.payload["items"].sort()


def number(**options):
    return {"n": attrs.field(type=float, **options)}


CHANGED = "changed message.payload from .* build a new value"
BROKEN = {
    "no attrs": (Undecorated, {}, "cannot be registered: .* make it an attrs class"),
    "no name": (custom(type_name=""), {}, "needs a `type_name`"),
    "instance": (custom()(), {}, "pass the class"),
    "no docstring": (custom(doc=None), {}, "give it a docstring"),
    "default": (custom(fields=number(default=math.inf)), {}, "cannot show the field 'n' as JSON"),
    "bad config": (custom(fields=number()), {}, "is refused: .*'n': is required"),
    "path": (custom(fields={"at": attrs.field(type=Path)}), {"at": "a"}, "'at' .* is not JSON"),
    "converter": (
        custom(fields=number(converter=lambda seconds: seconds * 1000)),
        {"n": 2},
        "written as {'n': 2000.0}, is read back as {'n': 2000000.0}",
    ),
    "splitter": (
        custom(fields={"n": attrs.field(type=str, converter=str.split)}),
        {"n": "a b"},
        "is refused .* accept its own output",
    ),
    "payload": (custom(process=lambda _, message, ctx: message.payload.pop("id")), {}, CHANGED),
    "after a yield": (custom(process=sorting_late), {}, CHANGED),
    "trigger": (custom(Trigger, process=lambda _, m, ctx: m.payload.clear()), {}, CHANGED),
    "collector": (custom(Collector, combine=lambda _, ms, __: ms[0].payload.clear()), {}, CHANGED),
    "join": (custom(Joiner, combine=lambda _, parts: parts[0].payload.clear()), {}, CHANGED),
    "start payload": (
        custom(Trigger, process=lambda _, message, ctx: ctx.start_payload.clear()),
        {},
        "changed ctx.start_payload",
    ),
    "attribute": (
        custom(process=lambda self, message, ctx: setattr(self, "last", message.payload)),
        {},
        r"self.last changed during a run.* use ctx.state",
    ),
    "helper": (Counts, {}, "self.tally changed"),
    "class": (Remembers, {}, "self.seen changed"),
    "counter": (custom(n=itertools.count(), process=lambda s, *_: next(s.n)), {}, "self.n changed"),
    "function": (grows, {"seen": []}, "self.seen changed"),
    "impure": (custom(traits={"pure": True}, process=unique), {}, "drop pure=True"),
    "impure collector": (custom(Collector, combine=unique), {}, "into a Processor"),
    "stores differ": (custom(process=unique), {}, "in memory, but .* on SQLite"),
    "pure and async": (custom(traits={"pure": True}, process=passing), {}, "never waits"),
    "port": (custom(traits={"required_ports": ["late"]}), {}, "requires the port 'late'"),
    "fails": (custom(process=lambda *_: {1, object()}), {}, "get through these payloads in memory"),
}


@pytest.mark.parametrize(("node_type", "config", "told"), BROKEN.values(), ids=BROKEN)
def test_a_broken_type_is_told_what_to_mend(node_type, config, told):
    with pytest.raises(AssertionError, match=told):
        check_node_type(node_type, config, ORDER, ORDER)


def test_traits_that_change_are_caught():
    node_type, limits = custom(), itertools.count(1)
    node_type.traits = lambda self: Traits(concurrency=next(limits))
    with pytest.raises(AssertionError, match="the same each time"):
        check_node_type(node_type, {}, 1)


def test_changed_metadata_is_caught_and_does_not_reach_later_tests():
    with pytest.raises(AssertionError, match=r"changed message\.metadata"):
        check_node_type(custom(process=lambda _, message, ctx: message.metadata.update(a=1)), {}, 1)
    assert run_node(lambda _, ctx: ctx.metadata, 1).outputs == [{}]


def test_a_check_that_would_run_nothing_is_refused():
    with pytest.raises(AssertionError, match="at least one payload"):
        check_node_type(custom(), {})
