"""One subscription: what it listens to, the state that it begins with, and its frames."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
import trio

import yukta
from yukta import events
from yukta_http.access import Role
from yukta_http.call import Call
from yukta_http.masking import without_texts
from yukta_http.websocket.hub import CATALOG, CLUSTER, Numbered
from yukta_http.websocket.state import State, catalog_state, cluster_state, flow_state
from yukta_http.websocket.vocabulary import OTHER_NAMES, SOURCES

_STATE_BYTES = 32 << 20
_WEIGHT_OF_ALL_RUNS = 100  # each event of each run is offered to such a subscription


class Named(msgspec.Struct):
    sub_id: Annotated[str, msgspec.Meta(min_length=1, max_length=256)]


class Wanted(Named):
    aggregate_ids: list[tuple[str, ...]] | None = None
    event_types: list[str] | None = None
    include_state: bool | None = None

    @property
    def everything(self) -> bool:
        return not self.aggregate_ids or () in self.aggregate_ids

    @property
    def all_runs(self) -> bool:
        return self.everything or ("flow",) in (self.aggregate_ids or ())

    @property
    def weight(self) -> int:
        return len(self.aggregate_ids or ()) + _WEIGHT_OF_ALL_RUNS * self.all_runs


class Subscription:
    def __init__(self, call: Call, wanted: Wanted, put: Callable[[Any, int], None]) -> None:
        self._call, self._put, self.id, self.weight = call, put, wanted.sub_id, wanted.weight
        self._with_state, self.aggregates = wanted.include_state, wanted.aggregate_ids or []
        self._types = {OTHER_NAMES.get(name, name) for name in wanted.event_types or ()}
        self.floors: dict[tuple[str, ...], int] = {}  # events below these are part of the state
        self._runs: set[str | None] = {id[1] for id in self.aggregates if _is_one_flow(id)}
        if wanted.all_runs:
            self._runs = {None}
        names = self._types & SOURCES.keys() if self._types else SOURCES
        # The hub needs a run's first and last events to count the rest.
        kinds = [events.WorkflowStatusChanged, events.RunOver]
        sources = [*kinds, *(kind for name in names for kind in SOURCES[name])]
        observe = self._call.engine.observe
        topics: list[Any] = [{"execution": id} for id in self._runs]
        if wanted.all_runs and call.caller.sessions is not None:  # so that no other run is slowed
            topics = [{"session": id} for id in call.caller.sessions]
        self._observations = [
            observe(self._hear, types=sources, everywhere=True, **topic) for topic in topics
        ]
        if wanted.everything or CATALOG in self.aggregates:
            self._observations.append(observe(self._hear, types=[events.NodeTypeChanged]))
        if wanted.everything or CLUSTER in self.aggregates:
            self._observations.append(observe(self._hear, types=[events.WorkerHealthChanged]))
        for id in self._runs:
            self._call.service.hub.watch(id)

    def close(self) -> None:
        for observation in self._observations:
            observation.close()
        for id in self._runs:
            self._call.service.hub.unwatch(id)
        self._observations, self._runs = [], set()

    def _hear(self, event: events.Event) -> None:
        for each in self._call.service.hub.tell(event):
            if (not self._types or each.type in self._types) and self._call.caller.sees(
                each.session_id
            ):
                self._put((self, each), each.size)

    async def acknowledgement(self) -> State:
        """Made when its turn comes to be sent. The subscription has listened since before that."""
        items, size = [], 0
        for id in self.aggregates if self._with_state else ():
            if (state := await self._state(id)) is not None:
                items.append(
                    msgspec.Raw(
                        msgspec.json.encode({"id": id, "data": state[0], "sequence": state[1]})
                    )
                )
                if (size := size + len(items[-1])) > _STATE_BYTES and items[1:]:
                    raise yukta.OverLimit("The states are over 32 MiB; ask for fewer", "limit")
        return {
            "type": "subscribed",
            "sub_id": self.id,
            "items": items if self._with_state else None,
        }

    async def frame_of(self, event: Numbered) -> State | None:
        if event.sequence < self.floors.get(event.id, 0):
            return None
        data = event.data | (await event.more_data() if event.more_data else {})
        hub, is_admin = self._call.service.hub, self._call.caller.role >= Role.ADMIN
        if not is_admin and (credentials := await hub.credentials_in(event)):
            data = without_texts(data, credentials)
        place = {"type": event.type, "sub_id": self.id, "id": event.id}
        time = int(event.time.timestamp() * 1000)
        return place | {"data": data, "timestamp": time, "sequence": event.sequence}

    async def _state(self, id: tuple[str, ...]) -> tuple[State | None, int] | None:
        engine, hub, caller = self._call.engine, self._call.service.hub, self._call.caller
        await trio.lowlevel.checkpoint()
        if id == CLUSTER and caller.sees(None):
            self.floors[id] = hub.cluster_sequence
            return cluster_state(engine), self.floors[id]
        if id == CATALOG and caller.sees(None):
            self.floors[id] = hub.catalog_sequence
            return catalog_state(engine, hub.catalog_updated), self.floors[id]
        if not _is_one_flow(id):
            return None, 0
        try:
            run = await engine.execution(id[1])
        except yukta.NotFound:
            return None
        if not caller.sees(run.session_id):
            return None
        if not run.is_over and engine.live_execution(run.id) is None:
            # Its owner tells of events only once it has answered. Some may be in the state too.
            self.floors[id] = hub.next_sequence(run.peek(), not self._runs)
            await run.progress()
            run = await engine.execution(run.id)
            return await flow_state(engine, run, run.peek(), run.is_over), self.floors[id]
        # With no wait in between, so that the number is that of this very state.
        now, is_over = run.peek(), run.is_over
        self.floors[id] = hub.next_sequence(now, is_over or not self._runs)
        return await flow_state(engine, run, now, is_over), self.floors[id]


def _is_one_flow(id: tuple[str, ...]) -> bool:
    return len(id) == 2 and id[0] == "flow"
