"""A parsed Quartz expression, and the times on the wall clock that it names."""

from bisect import bisect_left
from calendar import monthrange
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple

from datastation.schedule.days import DayRule, day_of_month_rule, day_of_week_rule
from datastation.schedule.fields import DAY, HOURS, MINUTES, MONTH, SECONDS, WEEKDAY, YEAR
from datastation.schedule.unix import quartz_equivalents

LONGEST = 1000
_EVERY_YEAR = tuple(range(YEAR.low, YEAR.high + 1))


class Crontab(NamedTuple):
    fields: tuple[str, ...]
    """Always seven, in capitals."""
    seconds: tuple[int, ...]
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    days: DayRule
    months: tuple[int, ...]
    years: tuple[int, ...]

    @property
    def every_year(self) -> bool:
        return len(self.years) == len(_EVERY_YEAR)

    @property
    def every_day(self) -> bool:
        return len(self.days.pick(opens_on=1, length=31)) == 31

    def dates(self, start: date = date.min) -> Iterator[date]:
        """The dates on which it fires, from `start` on."""
        for year in _from(self.years, start.year):
            for month in _from(self.months, start.month if year == start.year else 1):
                after_monday, length = monthrange(year, month)
                for day in self.days.pick((after_monday + 1) % 7 + 1, length):
                    if (found := date(year, month, day)) >= start:
                        yield found

    def times(self, start: time = time.min) -> Iterator[time]:
        """The times of day at which it fires, from `start` on."""
        for hour in _from(self.hours, start.hour):
            for minute in _from(self.minutes, start.minute if hour == start.hour else 0):
                same_minute = (hour, minute) == (start.hour, start.minute)
                for second in _from(self.seconds, start.second if same_minute else 0):
                    yield time(hour, minute, second)

    def next_after(self, wall: datetime) -> datetime | None:
        start = wall + timedelta(seconds=1)
        for day in self.dates(start.date()):
            for clock in self.times(start.time() if day == start.date() else time.min):
                return datetime.combine(day, clock)
        return None


def _from(ordered: tuple[int, ...], lowest: int) -> tuple[int, ...]:
    return ordered[bisect_left(ordered, lowest) :]


@lru_cache(maxsize=1024)
def parse(expression: str) -> Crontab:
    """Raises a ValueError that names the field and the fix."""
    if len(expression) > LONGEST:
        raise ValueError(f"A crontab has at most {LONGEST} characters: use ranges (a-b) and steps (a/n).")
    fields = expression.upper().split()
    if len(fields) not in (6, 7):
        raise ValueError(_wrong_count(fields))
    seconds, minutes, hours, _, month, _, year = seven = (*fields, "*")[:7]
    return Crontab(
        seven,
        SECONDS.values(seconds),
        MINUTES.values(minutes),
        HOURS.values(hours),
        _day_rule(fields),
        MONTH.values(month),
        _EVERY_YEAR if year == "*" else YEAR.values(year),
    )


def _day_rule(fields: list[str]) -> DayRule:
    day, weekday = fields[3], fields[5]
    if (day == "?") != (weekday == "?"):
        return day_of_week_rule(weekday) if day == "?" else day_of_month_rule(day)

    def written(day: str, weekday: str) -> str:
        return "'" + " ".join([*fields[:3], day, fields[4], weekday, *fields[6:]]) + "'"

    if day == "?":
        fix = f"{written('*', '?')} for every day"
    elif weekday == "*":
        fix = written(day, "?")
    elif day == "*":
        fix = written("?", weekday)
    else:
        fix = f"{written(day, '?')} or {written('?', weekday)}"
    raise ValueError(f"Exactly one of the {DAY.name} and {WEEKDAY.name} fields must be '?': write {fix}.")


def _wrong_count(fields: list[str]) -> str:
    if equivalents := _valid_equivalents(" ".join(fields)):
        return (
            "This is a Unix crontab. A Quartz crontab starts with a seconds field, has '?' in one day field "
            f"and counts Sunday as 1: write {'the two schedules ' if len(equivalents) > 1 else ''}"
            + " and ".join(f"'{equivalent}'" for equivalent in equivalents)
            + "."
        )
    return (
        f"A Quartz crontab has 6 or 7 fields with spaces between them, and this has {len(fields)}: write "
        "seconds, minutes, hours, day-of-month, month, day-of-week and, if wanted, year, "
        "as in '0 0 6 * * ?' for 06:00 every day."
    )


def _valid_equivalents(unix: str) -> list[str]:
    try:
        return [equivalent for equivalent in quartz_equivalents(unix) if parse(equivalent)]
    except ValueError:
        return []
