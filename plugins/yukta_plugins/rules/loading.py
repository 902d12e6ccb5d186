"""Reading a rule file, and finding all its faults."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, TypeVar

import attrs

from yukta import Invalid, Problem, events
from yukta.expressions import Expression
from yukta.plugin import Action, Json, nearest, read_json, read_record
from yukta_plugins.rules.facts import COMMAND_FIELDS, EVENT_FIELDS
from yukta_plugins.rules.format import Deny, Reaction, Rule, Then, Veto, When, not_blank

Part = TypeVar("Part")


@attrs.frozen
class _File:
    rules: list[Any]


@attrs.frozen
class _Outline:
    """The parts are read one by one, so that a fault in one hides nothing in another."""

    id: str = attrs.field(validator=not_blank)
    when: Any = None
    then: Any = None
    deny: Any = None


def load_rules(path: Path) -> list[Rule]:
    """Raises `Invalid`, with the file, the rule and the field of each problem."""
    data = read_json(path)
    problems: list[Problem] = []
    _read(_File, data, None, problems)
    problems = [_placed(each, None, str(path)) for each in problems]
    listed = data.get("rules") if isinstance(data, dict) else None
    rules: list[Rule] = []
    first_with_id: dict[str, int] = {}
    for index, raw in enumerate(listed if isinstance(listed, list) else ()):
        faults: list[Problem] = []
        _read(_Outline, raw, None, faults)
        id = raw.get("id") if isinstance(raw, dict) else None
        if not (isinstance(id, str) and id.strip()):
            id = ""
        elif (first := first_with_id.setdefault(id, index)) != index:
            faults.append(Problem(f"rules[{first}] has the same id", "id"))
        if isinstance(raw, dict) and (rule := _read_rule(id, raw, faults)):
            rules.append(rule)
        place = f"rule {id!r} in {path}" if id else str(path)
        problems += (_placed(each, f"rules[{index}]", place) for each in faults)
    if problems:
        raise Invalid(problems)
    return rules


def _read(cls: type[Part], data: Json, key: str | None, faults: list[Problem]) -> Part | None:
    try:
        return read_record(cls, data)
    except Invalid as error:
        faults += (_under(key, each) for each in error.problems)
        return None


def _under(key: str | None, problem: Problem) -> Problem:
    return attrs.evolve(problem, field=".".join(filter(None, (key, problem.field))) or None)


def _placed(problem: Problem, key: str | None, place: str) -> Problem:
    return attrs.evolve(_under(key, problem), message=f"{problem.message} ({place})")


def _read_rule(id: str, raw: dict[str, Json], faults: list[Problem]) -> Rule | None:
    given = {key for key in ("when", "then", "deny") if raw.get(key) is not None}
    if given in ({"when"}, {"then"}):
        [present], [absent] = given, {"when", "then"} - given
        faults.append(Problem(f"is required with {present!r}", absent))
    elif given not in ({"when", "then"}, {"deny"}):
        faults.append(Problem("a rule has either 'when' with 'then', or 'deny'"))
    when = _read(When, raw["when"], "when", faults) if "when" in given else None
    then = _read(Then, raw["then"], "then", faults) if "then" in given else None
    deny = _read(Deny, raw["deny"], "deny", faults) if "deny" in given else None
    if then:
        faults += _misplaced_options(then)
    event_types = _event_types(when, then, faults) if when else frozenset()
    if when and event_types:
        fields = {name for kind in event_types for name in EVENT_FIELDS[kind]}
        faults += _unreadable(when.condition, fields, "when.if")
    if deny:
        faults += _unreadable(deny.condition, COMMAND_FIELDS, "deny.if")
    if when and then:
        return Reaction(id, when, then, event_types)
    return Veto(id, deny) if deny else None


def _unreadable(
    condition: Expression | None, fields: Collection[str], key: str
) -> Iterator[Problem]:
    """Found now, since a misspelt name would make a veto deny every command of its kind."""
    if condition is None:
        return
    known = sorted({*fields, "attempt"})
    names, methods = condition.references()
    for name in sorted(names.difference(known)):
        yield Problem(f"there is no field {name!r} to read{nearest(name, known)}", key)
    for method in sorted(methods):
        yield Problem(f"a rule cannot call a method such as {method}()", key)


def _misplaced_options(then: Then) -> Iterator[Problem]:
    for key, value, owner in (
        ("mode", then.mode, Action.STOP_WORKFLOW),
        ("immediate", then.immediate, Action.STOP_NODE),
        ("from", then.origin, Action.RESTART_FROM_NODE),
    ):
        if value and then.action is not owner:
            yield Problem(f"belongs to {owner}, not to {then.action}", f"then.{key}")


def _event_types(
    when: When, then: Then | None, faults: list[Problem]
) -> frozenset[type[events.Event]]:
    needed = {f"when.{name}": name for name in when.wanted}
    if then and then.reads:
        needed["then.from" if then.origin else "then.command"] = then.reads
    kinds = [kind for kind in EVENT_FIELDS if when.event in (None, kind.__name__)]
    for key, name in needed.items():
        if not any(name in EVENT_FIELDS[kind] for kind in kinds):
            faults.append(Problem(f"needs the event's {name}, and {when.event} has none", key))
    return frozenset(kind for kind in kinds if EVENT_FIELDS[kind].keys() >= {*needed.values()})
