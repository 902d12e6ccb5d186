from datetime import UTC, datetime

import pytest
import trio

import yukta
from tests.helpers import node, results, start, workflow
from tests.plugins.single_node import assert_refused, refusals

OUT = node("out", "RESULT_TERMINAL")
FRIDAY = datetime(2030, 1, 4, tzinfo=UTC).timestamp()


def constant(variables, **config):
    return node("in", "CONSTANT_SOURCE", variables=variables, **config)


def schedule(**config):
    return node("in", "SCHEDULE_TRIGGER", **config)


async def test_constants(engine, monkeypatch):
    monkeypatch.setenv("YUKTA_VAR_PORT", "80")
    variables = {
        "a.b": 1,
        "a.port": "${env.YUKTA_VAR_PORT:int}",
        "nested": [{"node": "${context.nodeId}"}],
        "unset": "${env.YUKTA_VAR_UNSET}",
        "null": None,
    }
    assert await results(engine, workflow([constant(variables), OUT]), {"ignored": 1}) == [
        {"a": {"b": 1, "port": 80}, "nested": [{"node": "in"}], "null": None}
    ]


async def test_no_constants_give_an_empty_object(engine):
    assert await results(engine, workflow([node("in", "CONSTANT_SOURCE"), OUT]), 5) == [{}]


async def test_constants_as_metadata(engine):
    see = node("see", "MAPPER", mode="PROJECTION", mapping={"p": "payload", "m": "metadata"})
    flow = workflow([constant({"a.b": 1}, target="metadata"), see, OUT])
    assert await results(engine, flow, 5) == [{"p": {}, "m": {"a": {"b": 1}}}]


@pytest.mark.parametrize("target", ["payload", "metadata"])
async def test_a_secret_shows_as_its_name_and_placeholders_get_its_value(
    engine, monkeypatch, target
):
    monkeypatch.setenv("YUKTA_SECRET_PIN", "4711")
    mapping = {"shown": f"{target}.pin"}
    # A whole number is needed here, and the secret's name is none.
    envelope = {"ttlMs": f"${{{target}.pin}}"}
    use = node("use", "MAPPER", mode="PROJECTION", mapping=mapping, envelope=envelope)
    flow = workflow([constant({"pin": "decrypted:pin"}, target=target), use, OUT])
    assert await results(engine, flow) == [{"shown": "decrypted:pin"}]


async def test_a_missing_secret_fails(engine):
    with pytest.raises(yukta.ExecutionFailed, match="Secret not found"):
        await results(engine, workflow([constant({"pin": "decrypted:unset"}), OUT]))


class Calendar:
    """Follows trio's clock from a Friday's midnight, and can be set forward or back."""

    offset = 0

    def __call__(self):
        return FRIDAY + self.offset + trio.current_time()


@pytest.fixture
def calendar():
    return Calendar()


@pytest.fixture
async def timed(calendar):
    async with yukta.open_engine(":memory:", clock=calendar) as engine:
        yield engine


def times(ticks):
    assert [tick["tick"] for tick in ticks] == list(range(1, len(ticks) + 1))
    return [tick["firedAt"] for tick in ticks]


async def test_an_interval_outlasts_the_idle_timeout_and_the_deadline(autojump_clock, timed):
    ticks = await results(timed, workflow([schedule(intervalMs=7_200_000, maxRuns=2), OUT]))
    assert times(ticks) == ["2030-01-04T02:00:00Z", "2030-01-04T04:00:00Z"]


async def test_an_interval_does_not_drift(autojump_clock, timed, calendar):
    run = await start(timed, workflow([schedule(intervalMs=100, maxRuns=1000), OUT]))
    await trio.sleep(0.05)
    calendar.offset = 0.03  # the first tick is late
    fired = times(await run.results())
    assert (fired[0], fired[-1]) == ("2030-01-04T00:00:00.130000Z", "2030-01-04T00:01:40Z")


async def test_cron_in_a_zone(autojump_clock, timed):
    trigger = schedule(cron="0 15 6 * * SAT,SUN", zone="Asia/Kolkata", maxRuns=3)
    assert times(await results(timed, workflow([trigger, OUT]))) == [
        "2030-01-05T00:45:00Z",
        "2030-01-06T00:45:00Z",
        "2030-01-12T00:45:00Z",
    ]


@pytest.mark.parametrize("when", [{"intervalMs": 10_000}, {"cron": "*/10 * * * * *"}])
@pytest.mark.parametrize(
    ("gap", "expected"),
    [(25, ["00:00:10", "00:00:45", "00:00:50"]), (605, ["00:00:10", "00:10:30", "00:10:40"])],
)
async def test_missed_ticks_are_logged_and_not_made_up(
    autojump_clock, timed, calendar, when, gap, expected
):
    run = await start(timed, workflow([schedule(**when, maxRuns=3), OUT]))
    await trio.sleep(15)
    calendar.offset = gap
    assert times(await run.results()) == [f"2030-01-04T{time}Z" for time in expected]
    assert any("Skipped the ticks" in line.text for line in await run.logs())


async def test_setting_the_calendar_back_neither_repeats_cron_nor_stalls_an_interval(
    autojump_clock, timed, calendar
):
    cron = await start(timed, workflow([schedule(cron="*/10 * * * * *", maxRuns=2), OUT]))
    interval = await start(timed, workflow([schedule(intervalMs=10_000, maxRuns=2), OUT]))
    await trio.sleep(15)
    calendar.offset = -3600
    await interval.wait()
    assert trio.current_time() <= 30
    assert times(await cron.results()) == ["2030-01-04T00:00:10Z", "2030-01-04T00:00:20Z"]


async def test_draining_ends_an_endless_schedule(autojump_clock, timed):
    run = await start(timed, workflow([schedule(intervalMs=1000), OUT]))
    await trio.sleep(3.5)
    await run.stop("DRAIN")
    assert await run.wait() == "STOPPED"
    assert len(await run.results(partial=True)) == 3


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (constant({"a": "${context.x}"}, target="x"), {"variables[a]": "only", "target": "one of"}),
        (constant({"a.": 1}), {"variables[a.]": "empty name"}),
        (schedule(), {"cron": "exactly one"}),
        (schedule(intervalMs=1, cron="@daily"), {"cron": "exactly one"}),
        (schedule(intervalMs=0, maxRuns=0), {"intervalMs": "> 0", "maxRuns": "> 0"}),
        (schedule(intervalMs=1e308), {"intervalMs": "<="}),
        (schedule(cron="0 0 25 * * *", zone="Mars/Base"), {"cron": "hour", "zone": "unknown"}),
        (schedule(cron="0 0 * * *"), {"cron": "needs 6"}),
        (schedule(cron="0 0 0 1 * MON#2"), {"cron": "never fires"}),
    ],
)
async def test_refusals(engine, subject, expected):
    await assert_refused(engine, subject, expected)


async def test_a_zone_without_cron_is_a_warning(engine):
    assert "zone" in await refusals(engine, schedule(intervalMs=1, zone="UTC"), warning=True)
