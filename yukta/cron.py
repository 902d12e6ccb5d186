"""Cron expressions: Spring's six fields, or crontab's five."""

import calendar
import re
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo

from cronsim import CronSim, CronSimError

_MAX_LENGTH = 1000
_MACROS = {
    "@YEARLY": "0 0 0 1 1 *",
    "@ANNUALLY": "0 0 0 1 1 *",
    "@MONTHLY": "0 0 0 1 * *",
    "@WEEKLY": "0 0 0 * * SUN",
    "@DAILY": "0 0 0 * * *",
    "@MIDNIGHT": "0 0 0 * * *",
    "@HOURLY": "0 0 * * * *",
}
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_DAYS_BEFORE_LAST = re.compile(r"L-([12]?[0-9]|30)")
_NEAREST_WEEKDAY = re.compile(r"(0?[1-9]|[12][0-9]|3[01])W")
_EVERY_MINUTE, _EVERY_HOUR = re.compile(r"\*|0/|0-59"), re.compile(r"\*|0/|0-23")
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


class Cron:
    """The times that *text* names in the IANA time *zone*; None is this computer's zone.

    Six fields start with the second, and a day must match both day fields, as in Spring. Five
    start with the minute, and a day may match either if both are restricted, as in crontab. Both
    take lists, ranges, steps, names, `?`, `L`, `W` and `#`. Macros such as `@daily` work too.

    A fixed time of day fires once when clocks go back, and just after the gap when they skip it.
    With `*` for the minute or the hour, it fires whenever the clock shows a matching time.

    Raises `ValueError` for a bad expression or zone, and for an expression that never fires.
    """

    def __init__(self, text: str, zone: str | None = None) -> None:
        self.text, self.zone = text, _find_zone(zone)
        fields = _split(text)
        self._is_spring = len(fields) == 6
        second, minute, hour, day, month, weekday = fields if self._is_spring else ("0", *fields)
        self._days_before_last: set[int] = set()
        self._nearest_weekdays: set[int] = set()
        day, weekday = ("*" if field == "?" else field for field in (day, weekday))
        self._needs_both_days = self._is_spring or "*" in (day[0], weekday[0])
        plain_days = [term for term in day.split(",") if not self._take_special_day(term)]
        if "" in plain_days:
            raise ValueError(f"bad day-of-month in the cron expression {text!r}")
        self._has_plain_days = bool(plain_days)
        weekday = ",".join(map(self._translate_weekday, weekday.split(",")))
        self._five_fields = f"{minute} {hour} {','.join(plain_days or ['*'])} {month} {weekday}"
        self._is_time_of_day = not (_EVERY_MINUTE.match(minute) or _EVERY_HOUR.match(hour))
        try:
            self._seconds = sorted(CronSim(f"{second} * * * *", _ANY_TIME).minutes)
        except CronSimError:
            raise ValueError(f"bad second in the cron expression {text!r}") from None
        try:
            fires = next(_Minutes(self, _ANY_TIME), None) is not None
        except CronSimError as error:
            raise ValueError(f"{str(error).lower()} in the cron expression {text!r}") from None
        if not fires:
            raise ValueError(f"the cron expression {text!r} never fires")

    def __repr__(self) -> str:
        return f"Cron({self.text!r}, {str(self.zone)!r})"

    def next_after(self, epoch_seconds: float) -> float | None:
        """The first time later than *epoch_seconds*, or None if there is none in 50 years."""
        folds = (0,) if self._is_time_of_day else (0, 1)
        times = (self._next_in_fold(epoch_seconds, fold) for fold in folds)
        return min((time for time in times if time is not None), default=None)

    def _next_in_fold(self, after: float, fold: int) -> float | None:
        """The next time, taking the first (0) or second (1) pass of an hour that repeats."""
        # cronsim searches wall time only: given a zone, it fires six fields twice in a repeated
        # hour, and loses times when clocks change at midnight or by half an hour.
        before = datetime.fromtimestamp(after // 60 * 60 - 1, self.zone)
        if fold:
            before = before.astimezone(timezone(before.replace(fold=1).utcoffset() or timedelta()))
        for wall_time in _Minutes(self, before.replace(tzinfo=None)):
            minute = wall_time.replace(tzinfo=self.zone)
            if _is_skipped(minute) and not self._is_time_of_day:
                continue
            while _is_skipped(minute):
                minute += timedelta(minutes=1)
            start = minute.replace(fold=fold).timestamp()
            for second in self._seconds:
                if start + second > after:
                    return start + second
        return None

    def _take_special_day(self, term: str) -> bool:
        """Note a day of the month that cronsim cannot read; false if *term* is not one."""
        if match := _DAYS_BEFORE_LAST.fullmatch(term):
            self._days_before_last.add(int(match[1]))
        elif match := _NEAREST_WEEKDAY.fullmatch(term):
            self._nearest_weekdays.add(int(match[1]))
        return match is not None

    def _is_special_day(self, day: date) -> bool:
        last = calendar.monthrange(day.year, day.month)[1]
        return last - day.day in self._days_before_last or any(
            wanted <= last and _nearest_weekday(day.replace(day=wanted), last) == day.day
            for wanted in self._nearest_weekdays
        )

    def _translate_weekday(self, term: str) -> str:
        if term.endswith("L") and term[:-1] in _WEEKDAYS:
            return f"{_WEEKDAYS.index(term[:-1])}L"
        if self._is_spring and term.startswith("*/"):  # its week starts on Monday
            return f"1-7{term[1:]}"
        # In a range, Sunday is the first day at the start and the last day at the end.
        term = re.sub(r"^7-(?!7|SUN)", "0-", term)
        return term if term.startswith(("SUN-", "0-")) else term.replace("-SUN", "-7")


class _Minutes(CronSim):
    """cronsim's search for matching minutes, with our rule for days."""

    def __init__(self, cron: Cron, start: datetime) -> None:
        super().__init__(cron._five_fields, start)
        self._cron = cron

    def match_day(self, d: date) -> bool:
        cron = self._cron
        by_month = (cron._has_plain_days and self.match_dom(d)) or cron._is_special_day(d)
        if cron._needs_both_days:
            return by_month and self.match_dow(d)
        return by_month or self.match_dow(d)


def _split(text: str) -> list[str]:
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"a cron expression has at most {_MAX_LENGTH} characters")
    written = text.strip().upper()
    if written.startswith("@") and written not in _MACROS:
        raise ValueError(f"unknown cron macro {text!r}; use one of {', '.join(_MACROS).lower()}")
    fields = _MACROS.get(written, written).split()
    if len(fields) not in (5, 6):
        raise ValueError(
            f"the cron expression {text!r} has {len(fields)} fields; expected second, minute, hour,"
            " day of month, month and day of week"
        )
    return fields


def _is_skipped(moment: datetime) -> bool:
    # PEP 495: only inside a gap is the first reading of a wall time the later one.
    return moment.replace(fold=0).timestamp() > moment.replace(fold=1).timestamp()


def _nearest_weekday(day: date, last: int) -> int:
    """The day from Monday to Friday that is nearest to *day* within its month."""
    if day.weekday() == calendar.SATURDAY:
        return day.day - 1 if day.day > 1 else 3
    if day.weekday() == calendar.SUNDAY:
        return day.day + 1 if day.day < last else last - 2
    return day.day


def _find_zone(name: str | None) -> tzinfo:
    import zoneinfo

    import tzlocal

    try:
        return tzlocal.get_localzone() if name is None else zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        fault = "cannot tell this computer's zone" if name is None else f"unknown zone {name!r:.80}"
        raise ValueError(f"{fault}; give an IANA name such as Europe/Paris or UTC") from None
