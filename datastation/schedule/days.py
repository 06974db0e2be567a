"""The two day fields. Each rule picks days from a month, given the weekday of its 1st and its length."""

import re
from typing import NamedTuple

from datastation.schedule.fields import DAY, WEEKDAY

SUNDAY, SATURDAY = 1, 7


def _weekday(day: int, opens_on: int) -> int:
    return (opens_on + day - 2) % 7 + 1


class DaysOfMonth(NamedTuple):
    """`1,15`"""

    days: tuple[int, ...]

    def pick(self, opens_on: int, length: int) -> list[int]:
        return [day for day in self.days if day <= length]


class MovingDay(NamedTuple):
    """`L`, `L-3`, `15W`, `LW`: the day, or the number of days before the last one."""

    number: int
    from_end: bool
    nearest_weekday: bool

    def pick(self, opens_on: int, length: int) -> list[int]:
        day = length - self.number if self.from_end else self.number
        if not 1 <= day <= length:
            return []
        if self.nearest_weekday and _weekday(day, opens_on) == SATURDAY:
            return [day + 2 if day == 1 else day - 1]
        if self.nearest_weekday and _weekday(day, opens_on) == SUNDAY:
            return [day - 2 if day == length else day + 1]
        return [day]


class Weekdays(NamedTuple):
    """`MON-FRI`"""

    weekdays: tuple[int, ...]

    def pick(self, opens_on: int, length: int) -> list[int]:
        return [day for day in range(1, length + 1) if _weekday(day, opens_on) in self.weekdays]


class NthWeekday(NamedTuple):
    """`FRI#3`, or `FRIL` where `nth` is None."""

    weekday: int
    nth: int | None

    def pick(self, opens_on: int, length: int) -> list[int]:
        days = Weekdays((self.weekday,)).pick(opens_on, length)
        return days[-1:] if self.nth is None else days[self.nth - 1 : self.nth]


DayRule = DaysOfMonth | MovingDay | Weekdays | NthWeekday


def day_of_month_rule(text: str) -> DayRule:
    if match := re.fullmatch(r"L(?:-([0-9]+))?(W?)", text):
        before = int(match[1] or 0)
        if before > 30:
            raise DAY.error(f"'{text}' goes back too far: the most is L-30")
        return MovingDay(before, from_end=True, nearest_weekday=bool(match[2]))
    if match := re.fullmatch(r"([0-9]+)W", text):
        return MovingDay(DAY.value(match[1]), from_end=False, nearest_weekday=True)
    if "L" in text or "W" in text:
        raise DAY.error(f"'{text}' is not understood: L and W stand alone, as in L, L-3, LW or 15W")
    return DaysOfMonth(DAY.values(text))


def day_of_week_rule(text: str) -> DayRule:
    if text == "L":
        return Weekdays((SATURDAY,))
    if match := re.fullmatch(r"(\w+)(?:L|#([1-5]))", text):
        return NthWeekday(WEEKDAY.value(match[1]), int(match[2]) if match[2] else None)
    if "L" in text or "#" in text:
        raise WEEKDAY.error(
            f"'{text}' is not understood: L and #1 to #5 follow a single day, as in FRIL or FRI#3"
        )
    return Weekdays(WEEKDAY.values(text))
