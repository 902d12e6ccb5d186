"""A run's journal: a snapshot of its open work, then one entry of changes for each commit.

A new snapshot replaces all before it once the changes outweigh it. So reading a journal costs
what was in flight, and never the length of the run.
"""

from collections.abc import Iterator, Sequence
from itertools import compress, repeat
from operator import is_not
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import astuple

from yukta.journal.records import (
    CHANGING,
    CHANGING_FACTS,
    Chunk,
    Feed,
    NodeRow,
    RunFacts,
    RunRecord,
)
from yukta.runtime.deliveries import Delivery, Progress
from yukta.runtime.outputs_kept import Sent, store_outputs
from yukta.values import Json, encode

if TYPE_CHECKING:
    from yukta.journal.committer import Committer
    from yukta.journal.store import RunFile
    from yukta.runtime.lane import Lane
    from yukta.runtime.run import Run

_SMALLEST_WORTH_A_SNAPSHOT = 32_768
_BACKLOG = 4096  # messages that a run may pass on before it waits for a commit
_LARGEST_PIECE = 16 << 20  # databases refuse a value of about 1 GB, and an entry has no limit
_LAST_PIECE, _GOES_ON = 0, 1  # in a chunk's `node`

_JOURNAL = Feed.JOURNAL  # an enum's attributes are slow to read
_FIELD_TYPES = {field.name: field.type for field in msgspec.structs.fields(RunFacts)}


class Entry(msgspec.Struct, array_like=True, omit_defaults=True):
    facts: dict[str, Any]
    nodes: Sequence[NodeRow]
    opened: Sequence[tuple[int, Delivery]]  # with the index of its node
    progressed: Sequence[tuple[int, Progress]]
    closed: Sequence[int]
    sent: Sequence[Sent]  # added to the buffer of outputs, which empties when `output_count` moves
    noted: Sequence[tuple[int, Sequence[Json]]] = ()  # added to the notes of deliveries


_decode_entry = msgspec.json.Decoder(Entry).decode


def _append(file: "RunFile", position: int, entry: bytes, keep: int | None, time: float = 0) -> int:
    """Returns the position after *entry*. With *keep*, of 1 or 0, all before it is deleted."""
    if len(entry) > _LARGEST_PIECE:
        starts = range(0, len(entry), _LARGEST_PIECE)
        *leading, entry = (entry[start : start + _LARGEST_PIECE] for start in starts)
        for piece in leading:
            file.append(_JOURNAL, Chunk(position, 1, _GOES_ON, time, piece))
            position += 1
        keep = keep and keep + len(leading)
    file.append(_JOURNAL, Chunk(position, 1, _LAST_PIECE, time, entry), keep)
    return position + 1


def _entries(chunks: Sequence[Chunk]) -> Iterator[Entry]:
    pieces = []
    for chunk in chunks:
        pieces.append(chunk.data)
        if chunk.node == _LAST_PIECE:
            yield _decode_entry(b"".join(pieces))
            pieces.clear()


def replay(
    record: RunRecord, chunks: Sequence[Chunk]
) -> tuple[list[tuple[int, Delivery]], list[Sent]]:
    """Bring *record* up to date. Returns its open deliveries, and its buffer of outputs."""
    facts: dict[str, Any] = {}
    sent: list[Sent] = []
    deliveries: dict[int, tuple[int, Delivery]] = {}
    for entry in _entries(chunks):
        facts |= entry.facts
        sent = [*(() if "output_count" in entry.facts else sent), *entry.sent]
        for row in entry.nodes:
            record.set_node_row(row)
        deliveries.update((pair[1].id, pair) for pair in entry.opened)
        for id, progress in entry.progressed:
            deliveries[id][1].progress = progress
        for id, notes in entry.noted:
            deliveries[id][1].notes = [*deliveries[id][1].notes, *notes]
        for id in entry.closed:
            del deliveries[id]
    for name, value in facts.items():
        setattr(record, name, msgspec.convert(value, _FIELD_TYPES[name]))
    return [deliveries[id] for id in sorted(deliveries)], sent


