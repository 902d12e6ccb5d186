"""The engine's measurements, added up, for the actuator and for Prometheus."""

from collections.abc import Iterator

import attrs
import prometheus_client
from prometheus_client.registry import Collector

from yukta import Engine, NotFound, events
from yukta_http.records.operations import Metric, Statistic, TagValues

Tags = tuple[tuple[str, str], ...]

_MOST_SERIES = 1000
_GAUGES = {
    "yukta.executions.running": "Runs that hold a slot",
    "yukta.executions.queued": "Runs that wait for a slot",
    "yukta.workflow.cache.size": "Compiled workflows in memory",
    "yukta.tracker.queue.depth": "Runs whose changes wait for a commit",
    "yukta.checkpoint.bytes": "Node output that unfinished runs keep for restarts",
    "yukta.leader": "0 on a standby, and otherwise 1",
    "yukta.workers": "Remote workers",
    "yukta.worker.slots": "Free slots of remote workers",
}
_COUNTERS = {
    "yukta.executions.rejected": "Starts that were refused, or timed out in the queue",
    "yukta.node.executions": "Nodes that ended",
    "yukta.node.retries": "Attempts that failed and are tried again",
    "yukta.edge.dropped": "Messages that a full edge buffer dropped",
    "yukta.plugin.events": "Admin commands to live nodes",
    "yukta.supervisor.commands": "Commands of supervisors",
    "yukta.tracker.dropped": "Events that a slow reader had no room for",
    "yukta.checkpoint.errors": "Commits that failed",
    "yukta.secrets.masked": "Texts in which a secret was masked",
    "llm.tokens": "Tokens of model calls",
    "llm.cost": "Cost of model calls",
}
_TIMERS = {
    "yukta.execution.duration": "From a run's start to its end",
    "yukta.execution.queue.wait": "Time in the queue",
    "yukta.node.duration": "From a node's first message to its end",
    "yukta.mcp.call": "Outgoing tool calls",
}
_DESCRIPTIONS = _GAUGES | _COUNTERS | _TIMERS


@attrs.define
class _Series:
    count: int = 0
    total: float = 0
    most: float = 0


class Metrics(Collector):
    """Since the app was made."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._series: dict[str, dict[Tags, _Series]] = {name: {} for name in _DESCRIPTIONS}
        engine.observe(self._add, types=[events.Measurement])

    def _add(self, measured: events.Measurement) -> None:
        by_tags, tags = self._series.setdefault(measured.name, {}), tuple(measured.tags.items())
        if (series := by_tags.get(tags)) is None:
            if len(by_tags) >= _MOST_SERIES:  # a message may choose a tag, such as a tool's name
                tags = tuple((key, "other") for key, _ in tags)
            series = by_tags.setdefault(tags, _Series())
        series.count += len(measured.parts) or 1
        series.total += measured.value
        series.most = max(series.most, *(measured.parts or [measured.value]))

    def _now(self) -> dict[str, dict[Tags, _Series]]:
        now = dict(self._series)
        now |= {name: {(): _Series(total=value)} for name, value in self._engine.gauges().items()}
        ended = self._series["yukta.node.duration"].items()
        now["yukta.node.executions"] = {tags: _Series(total=each.count) for tags, each in ended}
        now["yukta.supervisor.commands"] = {
            (("id", each.id), ("outcome", outcome)): _Series(total=getattr(each, outcome))
            for each in self._engine.supervisors()
            for outcome in ("applied", "rejected", "recorded", "rate_limited")
        }
        return now

    def names(self) -> list[str]:
        return sorted(self._series)

    def read(self, name: str, wanted: set[tuple[str, str]]) -> Metric:
        by_tags = self._now().get(name)
        chosen = {tags: each for tags, each in (by_tags or {}).items() if wanted.issubset(tags)}
        if by_tags is None or (wanted and not chosen):
            raise NotFound(f"Metric not found: {name}")
        total = sum(each.total for each in chosen.values())
        statistics = [Statistic("VALUE" if name in _GAUGES else "COUNT", total)]
        if name in _TIMERS:
            statistics = [
                Statistic("COUNT", sum(each.count for each in chosen.values())),
                Statistic("TOTAL_TIME", total),
                Statistic("MAX", max((each.most for each in chosen.values()), default=0)),
            ]
        open_tags: dict[str, list[str]] = {}
        for key, value in sorted({pair for tags in chosen for pair in tags} - wanted):
            open_tags.setdefault(key, []).append(value)
        unit = "seconds" if name in _TIMERS else "bytes" if name.endswith(".bytes") else None
        tag_values = [TagValues(*each) for each in open_tags.items()]
        return Metric(name, _DESCRIPTIONS.get(name, ""), unit, statistics, tag_values)

    def collect(self) -> Iterator[prometheus_client.Metric]:
        for dotted, by_tags in self._now().items():
            name = dotted.replace(".", "_") + "_seconds" * (dotted in _TIMERS)
            kind = "gauge" if dotted in _GAUGES else "summary" if dotted in _TIMERS else "counter"
            family = prometheus_client.Metric(name, _DESCRIPTIONS.get(dotted, ""), kind)
            for tags, series in (by_tags or {(): _Series()}).items():
                if kind == "summary":
                    family.add_sample(f"{name}_count", dict(tags), series.count)
                suffix = {"gauge": "", "summary": "_sum", "counter": "_total"}[kind]
                family.add_sample(name + suffix, dict(tags), series.total)
            yield family

    def exposition(self) -> bytes:
        return prometheus_client.generate_latest(self)
