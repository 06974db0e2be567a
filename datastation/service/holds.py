"""Keeps scheduled runs away from a connection whose sign-in was refused, and catches up afterwards."""

from typing import Any

from sqlalchemy import Row, select

from datastation.operations.history import instant
from datastation.operations.scheduling import database_time, is_paused
from datastation.service import alerts
from datastation.service.scheduler import queue_scheduled
from datastation.store.catalog import connection_names_in
from datastation.store.database import Store
from datastation.store.queue import SCHEDULED, end_queued
from datastation.store.schedule_tables import timetable
from datastation.store.tables import jobs

_HELD = (
    select(timetable.c.job_id, timetable.c.held_since, jobs.c.document)
    .join(jobs)
    .where(timetable.c.held_since > 0, timetable.c.seen == jobs.c.updated)
)


def admit(store: Store, run: Row[Any]) -> bool:
    """Asked as a run is about to start: forty may have been queued before the first was refused."""
    if run.trigger != SCHEDULED:
        return True
    with store.read() as db:
        paused = alerts.paused_connections(store, db, database_time(store, db))
    if not (refused := paused & connection_names_in(run.document)):
        return True
    error = (
        f"The sign-in of the connection '{min(refused)}' was refused, so schedules leave it alone "
        "for an hour, or until it is edited or tested. The job then catches up."
    )
    with store.write() as db:
        if end_queued(store, db, run.id, "skipped", error, cause="ConnectionPaused"):
            db.execute(timetable.update().where(timetable.c.job_id == run.job_id).values(held_since=run.due))
    return False


def release(store: Store) -> None:
    with store.read() as db:
        held = db.execute(_HELD).all()
        if not held or is_paused(store, db):
            return
        now = database_time(store, db)
        paused = alerts.paused_connections(store, db, now)
    for job in held:
        if not paused & connection_names_in(job.document):
            still_held = (timetable.c.job_id == job.job_id) & (timetable.c.held_since == job.held_since)
            note = f"Catching up on the times since {instant(job.held_since)}, skipped for a refused sign-in."
            with store.write() as db:
                if db.execute(timetable.update().where(still_held).values(held_since=None)).rowcount:
                    queue_scheduled(store, db, job.job_id, now, note)