def write_last_entry(run: "Run") -> None:
    """Replace the journal of a run that is over by the work that a retry would take up."""
    position = run.journal.position if run.journal else 0
    unfinished = list(run.deliveries())
    if unfinished or position:
        data = encode(Entry({}, (), unfinished, (), (), ()))
        if not run.journal and len(data) > run.runtime.recorded_bytes_cap:
            run.record.lost_work = True  # memory keeps thousands of finished runs
            return
        _append(run.file, position, data, 1 if unfinished else 0, run.record.ended or 0)


class Journal:
    """Notes what changes in a run, and writes it when the committer asks."""

    __slots__ = (
        "_closed", "_committer", "_dirty", "_facts", "_held_back", "_noted", "_opened",
        "_progressed", "_room", "_run", "_sent", "_unflushed", "backlog", "nodes", "position",
    )  # fmt: skip

    def __init__(self, run: "Run", committer: "Committer") -> None:
        self._run, self._committer, self._dirty = run, committer, False
        self.position = self.backlog = self._sent = 0
        self._room = _SMALLEST_WORTH_A_SNAPSHOT  # bytes of changes until the next snapshot
        self._facts = astuple(run.record)[CHANGING]
        self.nodes: list[int] = []  # those whose rows in the record's tables have changed
        self._opened: dict[int, tuple[int, Delivery]] = {}
        self._progressed: dict[int, Delivery] = {}
        self._closed: list[int] = []
        self._noted: Sequence[tuple[int, Sequence[Json]]] = ()
        self._unflushed: tuple[Lane, ...] = ()
        self._held_back: tuple[Lane, ...] = ()

    def go_on_from(self, chunks: Sequence[Chunk]) -> None:
        if chunks:
            self.position, self._sent = chunks[-1].end, len(self._run.sent)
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
        if not self._dirty:
            self.touch()

    def progressed(self, delivery: Delivery) -> None:
        if delivery.id not in self._opened:
            self._progressed[delivery.id] = delivery
        if not self._dirty:
            self.touch()

    def noted(self, delivery: Delivery, notes: Sequence[Json]) -> None:
        if delivery.id not in self._opened:
            self._noted = [*self._noted, (delivery.id, notes)]

    def closed(self, deliveries: Sequence[Delivery]) -> None:
        for delivery in deliveries:
            if self._opened.pop(delivery.id, None) is None:
                self._progressed.pop(delivery.id, None)
                self._closed.append(delivery.id)
        if not self._dirty:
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
        if not run.working:
            store_outputs(run)  # a run that waits should hold as little as it can
        most = run.runtime.settings.compact_after
        snapshot = self._room < 0 or bool(most and self.position and not self.position % most)
        record = run.record
        if snapshot:
            self.nodes = list(range(len(record.outline.nodes)))
            opened, progressed, closed = list(run.deliveries()), [], []
            self._noted = ()
        else:
            opened, closed = list(self._opened.values()), self._closed
            progressed = [(id, delivery.progress) for id, delivery in self._progressed.items()]
        nodes = [record.node_row(index) for index in set(self.nodes)]
        facts = self._changed_facts(snapshot)
        sent = run.sent if "output_count" in facts else run.sent[self._sent :]
        data = encode(Entry(facts, nodes, opened, progressed, closed, sent, self._noted))
        self._sent, self._noted = len(run.sent), ()
        self.nodes, self._opened, self._progressed, self._closed = [], {}, {}, []
        self._room = _SMALLEST_WORTH_A_SNAPSHOT + len(data) if snapshot else self._room - len(data)
        self.position = _append(run.file, self.position, data, 1 if snapshot else None)

    def _changed_facts(self, everything: bool) -> dict[str, Any]:
        before, self._facts = self._facts, astuple(self._run.record)[CHANGING]
        differs = repeat(True) if everything else map(is_not, self._facts, before)
        changed = compress(range(len(before)), differs)
        return {CHANGING_FACTS[place]: self._facts[place] for place in changed}
