from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
import trio

import yukta
from tests.journal.cuts import QUICK, Cuts

START = datetime(2030, 1, 1, tzinfo=UTC)


class Job:
    def __init__(self, seconds=0, start=START):
        self.ticks, self.began, self.start = [], [], start

        async def job(_, ctx):
            self.ticks.append(ctx.scheduled_at)
            self.began.append(round(trio.current_time()))
            await trio.sleep(seconds)

        self.flow = yukta.Workflow("job")
        self.flow.input.then(job).output()

    @property
    def offsets(self):
        return [round((tick - self.start).total_seconds()) for tick in self.ticks]

    async def boot(self, store, seconds, plugins=(), **schedule):
        def clock():
            return self.start.timestamp() + trio.current_time()

        async with yukta.open_engine(store, settings=QUICK, clock=clock, plugins=plugins) as engine:
            session = await engine.define("test", self.flow)
            await session.schedule("job", **schedule)
            await trio.sleep(seconds)


@pytest.mark.parametrize(
    ("overlap", "offsets", "began"),
    [
        ("skip", [10, 40], [10, 40]),
        ("queue", [10, 20], [10, 35]),
        ("allow", [10, 20, 30, 40], [10, 20, 30, 40]),
    ],
)
async def test_what_a_tick_does_while_the_last_run_is_unfinished(
    store, autojump_clock, overlap, offsets, began
):
    job = Job(seconds=25)
    await job.boot(store, 45, every=10, overlap=overlap)
    assert (job.offsets, job.began) == (offsets, began)


@pytest.mark.parametrize(
    ("missed", "made_up"), [("skip", []), ("latest", [40]), ("all", [20, 30, 40])]
)
async def test_which_missed_ticks_are_made_up(database, autojump_clock, missed, made_up):
    job = Job(seconds=1)
    await job.boot(database, 15, every=10, missed=missed)
    await trio.sleep(30)
    await job.boot(database, 10, every=10, missed=missed)
    assert job.offsets == [10, *made_up, 50]


async def test_a_long_downtime_is_not_walked_tick_by_tick(database, autojump_clock):
    job = Job()
    await job.boot(database, 0.5, cron="* * * * * *")
    await trio.sleep(3650 * 86400)
    await job.boot(database, 0.1, cron="* * * * * *")
    assert job.offsets == [3650 * 86400]


@pytest.mark.parametrize(("first_day", "hours"), [((3, 30), [2, 3, 2]), ((10, 26), [2, 2, 2])])
async def test_a_daily_0230_fires_once_on_both_clock_change_days(
    store, autojump_clock, first_day, hours
):
    berlin = ZoneInfo("Europe/Berlin")
    job = Job(start=datetime(2030, *first_day, tzinfo=berlin))
    await job.boot(store, 3 * 86400, cron="30 2 * * *", zone="Europe/Berlin")
    local = [tick.astimezone(berlin) for tick in job.ticks]
    assert [tick.hour for tick in local] == hours
    assert len({tick.date() for tick in local}) == 3


async def test_a_tick_starts_one_run_wherever_a_crash_falls(database, autojump_clock):
    cuts, options = Cuts(), {"every": 10, "missed": "all", "overlap": "allow"}
    await Job().boot(database, 25, [cuts], **options)
    for path, _ in cuts.made[1:]:
        await Job().boot(path, 0.1, **options)
        async with yukta.open_engine(path, clock=lambda: START.timestamp()) as engine:
            assert len(await engine.executions()) == 2


async def test_schedules_are_updated_by_id_listed_and_removed(engine, autojump_clock):
    job = Job()
    session = await engine.define("test", job.flow)
    await session.schedule("job", every=100)
    await session.schedule("job", every=10, payload={"a": 1})
    await session.schedule("job", cron="0 0 1 1 *", id="yearly")
    assert [(s.id, s.every, s.payload) for s in await session.schedules()] == [
        ("job", 10, {"a": 1}),
        ("yearly", None, {}),
    ]
    await trio.sleep(25)
    await session.unschedule("job")
    await trio.sleep(200)
    assert job.began == [10, 20]
    with pytest.raises(yukta.NotFound):
        await session.unschedule("job")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"every": 0},
        {"every": 1, "zone": None},
        {"every": 1, "zone": "Mars"},
        {"every": 1, "id": "\udc80"},
        {"cron": "soon"},
        {"cron": "0 0 30 2 *"},
        {"cron": "* * * * *", "zone": "Mars"},
        {"every": 1, "missed": "some"},
    ],
)
async def test_a_bad_schedule_is_refused(engine, options):
    session = await engine.define("test", Job().flow)
    with pytest.raises(yukta.Invalid):
        await session.schedule("job", **options)
    assert await session.schedules() == []
