"""A job's schedules on its form: each in words, and the Schedule Builder."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time
from typing import Any, Literal

from datastation.contracts.errors import DefinitionError
from datastation.contracts.options import REQUIRED, Options, option
from datastation.contracts.validation import validated
from datastation.schedule import Schedule, builder
from datastation.web.forms.building import form_of_kinds
from datastation.web.forms.declared import Declared, Hints, Member
from datastation.web.forms.posted import Posted

_TIMES_SHOWN = 5
_SIX = time(6)


@dataclass(frozen=True)
class Outlook:
    words: str = ""
    times: list[datetime] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problem: str = ""


def outlook(expression: str, zone: str) -> Outlook:
    if not expression.strip():
        return Outlook()
    try:
        schedule = Schedule(expression, zone)
    except ValueError as error:
        return Outlook(problem=str(error))
    times = [due.astimezone(schedule.zone) for due in schedule.upcoming(datetime.now(UTC), _TIMES_SHOWN)]
    ended = [] if times else ["None of its times is still to come."]
    return Outlook(schedule.describe(), times, schedule.warnings() + ended)


class _Once(Options):
    day: date = option(REQUIRED, "On", "")
    at: time = option(_SIX, "At", "")

    def plan(self) -> builder.Plan:
        return builder.Once(datetime.combine(self.day, self.at))


class _Minutes(Options):
    minutes: int = option(15, "Every", "")
    at_minute: int = option(0, "From minute", "", ge=0, le=59)

    def plan(self) -> builder.Plan:
        return builder.EveryMinutes(self.minutes, self.at_minute)


class _Hours(Options):
    hours: int = option(1, "Every", "")
    start: time = option(time.min, "From", "")

    def plan(self) -> builder.Plan:
        return builder.EveryHours(self.hours, self.start)


class _Daily(Options):
    at: time = option(_SIX, "At", "")

    def plan(self) -> builder.Plan:
        return builder.Daily(self.at)


class _Weekly(Options):
    at: time = option(_SIX, "At", "")
    weekdays: list[Literal["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]] = option(["MON"], "On", "")

    def plan(self) -> builder.Plan:
        return builder.Weekly(tuple(self.weekdays), self.at)


class _Monthly(Options):
    day_of_month: int | Literal["last"] = option(1, "On day", "")
    at: time = option(_SIX, "At", "")

    def plan(self) -> builder.Plan:
        return builder.Monthly(self.day_of_month, self.at)


_PLANS = {
    "once": Member("Once", _Once),
    "minutes": Member("Every few minutes", _Minutes),
    "hours": Member("Every few hours", _Hours),
    "daily": Member("Daily", _Daily),
    "weekly": Member("Weekly", _Weekly),
    "monthly": Member("Monthly", _Monthly),
}
_HINTS: Hints = {
    "builder.minutes": {
        "choices": [(n, f"{n} minutes" if n > 1 else "minute") for n in builder.MINUTE_INTERVALS]
    },
    "builder.hours": {"choices": [(n, f"{n} hours" if n > 1 else "hour") for n in builder.HOUR_INTERVALS]},
    "builder.day_of_month": {"choices": [*((day, str(day)) for day in range(1, 32)), ("last", "The last")]},
}


def _entries(plan: builder.Plan | None) -> dict[str, Any]:
    match plan:
        case builder.Once(at):
            return {"type": "once", "day": at.date(), "at": at.time()}
        case builder.EveryMinutes(interval, at_minute):
            return {"type": "minutes", "minutes": interval, "at_minute": at_minute}
        case builder.EveryHours(interval, start):
            return {"type": "hours", "hours": interval, "start": start}
        case builder.Daily(clock):
            return {"type": "daily", "at": clock}
        case builder.Weekly(weekdays, clock):
            return {"type": "weekly", "weekdays": list(weekdays), "at": clock}
        case builder.Monthly(day, clock):
            return {"type": "monthly", "day_of_month": day, "at": clock}
    return {}


def _plan_of(expression: str) -> builder.Plan | None:
    with suppress(ValueError):
        return builder.from_expression(expression)
    return None


class Builder:
    """While it is open on a schedule, it writes that schedule's crontab into what was posted."""

    def __init__(self, posted: Posted) -> None:
        opened = posted.asked("build")
        self.cron = opened or posted.get("builder") or ""  # the name of the crontab's field
        expression = posted.get(self.cron) or ""
        plan = _plan_of(expression) if expression.strip() else builder.Daily(_SIX)
        own = Posted() if opened else posted
        picker = Declared(
            "", "Repeat", (), optional=plan is None, blank="Keep the crontab as it is", members=_PLANS
        )
        self.form = form_of_kinds(picker, _entries(plan), own, _HINTS, "builder")
        self.problem = ""
        if self.cron and self.form.model:
            self._write(posted, expression)
        if posted.action == "close-builder" and not self.problem:
            self.cron = ""

    def _write(self, posted: Posted, expression: str) -> None:
        assert self.form.model
        entered = {key: value for key, value in self.form.entered.items() if key != "type"}
        try:
            chosen: Any = validated(self.form.model, entered)
            built = chosen.plan().expression()
        except DefinitionError:
            self.problem = "Complete the Schedule Builder's fields."
        except ValueError as error:
            self.problem = str(error)
        else:
            if _plan_of(built) != _plan_of(expression) or _plan_of(built) is None:
                posted.set(self.cron, built)
