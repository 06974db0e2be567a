"""A crontab in a time zone: the instants at which it fires, across changes of the clock."""

from bisect import bisect_left
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from typing import Literal
from zoneinfo import ZoneInfo

from datastation.schedule.crontab import parse
from datastation.schedule.fields import YEAR
from datastation.schedule.surprises import surprises
from datastation.schedule.words import describe

Standing = Literal["active", "draft", "ended"]

DRAFT_YEARS = 10
_SECOND = timedelta(seconds=1)
_DATES_COMPARED = 500  # enough for even a monthly rule to meet every shape of month


class Schedule:
    """Times come back in UTC, where they compare correctly even in a repeated hour."""

    def __init__(self, expression: str, zone: str) -> None:
        self._crontab = parse(expression)
        self.expression = " ".join(expression.split())
        try:
            self.zone = ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"'{zone}' is not an IANA time zone such as America/Chicago.") from None

    def __repr__(self) -> str:
        return f"Schedule({self.expression!r}, {self.zone.key!r})"

    def next_after(self, after: datetime) -> datetime | None:
        """The first time strictly later than `after`, or None once the schedule has ended."""
        if after.utcoffset() is None:
            raise ValueError("The time needs a zone, as in datetime.now(UTC).")
        if after.year > YEAR.high + 1:
            return None
        local = after.astimezone(UTC).astimezone(self.zone).replace(microsecond=0)
        if _set_back(local):
            return self._next_from_repeated_hour(local)
        return self._next_in_first_pass(local.replace(tzinfo=None))

    def upcoming(self, after: datetime, count: int) -> list[datetime]:
        """The next `count` times, or fewer if the schedule ends."""
        times: list[datetime] = []
        while len(times) < count and (due := self.next_after(times[-1] if times else after)):
            times.append(due)
        return times

    def describe(self) -> str:
        return describe(self._crontab)

    def warnings(self) -> list[str]:
        """Sentences on what is allowed but seldom meant."""
        return surprises(self._crontab)

    def standing(self, now: datetime) -> Standing:
        """A draft names only years far ahead: the usual way to park a job."""
        due = self.next_after(now)
        if due is None:
            return "ended"
        parked = not self._crontab.every_year and due.astimezone(self.zone).year > now.year + DRAFT_YEARS
        return "draft" if parked else "active"

    def shortest_gap(self) -> timedelta | None:
        """The least time on the wall clock between two runs; None if there are never two."""
        dates = list(islice(self._crontab.dates(), _DATES_COMPARED))
        if not dates:
            return None
        day = [datetime.combine(dates[0], clock) for clock in self._crontab.times()]
        gaps = [later - earlier for earlier, later in pairwise(day)]
        gaps += [later - earlier - (day[-1] - day[0]) for earlier, later in pairwise(dates)]
        return min(gaps, default=None)

    def _next_in_first_pass(self, wall: datetime) -> datetime | None:
        if (found := self._crontab.next_after(wall)) is None:
            return None
        local = found.replace(tzinfo=self.zone)
        skipped = _set_back(local) < timedelta(0)
        return _clock_change(local) if skipped else local.astimezone(UTC)

    def _next_from_repeated_hour(self, local: datetime) -> datetime | None:
        """Only a schedule that names all 24 hours fires in the second pass too."""
        change = _clock_change(local)
        opens = change.astimezone(self.zone).replace(tzinfo=None)
        closes = opens + _set_back(local)
        wall = local.replace(tzinfo=None)
        if not local.fold:
            due = self._next_in_first_pass(wall)
            if due and due < change:
                return due
            wall = opens - _SECOND
        if len(self._crontab.hours) == 24 and (again := self._crontab.next_after(wall)) and again < closes:
            return change + (again - opens)
        return self._next_in_first_pass(closes - _SECOND)


def _both_readings(local: datetime) -> tuple[datetime, datetime]:
    return local.replace(fold=0).astimezone(UTC), local.replace(fold=1).astimezone(UTC)


def _set_back(local: datetime) -> timedelta:
    """Positive for a wall time that comes twice, negative for one that is skipped, else zero."""
    first, second = _both_readings(local)
    return second - first


def _clock_change(local: datetime) -> datetime:
    """The instant of the change that repeats or skips this wall time."""
    before, after = sorted(_both_readings(local))
    new_offset = after.astimezone(local.tzinfo).utcoffset()

    def changed(seconds: int) -> bool:
        return (before + seconds * _SECOND).astimezone(local.tzinfo).utcoffset() == new_offset

    return before + bisect_left(range((after - before) // _SECOND), True, key=changed) * _SECOND
