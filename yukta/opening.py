"""Opening an engine: its plugins, its store, and the work that is left in that store."""

import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import ExitStack, asynccontextmanager, closing
from typing import TYPE_CHECKING, Any

import trio

from yukta.cluster.errands import serve_errands
from yukta.control import shutdown
from yukta.control.event_feed import Observation
from yukta.control.retention import start_retention
from yukta.control.supervision import Supervision
from yukta.engine import Engine
from yukta.engine_settings import EngineSettings
from yukta.errors import Invalid, sole_exception
from yukta.event_loops import require_loop
from yukta.idle_settings import name_idle_keys
from yukta.journal import MemoryStore, Store
from yukta.nodes import LoopName
from yukta.placement.base import PlacementHost
from yukta.registry import Registry
from yukta.runtime.asyncio_host import AsyncioHost
from yukta.runtime.clock import Clock
from yukta.runtime.runtime import Runtime
from yukta.runtime.session_data import Sweeper
from yukta.settings import SettingGroups, Settings
from yukta.store_location import StoreSettings

if TYPE_CHECKING:
    import asyncio


@asynccontextmanager
async def open_engine(
    store: str | os.PathLike[str],
    *,
    settings: Settings | Mapping[str, Any] | None = None,
    plugins: Iterable[object] = (),
    clock: Callable[[], float] | None = None,
    runtime: LoopName = "trio",
    asyncio_loop: "asyncio.AbstractEventLoop | None" = None,
) -> AsyncIterator[Engine]:
    """Open an engine on *store*: the path of a SQLite file, a `postgresql://` URL, or `":memory:"`.

    Unfinished runs in the store go on, each as soon as its workflow's code is defined. *plugins*
    join the installed ones. *clock* replaces `time.time`, for tests. *runtime* is the loop of
    `async def` functions that ask for none. asyncio's is *asyncio_loop*, which runs in another
    thread, or else one that the engine starts when it needs it.

    Leaving the block gives work in flight the shutdown timeout to finish; leaving it with an
    exception does not. On a durable store, neither cancels a run.
    """
    require_loop("trio", "yukta.open_engine")
    registry = Registry(plugins)
    raw = settings if isinstance(settings, Settings) else Settings(settings or {})
    groups = registry.read_settings(raw)
    name_idle_keys(raw, raw.found(StoreSettings))
    supervisors = [
        each for some in registry.hook.yukta_supervisors(settings=groups) for each in some
    ]
    placement = registry.placement = registry.hook.yukta_placement(settings=groups)
    opened = _find_store(os.fspath(store), registry, groups)
    observers = [each for some in registry.hook.yukta_observers(settings=groups) for each in some]
    with (
        sole_exception(),
        closing(AsyncioHost(asyncio_loop, runtime == "asyncio")) as asyncio_host,
        ExitStack() as ends,
    ):
        async with opened.opened(), trio.open_nursery() as nursery:
            shared = Runtime(nursery, registry, groups, opened, Clock(clock), asyncio_host)
            try:
                for each in observers:
                    Observation(shared.events, each.event_types, None, each.observe)
                    ends.callback(each.close)
                if placement is not None:
                    host = PlacementHost(shared)
                    await shared.resources.get(host, lambda: placement.opened(host))
                supervision = shared.bus.supervision = Supervision(shared, supervisors)
                await _take_over(shared)
                engine = Engine(shared, registry, supervision)
                supervision.start()
                yield engine
                await shutdown.let_work_finish(shared)
            except KeyboardInterrupt:
                shared.distrust()
                raise
            finally:
                try:
                    await shutdown.close(shared)
                finally:
                    nursery.cancel_scope.cancel()


async def _take_over(runtime: Runtime) -> None:
    await runtime.library.load()
    await runtime.admission.load()
    await runtime.schedules.load()
    if runtime.cluster is None:
        await runtime.recovery.load()
        runtime.recovery.resume_ready()
    else:
        serve_errands(runtime, runtime.cluster)
        await runtime.cluster.join()
    runtime.schedules.look()
    await runtime.schedules.settled()
    start_retention(runtime)
    await Sweeper.of(runtime)


def _find_store(location: str, registry: Registry, settings: SettingGroups) -> Store:
    if location == ":memory:":
        return MemoryStore(settings.of(EngineSettings).retained_runs)
    store: Store | None = registry.hook.yukta_store(location=location, settings=settings)
    if store is None:
        failures = "".join(f"; {failure}" for failure in registry.failures)
        raise Invalid(
            'no plugin offers this kind of store; give a path, a postgresql:// URL or ":memory:"'
            + failures
        )
    return store
