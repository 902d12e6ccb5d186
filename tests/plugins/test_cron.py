from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import tzlocal

from yukta.plugin import Cron


def firings(text, start, count, zone="UTC"):
    cron, moment, found = Cron(text, zone), datetime.fromisoformat(start).timestamp(), []
    for _ in range(count):
        moment = cron.next_after(moment)
        found.append(datetime.fromtimestamp(moment, ZoneInfo(zone)))
    return found


# 1 January 2030 is a Tuesday.
@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("@daily", "01-02 01-03"),
        (" @Weekly ", "01-06 01-13"),
        ("@monthly", "02-01 03-01"),
        ("0 0 0 ? * mon", "01-07 01-14"),
        ("0 0 0 10/10 feb-mar ?", "02-10 02-20 03-10"),
        ("0 0 0 13 * FRI", "09-13 12-13"),
        ("0 0 13 * FRI", "01-04 01-11 01-13"),
        ("0 0 0 * * 7", "01-06 01-13"),
        ("0 0 0 * * 0", "01-06 01-13"),
        ("0 0 0 * * SAT-SUN", "01-05 01-06 01-12"),
        ("0 0 0 * * SUN-MON", "01-06 01-07 01-13"),
        ("0 0 0 * * 7-1", "01-06 01-07 01-13"),
        ("0 0 0 * * */2", "01-02 01-04 01-06 01-07"),
        ("0 0 * * */2", "01-03 01-05 01-06 01-08"),
        ("0 0 0 L * *", "01-31 02-28"),
        ("0 0 0 L-2 * *", "01-29 02-26"),
        ("0 0 0 5,L-2 * *", "01-05 01-29 02-05"),
        ("0 0 0 LW 3,6 *", "03-29 06-28"),
        ("0 0 0 15W 5,6,9 *", "05-15 06-14 09-16"),
        ("0 0 0 1W 6 *", "06-03"),
        ("0 0 0 31W * *", "01-31 03-29 05-31"),
        ("0 0 0 * * FRIL", "01-25 02-22"),
        ("0 0 0 * * 5L", "01-25 02-22"),
        ("0 0 0 ? * MON#2", "01-14 02-11"),
    ],
)
def test_days(text, days):
    found = firings(text, "2030-01-01T00:00Z", len(days.split()))
    assert [f"{moment:%Y-%m-%d %T}" for moment in found] == [
        f"2030-{day} 00:00:00" for day in days.split()
    ]


def test_seconds():
    found = firings("10,40 */2 * * * *", "2030-01-01T00:00:10.5Z", 3)
    assert [f"{moment:%T}" for moment in found] == ["00:00:40", "00:02:10", "00:02:40"]


def test_a_rare_date():
    assert firings("0 0 0 29 2 MON", "2030-01-01T00:00Z", 1)[0].year == 2044


# Paris skips 02:00 to 03:00 on 31 March 2030, and has that hour twice on 27 October.
@pytest.mark.parametrize(
    ("text", "start", "expected"),
    [
        ("5 30 2 * * *", "03-31T00:00+01", "31T03:00:05+0200 01T02:30:05+0200"),
        ("0 0,30 2,3 * * *", "03-31T00:00+01", "31T03:00:00+0200 31T03:30:00+0200"),
        ("0 30 * * * *", "03-31T01:00+01", "31T01:30:00+0100 31T03:30:00+0200"),
        ("0 30 2 * * *", "10-27T00:00+02", "27T02:30:00+0200 28T02:30:00+0100"),
        ("0 30 2 * * *", "10-27T02:10+01", "28T02:30:00+0100"),
        ("0 30 * * * *", "10-27T02:00+02", "27T02:30:00+0200 27T02:30:00+0100 27T03:30:00+0100"),
        ("0 0 0/1 * * *", "10-27T01:30+02", "27T02:00:00+0200 27T02:00:00+0100"),
        ("0 0 0-23 * * *", "10-27T01:30+02", "27T02:00:00+0200 27T02:00:00+0100"),
    ],
)
def test_clock_changes(text, start, expected):
    found = firings(text, f"2030-{start}", len(expected.split()), "Europe/Paris")
    assert [f"{moment:%dT%T%z}" for moment in found] == expected.split()


@pytest.mark.parametrize("hour", ["*", "0", "1", "2", "3", "23"])
@pytest.mark.parametrize(
    ("zone", "day"),
    [
        ("America/Santiago", "04-06"),  # at midnight
        ("America/Santiago", "09-07"),
        ("Australia/Lord_Howe", "04-06"),  # by half an hour
        ("Australia/Lord_Howe", "10-05"),
    ],
)
def test_a_repeating_schedule_fires_whenever_the_clock_matches(zone, day, hour):
    start = f"2030-{day}T00:00Z"
    first = datetime.fromisoformat(start).timestamp()
    clock = [datetime.fromtimestamp(first + 900 * n, ZoneInfo(zone)) for n in range(1, 300)]
    expected = [moment.isoformat() for moment in clock if hour in ("*", str(moment.hour))]
    found = firings(f"0 */15 {hour} * * *", start, len(expected), zone)
    assert [moment.isoformat() for moment in found] == expected


def test_the_default_zone_is_the_computers(monkeypatch):
    monkeypatch.setattr(tzlocal, "get_localzone", lambda: ZoneInfo("Asia/Tokyo"))
    assert Cron("@daily", None).next_after(0) == 15 * 3600


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "has 0 fields"),
        ("0 0 0 * * * 2030", "has 7 fields"),
        ("@reboot", "unknown cron macro"),
        ("60 * * * * *", "bad second"),
        ("0 */0 * * * *", "bad minute"),
        ("0 0 ? * * *", "bad hour"),
        ("0 0 0 32W * *", "bad day-of-month"),
        ("0 0 0 L-2, * *", "bad day-of-month"),
        ("0 0 0 * 13 *", "bad month"),
        ("0 0 0 * * MON#6", "bad day-of-week"),
        ("0 0 0 30 2 *", "bad day-of-month"),
        ("0 0 0 30W 2 *", "never fires"),
        ("0 0 0 30 2 MON", "never fires"),
        ("0," * 600 + "0 * * * * *", "at most 1000"),
    ],
)
def test_bad_expressions(text, words):
    with pytest.raises(ValueError, match=words):
        Cron(text, "UTC")


@pytest.mark.parametrize("zone", ["Mars/Base", "Europe", "", "../UTC", "x" * 300])
def test_bad_zones(zone):
    with pytest.raises(ValueError, match="unknown zone"):
        Cron("@daily", zone)
