"""The fields of a crontab, and the lists, ranges and steps that all of them take."""

import re
from typing import NamedTuple

_TERM = re.compile(r"(?:\*|(?P<first>[A-Z0-9]+)(?:-(?P<last>[A-Z0-9]+))?)?(?:/(?P<step>[0-9]+))?")


class Field(NamedTuple):
    name: str
    low: int
    high: int
    longest_step: int
    names: tuple[str, ...] = ()
    wraps: bool = True

    def error(self, problem: str) -> ValueError:
        return ValueError(f"In the {self.name} field, {problem}.")

    def values(self, text: str) -> tuple[int, ...]:
        """What a list such as `1,10-20/5` stands for, in order."""
        return tuple(sorted({value for term in text.split(",") for value in self._term(term)}))

    def value(self, text: str) -> int:
        if text in self.names:
            return self.low + self.names.index(text)
        if text.isascii() and text.isdigit() and self.low <= int(text) <= self.high:
            return int(text)
        raise self.error(f"'{text}' is not allowed: write {self._allowed()}")

    def _allowed(self) -> str:
        if self.names:
            return f"a number from {self.low} ({self.names[0]}) to {self.high}, or a three-letter name"
        return f"a number from {self.low} to {self.high}"

    def _term(self, term: str) -> list[int]:
        if not term:
            raise self.error("a comma has no value beside it: remove the comma")
        if term == "?":
            raise self.error("'?' is not allowed: it stands alone in one day field. Write * for every value")
        if not (match := _TERM.fullmatch(term)):
            raise self.error(
                f"'{term}' is not understood: write *, {self._allowed()}, a range (a-b) or a step (a/n)"
            )
        step = int(match["step"] or 1)
        if not 1 <= step <= self.longest_step:
            raise self.error(
                f"the step in '{term}' must be from 1 to {self.longest_step}: "
                "for a longer interval, put a step in a larger field"
            )
        first, last = self._ends(match)
        size = self.high - self.low + 1
        if last < first:
            if not self.wraps:
                raise self.error(f"'{term}' runs backwards: write {last}-{first}")
            last += size
        return [self.low + (value - self.low) % size for value in range(first, last + 1, step)]

    def _ends(self, match: re.Match[str]) -> tuple[int, int]:
        if not match["first"]:
            return self.low, self.high
        first = self.value(match["first"])
        if not match["last"]:
            return first, self.high if match["step"] else first
        last = self.value(match["last"])
        if match["first"].isdigit() != match["last"].isdigit():
            raise self.error(f"'{match[0]}' mixes a name and a number: write {first}-{last}")
        return first, last


WEEKDAY_NAMES = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
MONTH_NAMES = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")

SECONDS = Field("seconds", 0, 59, 59)
MINUTES = Field("minutes", 0, 59, 59)
HOURS = Field("hours", 0, 23, 23)
DAY = Field("day-of-month", 1, 31, 31)
MONTH = Field("month", 1, 12, 12, MONTH_NAMES)
WEEKDAY = Field("day-of-week", 1, 7, 7, WEEKDAY_NAMES)
YEAR = Field("year", 1970, 2199, 229, wraps=False)


def runs(values: tuple[int, ...]) -> list[tuple[int, int]]:
    """The first and last value of each unbroken run in ordered values."""
    firsts = [value for value in values if value - 1 not in values]
    lasts = [value for value in values if value + 1 not in values]
    return list(zip(firsts, lasts, strict=True))


def as_list(values: tuple[int, ...]) -> str:
    """Ordered values as a field's text: `2-6,9`."""
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs(values))


def even_step(values: tuple[int, ...], field: Field) -> int | None:
    """The interval at which two or more values come round without a hitch: 15 for 5,20,35,50."""
    step, rest = divmod(field.high - field.low + 1, len(values))
    even = len(values) > 1 and not rest and values == tuple(range(values[0], field.high + 1, step))
    return step if even else None
