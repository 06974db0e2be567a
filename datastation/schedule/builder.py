"""The Schedule Builder: the simple schedules that a form can show, to and from a crontab."""

from dataclasses import dataclass
from datetime import datetime, time
from typing import Literal

from datastation.schedule.crontab import Crontab, parse
from datastation.schedule.days import DaysOfMonth, MovingDay, Weekdays
from datastation.schedule.fields import HOURS, MINUTES, WEEKDAY_NAMES, Field, even_step

# Quartz starts its count again each hour or day, so only these come round evenly.
MINUTE_INTERVALS = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)
HOUR_INTERVALS = (1, 2, 3, 4, 6, 8, 12)


@dataclass(frozen=True)
class Once:
    at: datetime  # on the job's wall clock

    def expression(self) -> str:
        return _checked(f"{_clock(self.at.time())} {self.at.day} {self.at.month} ? {self.at.year}")


@dataclass(frozen=True)
class EveryMinutes:
    interval: int
    at_minute: int = 0  # any one of the minutes at which it fires

    def expression(self) -> str:
        return _checked(f"0 {_step(self.at_minute, self.interval, MINUTE_INTERVALS, MINUTES)} * * * ? *")


@dataclass(frozen=True)
class EveryHours:
    interval: int
    at: time = time.min  # any one of the times at which it fires

    def expression(self) -> str:
        hours = _step(self.at.hour, self.interval, HOUR_INTERVALS, HOURS)
        return _checked(f"{self.at.second} {self.at.minute} {hours} * * ? *")


@dataclass(frozen=True)
class Daily:
    at: time

    def expression(self) -> str:
        return f"{_clock(self.at)} * * ? *"


@dataclass(frozen=True)
class Weekly:
    weekdays: tuple[str, ...]  # of WEEKDAY_NAMES
    at: time

    def expression(self) -> str:
        if not self.weekdays:
            raise ValueError("Choose at least one day of the week.")
        return _checked(f"{_clock(self.at)} ? * {','.join(self.weekdays)} *")


@dataclass(frozen=True)
class Monthly:
    day: int | Literal["last"]
    at: time

    def expression(self) -> str:
        return _checked(f"{_clock(self.at)} {'L' if self.day == 'last' else self.day} * ? *")


Plan = Once | EveryMinutes | EveryHours | Daily | Weekly | Monthly


def _checked(expression: str) -> str:
    parse(expression)
    return expression


def _clock(at: time) -> str:
    return f"{at.second} {at.minute} {at.hour}"


def _step(at: int, interval: int, intervals: tuple[int, ...], field: Field) -> str:
    if interval not in intervals:
        raise ValueError(
            f"Every {interval} {field.name} does not come round evenly: "
            f"choose one of {', '.join(map(str, intervals))}."
        )
    return "*" if interval == 1 else f"{at % interval}/{interval}"


def from_expression(expression: str) -> Plan | None:
    """The plan that fires at exactly the same times, or None. A bad expression is a ValueError."""
    crontab = parse(expression)
    if len(crontab.seconds) > 1:
        return None
    at = next(crontab.times())
    once_a_day = len(crontab.minutes) == len(crontab.hours) == 1
    if not crontab.every_year or len(crontab.months) < 12:
        return _once(crontab, at) if once_a_day else None
    if crontab.every_day:
        return Daily(at) if once_a_day else _interval(crontab, at)
    return _weekly_or_monthly(crontab, at) if once_a_day else None


def _once(crontab: Crontab, at: time) -> Once | None:
    dates = crontab.dates()
    first = next(dates, None)
    return Once(datetime.combine(first, at)) if first and next(dates, None) is None else None


def _interval(crontab: Crontab, at: time) -> EveryMinutes | EveryHours | None:
    if len(crontab.minutes) == 1:
        hours = even_step(crontab.hours, HOURS)
        return EveryHours(hours, at) if hours else None
    minutes = even_step(crontab.minutes, MINUTES)
    return (
        EveryMinutes(minutes, at.minute) if minutes and len(crontab.hours) == 24 and not at.second else None
    )


def _weekly_or_monthly(crontab: Crontab, at: time) -> Weekly | Monthly | None:
    match crontab.days:
        case Weekdays(weekdays):
            return Weekly(tuple(WEEKDAY_NAMES[weekday - 1] for weekday in weekdays), at)
        case DaysOfMonth((day,)):
            return Monthly(day, at)
        case MovingDay(0, from_end=True, nearest_weekday=False):
            return Monthly("last", at)
    return None
