"""A page of a run's log: its start or its end, and all its lines or those that match."""

from collections.abc import Callable
from time import perf_counter

import re2
import trio

from yukta import Execution
from yukta_http.envelope import Refusal
from yukta_http.mcp.records import REPLY_BYTES, Log

_LARGEST_PROGRAM = 2000  # at worst, a match takes this many steps for each byte
_SEARCH_SECONDS, _SLICE_SECONDS, _WIDEST_SPAN = 30, 0.002, 4096

Wanted = Callable[[str], object]


async def read_log(
    run: Execution, *, start: int = 0, tail: int | None = None, pattern: str | None = None
) -> Log:
    wanted, total = _matcher(pattern), (await run.progress()).log_count
    start = min(start, total)
    with trio.move_on_after(_SEARCH_SECONDS):
        if tail is None:
            lines, cursor = await _between(run, start, total, wanted, REPLY_BYTES)
        else:
            lines, cursor = await _last(run, start, total, wanted, tail), total
        return Log(run.id, total, len(lines), total - start - len(lines), lines, cursor)
    raise Refusal(503, f"The log was not read in {_SEARCH_SECONDS} s; try a simpler filterPattern")


def _matcher(pattern: str | None) -> Wanted:
    if not pattern:
        return bool
    options = re2.Options()
    options.log_errors, options.never_capture, options.max_mem = False, True, 1 << 20
    try:
        compiled = re2.compile(pattern.encode(), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise Refusal(400, f"filterPattern is no RE2 pattern: {reason}") from None
    if compiled.programsize > _LARGEST_PROGRAM:
        raise Refusal(400, "filterPattern is too complex; use smaller counts in its {n,m}")
    return lambda text: compiled.search(text.encode())


async def _between(
    run: Execution, start: int, end: int, wanted: Wanted, room: float
) -> tuple[list[str], int]:
    """The lines that fit, or else one, and the number of the first that was not looked at."""
    reader, found, pause_at = run.logs(start=start), list[str](), 0.0
    while batch := await reader.next_batch(wait=False):
        for line in batch:
            if line.sequence >= end:
                return found, end
            if perf_counter() > pause_at:
                await trio.lowlevel.checkpoint()
                pause_at = perf_counter() + _SLICE_SECONDS
            if wanted(text := str(line)):
                if (room := room - len(text)) < 0 and found:
                    return found, line.sequence
                found.append(text)
    return found, end


async def _last(run: Execution, start: int, end: int, wanted: Wanted, count: int) -> list[str]:
    """Read backwards in growing spans, so that it costs little more than the lines it passes."""
    first = await run.logs(start=start).next_batch(wait=False)
    oldest = first[0].sequence if first else end  # later than `start` if a cap has dropped lines
    found, room, span = list[str](), REPLY_BYTES, min(count, 64)
    while end > start:
        begin = end - span if end - span > oldest else start
        lines, _ = await _between(run, begin, end, wanted, float("inf"))
        for line in reversed(lines):
            if (room := room - len(line)) < 0 and found:
                return found[::-1]
            found.append(line)
            if len(found) == count:
                return found[::-1]
        end, span = begin, min(span * 2, _WIDEST_SPAN)
    return found[::-1]
