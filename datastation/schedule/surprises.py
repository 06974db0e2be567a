"""What a crontab may say but its author seldom means."""

import re
from collections.abc import Iterator

from datastation.schedule.crontab import Crontab
from datastation.schedule.days import DaysOfMonth, MovingDay
from datastation.schedule.fields import HOURS, MINUTES

_SHORTEST_MONTH = {2: 28, 4: 30, 6: 30, 9: 30, 11: 30}


def surprises(crontab: Crontab) -> list[str]:
    if next(crontab.dates(), None) is None:
        return ["It never fires: the day that it names does not occur in those months and years."]
    return [*_too_often(crontab), *_uneven_steps(crontab), *_skipped_months(crontab)]


def _too_often(crontab: Crontab) -> Iterator[str]:
    if len(crontab.seconds) > 1:
        often = "every second" if len(crontab.seconds) == 60 else f"{len(crontab.seconds)} times"
        yield (
            f"It fires {often} in each minute that it names, because the first field is seconds. "
            f"For once in each, write '{_with_zero(crontab, 0)}'."
        )
    if crontab.fields[1] == "*" and "-" not in crontab.fields[2] and len(crontab.hours) < 24:
        yield (
            "It fires every minute in each hour that it names. "
            f"For once in each, write '{_with_zero(crontab, 1)}'."
        )


def _with_zero(crontab: Crontab, position: int) -> str:
    return " ".join("0" if place == position else text for place, text in enumerate(crontab.fields))


def _uneven_steps(crontab: Crontab) -> Iterator[str]:
    for field, text, cycle in ((MINUTES, crontab.fields[1], "hour"), (HOURS, crontab.fields[2], "day")):
        step = re.fullmatch(r"[*0-9]*/([0-9]+)", text)
        if step and (field.high + 1) % int(step[1]):
            yield (
                f"It does not always wait {step[1]} {field.name}: the count starts again each {cycle}. "
                f"For even gaps, use a step that divides {field.high + 1}."
            )


def _skipped_months(crontab: Crontab) -> Iterator[str]:
    match crontab.days:
        case DaysOfMonth((day, *_)) | MovingDay(day, from_end=False):
            if any(_SHORTEST_MONTH.get(month, 31) < day for month in crontab.months):
                yield f"It skips months that have no day {day}. For the last day of each month, write L."
