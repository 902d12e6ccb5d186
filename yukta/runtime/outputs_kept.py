"""The record of what a run's stations sent, from which a restart replays.

Pure nodes are not recorded: a replay passes through them again.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from yukta.definition.graph import GraphNode
from yukta.journal.records import INCOMPLETE, Chunk, Feed
from yukta.messages import Envelope, Turns
from yukta.runtime.deliveries import Output
from yukta.values import Json, encode

if TYPE_CHECKING:
    from yukta.runtime.run import Run

BUFFERED_MESSAGES, BYTES_LIKE_A_MESSAGE = 256, 256


class Sent(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """One batch: outputs, or a generator's plain payloads, or what a join must hear is missing."""

    node: int
    turns: Turns
    outputs: Sequence[Output]
    minted: tuple[Sequence[Json], Envelope, int] | None = None  # and the first one's number
    dropped: tuple[Sequence[Envelope], int] | None = None  # and the node that dropped them


decode_sent = msgspec.json.Decoder(list[Sent]).decode


def note_dropped(
    run: "Run", node: GraphNode, envelopes: Sequence[Envelope], turns: Turns, by: GraphNode
) -> None:
    index = node.index
    if run.plan.frames[index] is None and run.record.recorded.get(index) != INCOMPLETE:
        run.sent.append(Sent(index, turns, (), None, (list(envelopes), by.index)))
        run.sent_count += len(envelopes)
        if run.sent_count >= BUFFERED_MESSAGES:
            store_outputs(run)


def _within(most: int, run: "Run", batches: list[Sent]) -> list[Sent]:
    recorded, counts = run.record.recorded, dict(run.record.sent_counts or {})
    for batch in batches:
        count = len(batch.outputs) + (len(batch.minted[0]) if batch.minted else 0)
        counts[batch.node] = counts.get(batch.node, 0) + count
    recorded |= {node: INCOMPLETE for node, count in counts.items() if count > most}
    run.record.sent_counts = counts
    return [batch for batch in batches if recorded.get(batch.node) != INCOMPLETE]


def store_outputs(run: "Run") -> None:
    """Move the run's buffer to its feed. A node that passes the cap is recorded no further."""
    if not (batches := run.sent):
        return
    record, cap = run.record, run.runtime.recorded_bytes_cap
    run.sent, run.sent_count = [], 0
    if (most := run.runtime.settings.recorded_messages) is not None and run.journal is None:
        batches = _within(most, run, batches)
    data = encode(batches)
    if not (run.sealed and len(data) <= cap):  # the last lot needs no accounting
        kept = []
        for batch in batches:
            size = len(data) if len(batches) == 1 else len(encode(batch))
            if (before := record.recorded.get(batch.node, 0)) != INCOMPLETE:
                record.recorded[batch.node] = before + size if before + size <= cap else INCOMPLETE
                if run.journal is not None:
                    run.journal.nodes.append(batch.node)
                kept += [batch] * (before + size <= cap)
        data = data if len(kept) == len(batches) else encode(kept)
    run.file.append(Feed.OUTPUTS, Chunk(record.output_count, 1, 0, 0, data))
    record.output_count += 1
