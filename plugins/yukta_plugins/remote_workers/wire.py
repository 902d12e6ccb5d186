"""The subjects and the JSON records that engines and workers share.

A queue holds only tickets. The worker that draws one *visits* its engine to claim the call, so
a ticket that is stale, cancelled or there twice runs nothing. A visit tells all that the worker
holds, and can be repeated, so no lost message matters.
"""

import hashlib
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

STREAM = "YUKTA_POOLS"
QUEUES, PRESENCE, ROLL_CALL = "yukta.queue", "yukta.presence", "yukta.roll-call"
ENTRY_BYTES = 48  # at most, for listing one order in a visit or an answer

Instance = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
"""Of a process. It becomes part of a subject."""


def queue_name(pool: str, kind: str) -> str:
    """A digest, so that no character of a name has a meaning to NATS."""
    return hashlib.blake2b(encode([pool, kind]), digest_size=12).hexdigest()


def queue_subject(queue: str) -> str:
    return f"{QUEUES}.{queue}"


def engine_subject(instance: str) -> str:
    return f"yukta.engine.{instance}"


def worker_subject(instance: str) -> str:
    """An engine that sends its instance here asks for a visit."""
    return f"yukta.worker.{instance}"


class Ticket(Struct, array_like=True):
    engine: Instance
    order: int


class Presence(Struct, frozen=True):
    instance: Instance
    id: str
    pools: tuple[str, ...]
    types: tuple[str, ...]
    queues: frozenset[str]
    capacity: int
    registered_at: float
    lease: float
    used_slots: int = 0
    draining: bool = False
    gone: bool = False


class Report(Struct, array_like=True):
    order: int
    first: int  # how many of the order's replies come before these
    replies: list[Raw]


class Visit(Struct):
    """An order that the worker was given, and that is not in `held`, is over or handed back."""

    instance: Instance
    id: str
    lease: float
    claims: list[int]
    held: dict[int, int]  # for each, the replies that must be read before its generator goes on
    reports: list[Report]
    dropped: list[int]  # handed back while they still ran
    lost_tickets: bool  # thrown away while the engine did not answer


class Answer(Struct):
    calls: dict[int, Raw]
    unwanted: list[int]
    read: dict[int, int]


encode = msgspec.json.Encoder().encode
read_ticket = msgspec.json.Decoder(Ticket).decode
read_presence = msgspec.json.Decoder(Presence).decode
read_visit = msgspec.json.Decoder(Visit).decode
read_answer = msgspec.json.Decoder(Answer).decode
