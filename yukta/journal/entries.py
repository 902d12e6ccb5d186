"""A run's journal: a snapshot of its open work, then one entry of changes for each commit.

A new snapshot replaces all before it once the changes outweigh it. So reading a journal costs
what was in flight, and never the length of the run.
"""

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import msgspec

from yukta.journal.records import CHANGING_FACTS, NODE_TABLES, Chunk, Feed, RunFacts, RunRecord
from yukta.runtime.deliveries import Delivery, Progress
from yukta.runtime.outputs_kept import store_outputs
from yukta.values import encode

if TYPE_CHECKING:
    from yukta.journal.committer import Committer
    from yukta.runtime.lane import Lane
    from yukta.runtime.run import Run

_SMALLEST_WORTH_A_SNAPSHOT = 32_768
_BACKLOG = 4096  # messages that a run may pass on before it waits for a commit

_facts_of, _tables_of = attrgetter(*CHANGING_FACTS), attrgetter(*NODE_TABLES)
_FIELD_TYPES = {field.name: field.type for field in msgspec.structs.fields(RunFacts)}


class Entry(msgspec.Struct, omit_defaults=True):
    facts: dict[str, Any] = {}
    opened: Sequence[tuple[int, Delivery]] = ()  # with the index of its node
    progressed: Sequence[tuple[int, Progress]] = ()
    closed: Sequence[int] = ()


_decode_entry = msgspec.json.Decoder(Entry).decode


def replay(record: RunRecord, chunks: Sequence[Chunk]) -> list[tuple[int, Delivery]]:
    """Bring *record* up to date from its journal, and return its open deliveries in order."""
    facts: dict[str, Any] = {}
    deliveries: dict[int, tuple[int, Delivery]] = {}
    for entry in (_decode_entry(chunk.data) for chunk in chunks):
        for name, value in entry.facts.items():
            facts[name] = facts.get(name, {}) | value if name in NODE_TABLES else value
        deliveries.update((pair[1].id, pair) for pair in entry.opened)
        for id, progress in entry.progressed:
            deliveries[id][1].progress = progress
        for id in entry.closed:
            del deliveries[id]
    for name, value in facts.items():
        setattr(record, name, msgspec.convert(value, _FIELD_TYPES[name], str_keys=True))
    return [deliveries[id] for id in sorted(deliveries)]


def write_last_entry(run: "Run") -> None:
    """Replace the journal of a run that is over by the work that a retry would take up."""
    position = run.journal.position if run.journal else 0
    unfinished = list(run.deliveries())
    if unfinished or position:
        data = encode(Entry(opened=unfinished))
        if not run.journal and len(data) > run.runtime.recorded_bytes_cap:
            run.record.lost_work = True  # memory keeps thousands of finished runs
            return
        run.file.append(Feed.JOURNAL, Chunk(position, 1, 0, run.record.ended or 0, data), keep=1)


class Journal:
    """Notes what changes in a run, and writes it when the committer asks."""

    __slots__ = (
        "_closed", "_committer", "_dirty", "_facts", "_held_back", "_opened", "_progressed",
        "_room", "_run", "_tables", "_unflushed", "backlog", "position",
    )  # fmt: skip

    def __init__(self, run: "Run", committer: "Committer") -> None:
        self._run, self._committer, self._dirty = run, committer, False
        self.position = self.backlog = 0
        self._room = _SMALLEST_WORTH_A_SNAPSHOT  # bytes of changes until the next snapshot
        self._facts = _facts_of(run.record)
        self._tables: list[dict[int, Any] | None] = [None] * len(NODE_TABLES)
        self._opened: dict[int, tuple[int, Delivery]] = {}
        self._progressed: dict[int, Delivery] = {}
        self._closed: list[int] = []
        self._unflushed: tuple[Lane, ...] = ()
        self._held_back: tuple[Lane, ...] = ()

    def go_on_from(self, chunks: Sequence[Chunk]) -> None:
        if chunks:
            self.position = chunks[-1].end
            self._room += 2 * len(chunks[0].data) - sum(len(chunk.data) for chunk in chunks)

    def touch(self) -> None:
        if not self._dirty:
            self._dirty = True
            self._committer.include(self)

    def start_over(self) -> None:
        """Make the next entry a snapshot."""
        self._room = -1
        self.touch()

    def opened(self, node: int, deliveries: Sequence[Delivery]) -> None:
        for delivery in deliveries:
            self._opened[delivery.id] = node, delivery
        self.touch()

    def progressed(self, delivery: Delivery) -> None:
        if delivery.id not in self._opened:
            self._progressed[delivery.id] = delivery
        self.touch()

    def closed(self, deliveries: Sequence[Delivery]) -> None:
        for delivery in deliveries:
            if self._opened.pop(delivery.id, None) is None:
                self._progressed.pop(delivery.id, None)
                self._closed.append(delivery.id)
        self.touch()

    def has_unsent(self, lane: "Lane") -> None:
        """No entry may say that a delivery is done while its output waits in an outbox."""
        if lane not in self._unflushed:
            self._unflushed = (*self._unflushed, lane)

    def pace(self, lane: "Lane", sent: int) -> None:
        """Hold *lane* back if the run has got too far ahead of the store."""
        self.backlog += sent
        if self.backlog > _BACKLOG:
            lane.hold_back(self)

    def hold(self, lane: "Lane") -> None:
        if not self._held_back:
            self._run.work(+1)  # it waits for the store, not for the world
            self._committer.after(self._catch_up)
        self._held_back = (*self._held_back, lane)

    def _catch_up(self) -> None:
        lanes, self._held_back, self.backlog = self._held_back, (), 0
        for lane in lanes:
            lane.let_go(self)
        self._run.work(-1)

    def write(self) -> None:
        run = self._run
        while self._unflushed:
            lane, *rest = self._unflushed
            self._unflushed = tuple(rest)
            if not lane.ended:
                lane.flush()
        self._dirty = False
        if run.sealed:
            return
        if self._committer.outage is None and not self._held_back:
            self.backlog = 0
        run.note_time_worked()
        store_outputs(run)
        snapshot = self._room < 0
        if snapshot:
            self._tables = [None] * len(NODE_TABLES)
            entry = Entry(self._changed_facts(everything=True), list(run.deliveries()))
        else:
            progressed = [(id, delivery.progress) for id, delivery in self._progressed.items()]
            opened = list(self._opened.values())
            entry = Entry(self._changed_facts(), opened, progressed or (), self._closed or ())
        data = encode(entry)
        self._opened, self._progressed, self._closed = {}, {}, []
        self._room = _SMALLEST_WORTH_A_SNAPSHOT + len(data) if snapshot else self._room - len(data)
        run.file.append(Feed.JOURNAL, Chunk(self.position, 1, 0, 0, data), 1 if snapshot else None)
        self.position += 1

    def _changed_facts(self, everything: bool = False) -> dict[str, Any]:
        record, before = self._run.record, self._facts
        self._facts = _facts_of(record)
        changes = {
            name: value
            for name, value, old in zip(CHANGING_FACTS, self._facts, before, strict=True)
            if value is not old or everything
        }
        for place, table in enumerate(_tables_of(record)):
            if table:
                known = self._tables[place] or {}
                if changed := {at: new for at, new in table.items() if known.get(at) is not new}:
                    changes[NODE_TABLES[place]], self._tables[place] = changed, table.copy()
        return changes
