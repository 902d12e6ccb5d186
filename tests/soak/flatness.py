"""Judging what the server uses: within each life, from life to life, and at rest."""

from statistics import median

from tests.soak.server import Sample

# Above what a busy machine moves a median by. Resident memory keeps the mark of each peak in load.
_LEEWAY = Sample(mebibytes=20, threads=8, descriptors=20)
_LEEWAY_AT_REST = Sample(mebibytes=None, threads=4, descriptors=12)
_FEWEST_SAMPLES = 40  # a shorter life is all warming up


def quarters(life):
    """The medians of a life's second quarter and of its last."""
    size = len(life.samples) // 4
    parts = life.samples[size : 2 * size], life.samples[-size:]
    return [Sample(*map(median, zip(*part, strict=True))) for part in parts]


def long_enough(lives):
    return {n: life for n, life in enumerate(lives, 1) if len(life.samples) >= _FEWEST_SAMPLES}


def judge_use(lives, fresh, at_rest):
    """Yields violations."""
    judged = {number: quarters(life) for number, life in long_enough(lives).items()}
    for number, (early, late) in judged.items():
        yield from _growth(f"within life {number}", early, late, _LEEWAY)
        first = min(judged)
        yield from _growth(f"from life {first} to life {number}", judged[first][1], late, _LEEWAY)
    yield from _growth("from the start to the rest after the load", fresh, at_rest, _LEEWAY_AT_REST)


def _growth(when, before, after, leeway):
    for name, old, new, allowed in zip(Sample._fields, before, after, leeway, strict=True):
        if allowed is not None and new - old > allowed:
            yield f"{name} grew from {old:.0f} to {new:.0f} {when}"
