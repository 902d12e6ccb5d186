"""How far a loop has come with one message, and that as the memo of a wait."""

import attrs
from msgspec import convert, to_builtins
from msgspec.structs import replace

from yukta.plugin import Json, Message, Route


@attrs.define
class Position:
    started: float
    rounds: int = 0
    """How many have begun."""
    good_rounds: int = 0
    last_error: str = ""
    good_output: list[Route] = attrs.Factory(list)
    """The last message on each port from the last good round that had any, in the order sent."""
    round_output: list[Route] | None = None
    """The same for the round under way. None between rounds."""
    earlier_notes: int = 0
    """How many of the message's notes are from earlier rounds."""
    target_memo: Json = None

    def to_memo(self) -> Json:
        # A list, because the masking of secrets would apply to an object's keys too.
        *scalars, good, current, notes, target_memo = attrs.astuple(self, recurse=False)
        return [*scalars, _write(good), current and _write(current), notes, target_memo]

    @classmethod
    def from_memo(cls, memo: Json, given: Message) -> "Position":
        """*given* is the loop's input, from which all its messages descend."""
        started, rounds, good_rounds, last_error, good, current, notes, target_memo = memo
        good, current = _read(good, given), current and _read(current, given)
        return cls(started, rounds, good_rounds, last_error, good, current, notes, target_memo)


def last_on_each_port(routes: list[Route]) -> list[Route]:
    latest_first: dict[str, Route] = {}
    for route in reversed(routes):
        latest_first.setdefault(route.port, route)
    return list(reversed(latest_first.values()))


def _write(routes: list[Route]) -> Json:
    return [[each.port, each.value.payload, to_builtins(each.value.envelope)] for each in routes]


def _read(saved: Json, given: Message) -> list[Route]:
    envelope_type = type(given.envelope)
    return [
        Route(port, replace(given, payload=payload, envelope=convert(envelope, envelope_type)))
        for port, payload, envelope in saved
    ]
