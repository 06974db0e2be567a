"""What is worth saying of a job's schedules as it is saved."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from itertools import pairwise

from datastation.contracts.connector import ConnectionOptions, Source
from datastation.contracts.options import duration_text
from datastation.contracts.registry import connector_class
from datastation.definitions.jobs import Job
from datastation.schedule import Schedule

_TIMES_COMPARED = 100


def advice_on_schedules(job: Job, connections: Mapping[str, ConnectionOptions], zone: str) -> Iterator[str]:
    now = datetime.now(UTC)
    schedules = [Schedule(each.cron, zone) for each in job.schedule if each.enabled]
    for schedule in schedules:
        for remark in (*schedule.warnings(), *_standing(schedule, now)):
            yield f"Schedule '{schedule.expression}': {remark}"
    source = connector_class(connections[job.source.connection].type) if job.source else None
    if source and issubclass(source, Source) and (least := source.least_interval):
        gap = _shortest_gap(schedules, now)
        if gap and gap < least:
            yield (
                f"It reads {source.title} as little as {duration_text(gap)} apart, and the vendor asks for "
                f"at least {duration_text(least)} between reads. Schedule it less often, or agree it with them."
            )


def _standing(schedule: Schedule, now: datetime) -> Iterator[str]:
    standing, due = schedule.standing(now), schedule.next_after(now)
    if standing == "ended":
        yield "It has ended: none of its times is still to come."
    elif standing == "draft" and due:
        yield f"It is a draft: it starts nothing before {due.astimezone(schedule.zone).year}."


def _shortest_gap(schedules: list[Schedule], now: datetime) -> timedelta | None:
    """Within each schedule, and between the next times of several."""
    gaps = [gap for schedule in schedules if (gap := schedule.shortest_gap())]
    if len(schedules) > 1:
        times = sorted({due for schedule in schedules for due in schedule.upcoming(now, _TIMES_COMPARED)})
        gaps += [later - earlier for earlier, later in pairwise(times)]
    return min(gaps, default=None)
