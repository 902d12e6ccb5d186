"""Placing the boxes of an acyclic graph in rows, so that edges run downwards and seldom cross."""

from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean, median

import attrs

_GAP, _LANE_WIDTH, _SWEEPS = 16, 2, 4
# A dense graph could need lanes by the million. Its longest edges then pass behind the boxes.
_MOST_LANES = 4000


@attrs.define(eq=False)
class Slot:
    """The place of a box, or of a lane: the gap by which a long edge passes a row."""

    row: int
    width: float
    x: float = 0
    """Of its middle."""
    above: list["Slot"] = attrs.field(factory=list, repr=False)
    below: list["Slot"] = attrs.field(factory=list, repr=False)


def arrange(
    widths: Sequence[float], edges: Sequence[tuple[int, int]]
) -> tuple[list[Slot], list[list[Slot]]]:
    """A slot for each box, and the lanes of each edge. An edge leads to a later box."""
    boxes = [Slot(0, width) for width in widths]
    for source, target in sorted(edges):
        boxes[target].row = max(boxes[target].row, boxes[source].row + 1)
    routes = _link_all([(boxes[source], boxes[target]) for source, target in edges])
    slots = list(dict.fromkeys([*boxes, *(lane for route in routes for lane in route)]))
    rows: list[list[Slot]] = [[] for _ in range(max(box.row for box in boxes) + 1)]
    for slot in slots:
        rows[slot.row].append(slot)
    _place(rows[0], [0] * len(rows[0]))
    for _ in range(_SWEEPS):
        _sweep(rows[1:], "above")
        _sweep(rows[-2::-1], "below")
    _sweep(rows[1:], "above")
    left = min(slot.x - slot.width / 2 for slot in slots)
    for slot in slots:
        slot.x -= left
    return boxes, routes


def _link_all(edges: list[tuple[Slot, Slot]]) -> list[list[Slot]]:
    """Long edges into one box share its lanes, as the errors of many steps do."""
    lanes: dict[Slot, list[Slot]] = {}  # by target, from the bottom up
    routes: list[list[Slot]] = [[] for _ in edges]
    lengths, left = [target.row - source.row - 1 for source, target in edges], _MOST_LANES
    for index in sorted(range(len(edges)), key=lengths.__getitem__):
        source, target = edges[index]
        trunk = lanes.setdefault(target, [target])
        if (needed := lengths[index] + 1 - len(trunk)) > left:
            continue
        left -= needed
        for _ in range(needed):
            trunk.append(Slot(trunk[-1].row - 1, _LANE_WIDTH))
            _link(trunk[-1], trunk[-2])
        _link(source, trunk[-1])
        routes[index] = trunk[:0:-1]
    return routes


def _link(upper: Slot, lower: Slot) -> None:
    upper.below.append(lower)
    lower.above.append(upper)


def _sweep(rows: list[list[Slot]], side: str) -> None:
    """Order each row by where its slots' neighbours are, and move them as near as they fit."""
    for row in rows:
        near = {slot: [other.x for other in getattr(slot, side)] or [slot.x] for slot in row}
        order = {slot: fmean(near[slot]) for slot in row}
        row.sort(key=order.__getitem__)
        _place(row, [median(near[slot]) for slot in row])


def _place(row: list[Slot], wanted: Sequence[float]) -> None:
    """Slots that would overlap move as one block, to the mean of what each wants."""
    ends = accumulate(slot.width + _GAP for slot in row)
    offsets = [end - (slot.width + _GAP) / 2 for slot, end in zip(row, ends, strict=True)]
    blocks: list[tuple[float, int]] = []  # the sum of the shifts wanted, and how many want them
    for x, offset in zip(wanted, offsets, strict=True):
        total, count = x - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / count:
            earlier = blocks.pop()
            total, count = total + earlier[0], count + earlier[1]
        blocks.append((total, count))
    shifts = (total / count for total, count in blocks for _ in range(count))
    for slot, offset, shift in zip(row, offsets, shifts, strict=True):
        slot.x = offset + shift
