"""Judging the effects that the server's functions noted."""

import json
from collections import Counter, defaultdict
from typing import NamedTuple

_SLOTS = {"wide": 4}


class Entry(NamedTuple):
    tag: str
    action: str
    item: int
    run: str
    key: str
    attempt: int
    life: int


def judge_effects(path, expected, counts):
    """Yields violations. *expected* has the effects of each case that went well, by its tag."""
    by_tag = defaultdict(list)
    with path.open() as lines:
        for line in lines:
            entry = Entry(*json.loads(line))
            by_tag[entry.tag].append(entry)
            counts["effects"] += 1
    for tag, entries in by_tag.items():
        yield from (f"{tag}: {fault}" for fault in _repeats(entries, counts))
    for tag, wanted in expected.items():
        yield from (f"{tag}: {fault}" for fault in _miscounts(by_tag[tag], wanted))


def _repeats(entries, counts):
    """Only an attempt that was in flight at a kill may come again."""
    earlier, latest, in_flight = {}, {}, Counter()
    for entry in entries:
        if before := earlier.get(entry[:-1]):
            counts["effects repeated after a kill"] += 1
            in_flight[slots := (entry.run, entry.action, before.life)] += 1
            if before.life == entry.life:
                yield f"{entry.action} {entry.item} was repeated with no kill"
            elif latest[entry.run, entry.item, before.life] != before:
                yield f"{entry.action} {entry.item} was repeated after the next step had begun"
            elif in_flight[slots] > _SLOTS.get(entry.action, 1):
                yield f"{entry.action} repeated more attempts than it has slots"
        earlier[entry[:-1]] = latest[entry.run, entry.item, entry.life] = entry


def _miscounts(entries, wanted):
    attempts = list(dict.fromkeys(entry._replace(life=0) for entry in entries))
    made = Counter((entry.action, entry.item) for entry in attempts)
    for effect in made.keys() | wanted.keys():
        least, most = wanted.get(effect, (0, 0))
        if not least <= made[effect] <= most:
            yield f"{effect} was attempted {made[effect]} times, not {least} to {most}"
    messages = {(entry.run, entry.action, entry.item) for entry in attempts}
    if len({(entry.run, entry.key) for entry in attempts}) != len(messages):
        yield "the keys are not one for each message at each node"
    undone = [entry.action for entry in attempts if entry.action in ("refund", "release")]
    if undone != sorted(undone):
        yield "the older work was undone first"
