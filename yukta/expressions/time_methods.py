"""The `java.time` methods of a timestamp. Units, zones and other instants are given as text."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import partial
from typing import Any

from yukta.expressions.errors import EvaluationError
from yukta.expressions.operators import divide, to_string
from yukta.expressions.values import whole_number

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NANOS_IN = {
    "NANOS": 1,
    "MICROS": 10**3,
    "MILLIS": 10**6,
    "SECONDS": 10**9,
    "MINUTES": 60 * 10**9,
    "HOURS": 3600 * 10**9,
    "HALF_DAYS": 43_200 * 10**9,
    "DAYS": 86_400 * 10**9,
}
_WEEKDAYS = ("MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY")


def _unit(name: Any) -> int:
    if to_string(name) not in _NANOS_IN:
        raise EvaluationError(f"the unit of time must be one of {', '.join(_NANOS_IN)}")
    return _NANOS_IN[name]


def _nanos(moment: Any) -> int:
    """Count from the epoch to a timestamp, or to its ISO text."""
    try:
        parsed = moment if isinstance(moment, datetime) else datetime.fromisoformat(moment)
        return (parsed - _EPOCH) // timedelta(microseconds=1) * 1000
    except (TypeError, ValueError):
        raise EvaluationError("expected a timestamp, or ISO text with a zone") from None


def _shift(sign: int, moment: datetime, amount: Any, unit: Any) -> datetime:
    span = timedelta(microseconds=sign * whole_number(amount) * _unit(unit) // 1000)
    # A day is a day on the zone's calendar, however many hours it has.
    if unit == "DAYS":
        return moment + span
    return (moment.astimezone(UTC) + span).astimezone(moment.tzinfo)


def _shift_by(sign: int, unit: str) -> Callable[..., datetime]:
    return lambda moment, amount: _shift(sign, moment, amount, unit)


def _truncated(moment: datetime, unit: Any) -> datetime:
    excess = _nanos(moment.replace(tzinfo=UTC)) % _unit(unit)
    return (moment - timedelta(microseconds=excess // 1000)).replace(fold=moment.fold)


def _zone(name: str) -> tzinfo | None:
    from zoneinfo import ZoneInfo

    try:
        if name.startswith(("+", "-")) or name == "Z":
            return datetime.strptime(name, "%z").tzinfo
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise EvaluationError("the time zone is not known") from None


def _in_zone(moment: datetime, zone: Any) -> datetime:
    return moment.astimezone(_zone(to_string(zone)))


def _compare_to(moment: datetime, other: Any) -> int:
    gap = _nanos(moment) - _nanos(other)
    return (gap > 0) - (gap < 0)


TIME_METHODS: dict[str, Callable[..., Any]] = {
    "toEpochMilli": lambda moment: _nanos(moment) // 10**6,
    "getEpochSecond": lambda moment: _nanos(moment) // 10**9,
    "toEpochSecond": lambda moment: _nanos(moment) // 10**9,
    "getNano": lambda moment: moment.microsecond * 1000,
    "isAfter": lambda moment, other: _compare_to(moment, other) > 0,
    "isBefore": lambda moment, other: _compare_to(moment, other) < 0,
    "compareTo": _compare_to,
    "until": lambda moment, end, unit: divide(_nanos(end) - _nanos(moment), _unit(unit)),
    "truncatedTo": _truncated,
    "plus": partial(_shift, 1),
    "minus": partial(_shift, -1),
    **{
        verb + unit: _shift_by(sign, unit.upper())
        for verb, sign in (("plus", 1), ("minus", -1))
        for unit in ("Nanos", "Millis", "Seconds", "Minutes", "Hours", "Days")
    },
    "atZone": _in_zone,
    "atOffset": _in_zone,
    "toInstant": lambda moment: moment.astimezone(UTC),
    "toLocalDate": lambda moment: moment.date().isoformat(),
    "getYear": lambda moment: moment.year,
    "getMonthValue": lambda moment: moment.month,
    "getDayOfMonth": lambda moment: moment.day,
    "getDayOfYear": lambda moment: moment.timetuple().tm_yday,
    "getDayOfWeek": lambda moment: _WEEKDAYS[moment.weekday()],
    "getHour": lambda moment: moment.hour,
    "getMinute": lambda moment: moment.minute,
    "getSecond": lambda moment: moment.second,
}
