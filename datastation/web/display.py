"""Times and numbers as the pages write them."""

import json
import time
from datetime import date, datetime, timedelta
from typing import Any

from flask import request

from datastation.definitions.actions import ACTIONS
from datastation.web.current import zone

Instant = float | datetime


def local(instant: Instant) -> datetime:
    """In the installation's time zone."""
    if isinstance(instant, datetime):
        return instant.astimezone(zone())
    return datetime.fromtimestamp(instant, zone())


def moment(instant: Instant) -> str:
    """Such as "Today 06:00" or "Mar 4, 06:00"."""
    then, now = local(instant), local(time.time())
    if near := {-1: "Yesterday", 0: "Today", 1: "Tomorrow"}.get((then.date() - now.date()).days):
        return f"{near} {then:%H:%M}"
    year = "" if then.year == now.year else f" {then.year},"
    return f"{then:%b} {then.day},{year} {then:%H:%M}"


def exact(instant: Instant) -> str:
    return f"{local(instant):%Y-%m-%d %H:%M:%S %Z}"


def duration(seconds: float) -> str:
    if seconds < 0.05:
        return "< 0.1 s"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def number(count: int) -> str:
    return f"{count:,}"


def written(value: object) -> str:
    """An input or an output."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def action_words(action: dict[str, Any]) -> str:
    """Such as "Run a job: dues"."""
    title = ACTIONS[action["type"]].title
    subject = action.get("job") or action.get("name") or action.get("duration")
    return f"{title}: {subject}" if subject else title


def day_start(parameter: str, days_later: int = 0) -> float | None:
    """When the day that a date field names begins. None for an empty or impossible one."""
    try:
        day = date.fromisoformat(request.args.get(parameter, "")) + timedelta(days=days_later)
        return datetime(day.year, day.month, day.day, tzinfo=zone()).timestamp()
    except (ValueError, OverflowError):
        return None
