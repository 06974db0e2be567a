"""A crontab in words.

cron-descriptor words the time of day. It fails on some of Quartz's day rules and misleads on others
("every 3 days of the week"), so the days are worded here, from the parsed values.
"""

from collections.abc import Callable, Sequence
from itertools import islice

from datastation.schedule.crontab import Crontab
from datastation.schedule.days import DayRule, DaysOfMonth, MovingDay, NthWeekday, Weekdays
from datastation.schedule.fields import HOURS, MINUTES, SECONDS, YEAR, Field, as_list, even_step, runs

# The calendar module's names follow the machine's locale; the rest of the sentence does not.
_WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
_NTH = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", None: "last"}
_TIMES_LISTED = 4


def describe(crontab: Crontab) -> str:
    times = [
        clock.isoformat("seconds" if clock.second else "minutes")
        for clock in islice(crontab.times(), _TIMES_LISTED + 1)
    ]
    listed = len(times) <= _TIMES_LISTED
    parts = [
        f"At {_joined(times)}" if listed else _time_pattern(crontab),
        ("every day" if listed else "") if crontab.every_day else _days(crontab.days),
        f"in {_spans(crontab.months, lambda month: _MONTHS[month - 1])}" if len(crontab.months) < 12 else "",
        "" if crontab.every_year else _years(crontab.years),
    ]
    return ", ".join(part for part in parts if part)


def _joined(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]


def _time_pattern(crontab: Crontab) -> str:
    from cron_descriptor import Options, get_description

    options = Options()
    options.use_24hour_time_format = True
    options.locale_code = "en_US"
    fields = [
        _plain(crontab.seconds, SECONDS),
        _plain(crontab.minutes, MINUTES),
        _plain(crontab.hours, HOURS),
    ]
    return str(get_description(" ".join([*fields, "* * ?"]), options))


def _plain(values: tuple[int, ...], field: Field) -> str:
    """A step only where it is a true interval, so that `0/45` is not called "every 45 minutes"."""
    if step := even_step(values, field):
        return "*" if step == 1 else f"{values[0]}/{step}"
    return as_list(values) if len(runs(values)) == 1 else ",".join(map(str, values))


def _days(rule: DayRule) -> str:
    match rule:
        case DaysOfMonth(days):
            return f"on {'days' if len(days) > 1 else 'day'} {_spans(days, str)} of the month"
        case Weekdays(weekdays):
            return f"on {_spans(weekdays, lambda weekday: _WEEKDAYS[weekday - 1])}"
        case NthWeekday(weekday, nth):
            return f"on the {_NTH[nth]} {_WEEKDAYS[weekday - 1]} of the month"
        case MovingDay():
            return f"{_moving_day(rule)} of the month"


def _moving_day(rule: MovingDay) -> str:
    if not rule.from_end:
        return f"on the weekday nearest day {rule.number}"
    if not rule.number:
        return "on the last weekday" if rule.nearest_weekday else "on the last day"
    before = f"{rule.number} {'days' if rule.number > 1 else 'day'} before the last day"
    return f"on the weekday nearest {before}" if rule.nearest_weekday else before


def _years(years: tuple[int, ...]) -> str:
    if len(years) > 3:
        step = years[1] - years[0]
        if years == tuple(range(years[0], YEAR.high + 1, step)):
            return f"every {step} years from {years[0]}" if step > 1 else f"from {years[0]} on"
    return f"in {_spans(years, str)}"


def _spans(values: tuple[int, ...], name: Callable[[int], str]) -> str:
    words: list[str] = []
    for first, last in runs(values):
        if last - first > 1:
            words.append(f"{name(first)} through {name(last)}")
        else:
            words.extend(name(value) for value in range(first, last + 1))
    return _joined(words)
