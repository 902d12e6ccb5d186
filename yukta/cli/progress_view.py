"""A run's progress as a table that fits the terminal."""

from collections import Counter
from datetime import UTC, datetime

from rich.console import Group
from rich.table import Table
from rich.text import Text

from yukta.cli.output import one_line
from yukta.progress import NodeProgress, Progress
from yukta.status import Status

_MAX_ROWS, _SPARE_LINES, _MAX_ID_WIDTH = 30, 4, 32
_FAULTY = (Status.FAILURE, Status.ERROR, Status.TIMED_OUT, Status.ABORTED)
_STYLES = {Status.RUNNING: "cyan", Status.SUCCESS: "green", Status.STOPPED: "yellow"}
_STYLES |= dict.fromkeys(_FAULTY, "red")
_TALLIES = {"retries": "retried", "failedMessages": "failed"}


def progress_view(progress: Progress, height: int) -> Group:
    nodes = list(progress.nodes.values())
    shown = _most_telling(nodes, max(min(height - _SPARE_LINES, _MAX_ROWS), 1))
    table = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    table.add_column(no_wrap=True, max_width=_MAX_ID_WIDTH)
    table.add_column(no_wrap=True)
    table.add_column(no_wrap=True, justify="right")
    table.add_column(no_wrap=True, style="yellow")
    for node in shown:
        tallies = (
            f"{node.metadata[key]:,} {word}"
            for key, word in _TALLIES.items()
            if key in node.metadata
        )
        received = Text(f"{node.received:,} in" if node.received else "")
        name = Text(one_line(node.node_id))
        table.add_row(name, _status(node.status), received, Text(", ".join(tallies)))
    seconds = ((progress.end_time or datetime.now(UTC)) - progress.start_time).total_seconds()
    title = (one_line(progress.workflow_id), "bold")
    heading = Text.assemble(title, "  ", _status(progress.status), f"  {seconds:.1f} s")
    if len(shown) == len(nodes):
        return Group(heading, table)
    counts = Counter(node.status for node in nodes).most_common()
    summary = ", ".join(f"{count} {status}" for status, count in counts)
    return Group(heading, table, Text(f"  {len(shown)} of {len(nodes)} nodes: {summary}", "dim"))


def _status(status: Status) -> Text:
    return Text(status, _STYLES.get(status, "dim"))


def _most_telling(nodes: list[NodeProgress], count: int) -> list[NodeProgress]:
    """Those that failed, then those that run, then those nearest to the front of the work."""
    front = max((index for index, node in enumerate(nodes) if node.received), default=0)

    def rank(index: int) -> tuple[bool, bool, int]:
        status = nodes[index].status
        return status not in _FAULTY, status is not Status.RUNNING, abs(index - front)

    return [nodes[index] for index in sorted(sorted(range(len(nodes)), key=rank)[:count])]
