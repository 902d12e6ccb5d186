"""Numbering events, once for all connections, at the moment at which they happen.

The engine makes events only for runs that someone watches. So the count of a run that nobody has
watched so far begins at what its state implies.
"""

from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime
from typing import Any

import attrs
import msgspec

from yukta import Engine, Execution, Progress, events
from yukta_http.masking import hidden_texts, masked, secret_fields
from yukta_http.websocket import vocabulary
from yukta_http.websocket.state import State, flow_facts, implied_events, step_of
from yukta_http.websocket.vocabulary import StepMemo, Told

CATALOG, CLUSTER = ("catalog",), ("cluster",)
_REMEMBERED_RUNS = 10_000  # of those that are over, or that nobody watches any more


@attrs.define
class Numbered:
    type: str
    id: tuple[str, ...]
    sequence: int
    time: datetime
    data: dict[str, Any]
    session_id: str | None = None
    more_data: Callable[[], Awaitable[State]] | None = None
    """What has to be read from the store, which is done only if the event is sent."""
    flow: "_Flow | None" = None
    _size: int = 0

    @property
    def size(self) -> int:
        self._size = self._size or 200 + len(msgspec.json.encode(self.data))
        return self._size


@attrs.define
class _Flow:
    sequence: int
    steps: dict[str, StepMemo] = attrs.Factory(dict)
    run: Execution | None = None
    credentials: list[str] | None = None


class Hub:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._watchers = Counter[str | None]()  # by run; None watches all
        self._flows: dict[str, _Flow] = {}
        self._past: OrderedDict[str, tuple[int, bool]] = OrderedDict()  # and whether that is all
        self._last: tuple[events.Event | None, list[Numbered]] = None, []
        self.catalog_sequence, self.catalog_updated = len(engine.catalogue()), datetime.now(UTC)
        self._secret_fields: dict[str, set[str]] = {}
        self.cluster_sequence = 0
        engine.observe(self.tell, types=[events.NodeTypeChanged, events.WorkerHealthChanged])

    def watch(self, run_id: str | None) -> None:
        self._watchers[run_id] += 1

    def unwatch(self, run_id: str | None) -> None:
        self._watchers[run_id] -= 1
        if not self._watchers[run_id]:
            del self._watchers[run_id]
        if None not in self._watchers:
            for id in list(self._flows) if run_id is None else [run_id]:
                if id in self._flows and id not in self._watchers:
                    self._retire(id, whole=False)

    def _retire(self, run_id: str, whole: bool) -> None:
        self._past[run_id] = self._flows.pop(run_id).sequence, whole
        if len(self._past) > _REMEMBERED_RUNS:
            self._past.popitem(last=False)

    def next_sequence(self, now: Progress, is_over: bool) -> int:
        """For a run that the caller watches."""
        id = now.execution_id
        if id in self._flows:
            return self._flows[id].sequence
        counted, whole = self._past.get(id, (0, False))
        sequence = counted if whole else max(counted, implied_events(now))
        if not is_over:
            begun = {id: StepMemo(node.start_time) for id, node in now.nodes.items()}
            self._flows[id] = _Flow(sequence, begun)
        return sequence

    def tell(self, event: events.Event) -> list[Numbered]:
        """Each listener asks in turn about the same event, and only the first makes it count."""
        if event is not self._last[0]:
            if isinstance(event, events.RunEvent):
                self._last = event, self._of_flow(event)
            elif isinstance(event, events.NodeTypeChanged):
                self._last = event, [self._of_catalog(event)]
            elif isinstance(event, events.WorkerHealthChanged):
                self._last = event, [self._of_cluster(event)]
        return self._last[1]

    def _of_cluster(self, event: events.WorkerHealthChanged) -> Numbered:
        data = {"node_id": event.worker_id, "step_id": event.type} | vocabulary.health(event.error)
        self.cluster_sequence += 1
        return Numbered("step_health_changed", CLUSTER, self.cluster_sequence - 1, event.time, data)

    def _of_catalog(self, event: events.NodeTypeChanged) -> Numbered:
        found = [each for each in self._engine.catalogue() if each.type == event.type]
        data = {"step": step_of(found[0])} if found else {"step_id": event.type}
        sequence, self.catalog_updated = self.catalog_sequence, event.time
        self.catalog_sequence, self._secret_fields = sequence + 1, {}
        return Numbered(f"step_{event.change}", CATALOG, sequence, event.time, data)

    def _of_flow(self, event: events.RunEvent) -> list[Numbered]:
        id, run = event.execution_id, self._engine.live_execution(event.execution_id)
        if id not in self._flows:
            self._begin_counting(event, run)
        flow, told = self._flows[id], []
        flow.run = flow.run or run
        for type, data in self._words(event, flow):
            data["flow_id"] = id
            if isinstance(event, events.NodeEvent):
                data["step_id"] = event.node_id
            place = type, ("flow", id), flow.sequence, event.time
            more = self._more_data(type, id, flow)
            told.append(Numbered(*place, data, event.session_id, more, flow))
            flow.sequence += 1
        if isinstance(event, events.RunOver):
            self._retire(id, whole=True)
        return told

    async def _run_of(self, id: str, flow: _Flow) -> Execution:
        flow.run = flow.run or await self._engine.execution(id)  # which another engine owns
        return flow.run

    async def credentials_in(self, event: Numbered) -> list[str]:
        """Those written into its run's config, which a node may have put into a payload."""
        if (flow := event.flow) is None:
            return []
        if flow.credentials is None:
            flow.credentials = self._credentials_of(await self._run_of(event.id[1], flow))
        return flow.credentials

    def _credentials_of(self, run: Execution) -> list[str]:
        self._secret_fields = fields = self._secret_fields or secret_fields(self._engine)
        configs = ((node.get("config", {}), node["type"]) for node in run.definition["nodes"])
        pairs = ((config, masked(config, fields.get(type, ()))) for config, type in configs)
        return [text for pair in pairs for text in hidden_texts(*pair)]

    def _begin_counting(self, event: events.RunEvent, run: Execution | None) -> None:
        id = event.execution_id
        is_first = isinstance(event, events.WorkflowStatusChanged) and not event.status.is_final
        if is_first or run is None:
            self._flows[id] = _Flow(self._past.get(id, (0,))[0])
        else:
            self.next_sequence(run.peek(), is_over=False)

    def _words(self, event: events.RunEvent, flow: _Flow) -> Iterable[Told]:
        if not isinstance(event, events.NodeEvent):
            return vocabulary.of_run(event)
        if isinstance(event, events.DispatchDeferred):
            return [("dispatch_deferred", {})]
        memo = flow.steps.setdefault(event.node_id, StepMemo())
        memo.began = memo.began or event.time
        if isinstance(event, events.MessageEvent):
            return vocabulary.of_work(event, memo)
        assert isinstance(event, events.NodeStatusChanged)
        if event.status.is_final:
            del flow.steps[event.node_id]
        return vocabulary.of_step(event, memo)

    def _more_data(self, type: str, id: str, flow: _Flow) -> Callable[[], Awaitable[State]] | None:
        async def facts() -> State:
            return await flow_facts(self._engine, await self._run_of(id, flow))

        async def result() -> State:
            return {"result": await (await self._run_of(id, flow)).last_results()}

        return facts if type == "flow_started" else result if type == "flow_completed" else None
