"""Targets that validate a session. Nothing is saved, so nothing can run."""

import atexit
import copy
import functools
import json
import re
import sys
import tempfile
import types
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin

import attrs

import yukta.blocking
from tests.fuzz.grammars import GRAMMAR
from tests.helpers import chain, node, session
from yukta.definition.policy import Policy
from yukta.expressions import Expression, Template
from yukta.nodes import Node, Role
from yukta.records import fields_by_key

_NUMBERS = (1, 2, 0, -1, 0.5, 1000, 2**31, 2**63, 10**400, 1e308, 5e-324, "3", "1e999", "nan")
_NOT_JSON = (float("nan"), b"a", {1: 2}, {1}, object(), 10**5000)
_SETTINGS = {
    "yukta.plugins.enabled": "FILE_READ,FILE_WRITE,SQL_QUERY",
    "yukta.process.allowed-commands": "a,sh",
}
_RULE_BY_KEY = {"url": "url", "cron": "cron", "zone": "zone", "sql": "sql", "query": "sql"}
_REACHING_OUT = {"socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.system"}


@functools.cache
def _engine():
    engine = yukta.blocking.open_engine(":memory:", settings=_SETTINGS)
    engine.catalogue()  # which imports every type

    def forbid(event, _):
        assert event not in _REACHING_OUT, f"validation called {event}"

    sys.addaudithook(forbid)
    return engine


@functools.cache
def _node_types():
    def family(cls):
        return [cls, *(each for child in cls.__subclasses__() for each in family(child))]

    names = [each.type for each in _engine().catalogue()]
    by_name = {getattr(cls, "type_name", None): cls for cls in family(Node)}
    return [(name, by_name[name]) for name in names]


class _Writer:
    """Writes JSON that mostly fits an annotation, so that it gets as far as the deeper checks."""

    def __init__(self, choices):
        self._choices = choices

    def anything(self, depth=3):
        choices = self._choices
        match choices.below(7 if depth > 0 else 4):
            case 1:
                return choices.pick(_NUMBERS)
            case 2:
                return choices.pick((None, True, False, "", [], {}))
            case 4:
                return choices.some(lambda: self.anything(depth - 1))
            case 5:
                return dict(choices.some(lambda: (self.word(), self.anything(depth - 1))))
            case 6:
                return self.record(choices.pick(_node_types())[1], depth - 1)
        return self.word()

    def word(self, rule="word"):
        return self._choices.text(GRAMMAR, rule)

    def record(self, cls, depth=3):
        return {
            key: self.value(field.type, depth, key)
            for key, field in fields_by_key(cls).items()
            if field.default is attrs.NOTHING or self._choices.one_in(5)
        }

    def value(self, annotation, depth, key=""):
        choices, arguments = self._choices, get_args(annotation)
        origin = get_origin(annotation) or annotation
        if choices.one_in(24):
            return self.anything(depth - 1)
        if origin in (Union, types.UnionType):
            return self.value(choices.pick(arguments), depth, key)
        if origin is Literal or origin is bool:
            return choices.pick(arguments or (True, False))
        if origin in (int, float):
            return choices.pick(_NUMBERS)
        if origin in (list, tuple, frozenset):
            return choices.some(lambda: self.value(arguments[0], depth - 1))
        if origin is dict:
            return dict(choices.some(lambda: (self.word(), self.value(arguments[1], depth - 1))))
        if isinstance(origin, type) and attrs.has(origin):
            return self.record(origin, depth - 1)
        if origin in (Expression, Template):
            return self.word(origin.__name__.lower())
        if origin is str or key in _RULE_BY_KEY:
            return self.word(_RULE_BY_KEY.get(key, "word"))
        return None if origin is types.NoneType else self.anything(depth - (origin is Any))

    def workflow(self):
        choices, flow = self._choices, chain()
        for number in range(1 + choices.one_in(4) + choices.one_in(8)):
            name, cls = choices.pick(_node_types())
            config = self.record(cls)
            if choices.one_in(4):
                config["engine"] = self.record(Policy)
            if cls.role is Role.PROCESSOR:
                flow["nodes"].insert(1, node(f"n{number}", name) | {"config": config})
            else:
                flow["nodes"][-(cls.role is Role.TERMINAL)] |= {"type": name, "config": config}
        flow = chain(*flow["nodes"][1:-1]) | {"nodes": flow["nodes"]}
        ids = [each["nodeId"] for each in flow["nodes"]]
        while choices.one_in(5):
            ends = {"source": choices.pick(ids), "target": choices.pick(ids)}
            flow["edges"].append(ends | {"sourcePort": choices.pick((None, "error", "a", "*"))})
        return flow

    def session(self):
        choices, whole = self._choices, session(self.workflow())
        while choices.one_in(6):
            part = choices.pick(list(_containers_in(whole)))
            if choices.one_in(8):
                _multiply(part, choices.pick((30, 400, 1500)))
            places = [*part, self.word()] if type(part) is dict else range(len(part))
            part[choices.pick(places)] = self.anything()
        return whole


def _containers_in(value):
    if value and type(value) in (dict, list):
        yield value
        for item in value.values() if type(value) is dict else value:
            yield from _containers_in(item)


def _multiply(container, times):
    """Add copies of its last entry, each with a name of its own."""
    if type(container) is dict:
        key, value = [*container.items()][-1]
        if len(repr(value)) < 300:  # copies, or a later multiplying would grow them all at once
            container |= {f"{key[:300]}{n}": copy.deepcopy(value) for n in range(times)}
    elif len(text := json.dumps(container[-1])) < 500:
        renamed = (re.sub(r'(nodeId|target)": "', rf"\g<0>{n}", text) for n in range(times))
        container += map(json.loads, renamed)


def _validate(source):
    for problem in _engine().validate(source):
        # A cause is an exception that a node type did not mean to raise.
        assert not problem.cause, f"{problem.message}: {problem.cause.partition('(')[0]}"
        str(problem).encode()


def session_dict(choices):
    is_json = not choices.one_in(32)
    whole = _Writer(choices).session()
    yield whole
    _validate(whole if is_json else whole | {"tags": {"a": choices.pick(_NOT_JSON)}})


@functools.cache
def _file():
    folder = tempfile.TemporaryDirectory(prefix="yukta-fuzz-")
    atexit.register(folder.cleanup)
    return Path(folder.name, "session.json")


def session_file(choices):
    encoding = choices.pick(("utf-8", "utf-8-sig", "utf-16", "utf-32-be", "latin-1"))
    escapes, damages = choices.one_in(2), choices.below(3)
    text = json.dumps(_Writer(choices).session(), ensure_ascii=escapes)
    for _ in range(damages):
        text = choices.damaged(text)[:1_000_000]
    data = text.encode(encoding, "replace" if encoding == "latin-1" else "surrogatepass")
    yield (data := data[: choices.below(len(data))] if choices.one_in(16) else data)
    _file().write_bytes(data)
    _validate(_file())
