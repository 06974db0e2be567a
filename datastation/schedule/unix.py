"""The Quartz expressions that mean the same as a Unix crontab."""

from datastation.schedule.fields import WEEKDAY, WEEKDAY_NAMES, Field, as_list

_UNIX_WEEKDAY = Field(WEEKDAY.name, 0, 7, 7, WEEKDAY_NAMES)  # 0 and 7 are both Sunday
_SHORTHANDS = {
    "@HOURLY": "0 * * * *",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@WEEKLY": "0 0 * * 0",
    "@MONTHLY": "0 0 1 * *",
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
}


def quartz_equivalents(expression: str) -> list[str]:
    """None, one, or two where Unix would fire on either of two day fields."""
    fields = _SHORTHANDS.get(expression, expression).split()
    if len(fields) != 5 or "?" in fields:
        return []
    minutes, hours, day, month, weekday = fields
    by_day = f"0 {minutes} {hours} {day} {month} ?"
    if weekday == "*":
        return [by_day]
    by_weekday = f"0 {minutes} {hours} ? {month} {_renumbered(weekday)}"
    if day == "*":
        return [by_weekday]
    if day.startswith("*") or weekday.startswith("*"):
        return []  # Unix then wants both fields to match, which Quartz cannot say
    return [by_day, by_weekday]


def _renumbered(weekday: str) -> str:
    if not any(character.isdigit() for character in weekday):
        return weekday
    return as_list(tuple(sorted({number % 7 + 1 for number in _UNIX_WEEKDAY.values(weekday)})))
