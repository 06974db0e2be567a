"""`datastation cron`: a schedule in words, with its next times."""

import argparse
from datetime import UTC, datetime

from datastation.contracts.errors import DefinitionError
from datastation.schedule import Schedule

MOST_TIMES = 1000
_STANDINGS = {
    "active": "Active.",
    "draft": "Draft: its first time is years away.",
    "ended": "Ended: it has no time left.",
}


def cron(args: argparse.Namespace) -> int:
    if not 1 <= args.count <= MOST_TIMES:
        raise DefinitionError(f"--count must be from 1 to {MOST_TIMES}.")
    try:
        schedule = Schedule(args.expression, args.timezone or _installation_zone())
    except ValueError as error:
        raise DefinitionError(str(error)) from None
    now = datetime.now(UTC)
    print(f"{schedule.describe()} ({schedule.zone.key})")
    print(_STANDINGS[schedule.standing(now)])
    for warning in schedule.warnings():
        print(f"Warning: {warning}")
    for due in schedule.upcoming(now, args.count):
        local = due.astimezone(schedule.zone)
        print(f"  {local:%a} {local.isoformat(' ')}")
    return 0


def _installation_zone() -> str:
    from datastation.settings import load_settings, machine_zone

    settings = load_settings()
    if settings.timezone or not (settings.database or (settings.home / "datastation.db").exists()):
        return settings.timezone or machine_zone()
    from datastation.cli.common import open_store

    with open_store() as store:
        return store.timezone()
