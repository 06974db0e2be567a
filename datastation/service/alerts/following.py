"""Finds what has happened since anyone last looked, and queues the messages for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Row, select

from datastation.definitions.jobs import Job
from datastation.service import sequels
from datastation.service.alerts import outcomes, overdue
from datastation.service.alerts.desk import AlertedJob, Desk
from datastation.store.database import Store
from datastation.store.queue import prune, surplus_runs
from datastation.store.tables import jobs, runs

_START, _END = 1, 2  # of runs.followed
_NEVER_STARTED = ("Schedule", "Watch", "NotStarted")
_AT_ONCE = 200  # runs in a transaction, as others wait to write

_UNFOLLOWED = runs.c.followed.in_((0, _START)) & (
    runs.c.concluded | (runs.c.started.is_not(None) & (runs.c.followed == 0))
)
_NEW_RUNS = select(runs.c.id, runs.c.job_id, runs.c.started, runs.c.concluded).where(_UNFOLLOWED)


def follow(store: Store, now: float) -> None:
    """It writes nothing while there is no news."""
    sequels.conclude(store)  # a failure that is to be retried is not alerted
    with store.read() as db:
        new_runs = db.execute(_NEW_RUNS).all()
        other_news = overdue.alarms_are_due(store, db, now) or overdue.jobs_were_edited(store, db)
    if not new_runs and not other_news:
        return
    ids = [run.id for run in sorted(new_runs, key=lambda run: (run.started or 0, run.id))]
    for first in range(0, len(ids) or 1, _AT_ONCE):
        with _desk(store, now) as desk:
            overdue.note_edits(desk)
            _follow_runs(desk, ids[first : first + _AT_ONCE])
            if first + _AT_ONCE >= len(ids):  # a success that waits its turn may answer an alarm
                overdue.raise_alarms(desk)
    _prune(store, {run.job_id for run in new_runs if run.concluded})


def _prune(store: Store, job_ids: set[int]) -> None:
    """A run prunes as it ends, but not if it was killed, and never the runs that were still to be followed."""
    default = Job.model_fields["keep_history"].default
    with store.read() as db:
        ended = db.execute(select(jobs.c.id, jobs.c.document).where(jobs.c.id.in_(job_ids))).all()
        keeping = {job.id: job.document.get("keep_history", default) for job in ended}
        untidy = [
            job_id for job_id, keep in keeping.items() if db.scalar(surplus_runs(job_id, keep).limit(1))
        ]
    for job_id in untidy:
        prune(store, job_id, keeping[job_id])


@contextmanager
def _desk(store: Store, now: float) -> Iterator[Desk]:
    with store.write() as db:
        store.set_value(db, "alerting", now)  # on PostgreSQL, this row's lock makes processes take turns
        yield Desk(store, db, now)


def _follow_runs(desk: Desk, ids: list[int]) -> None:
    news = select(runs, jobs.c.name, jobs.c.document).join(jobs).where(runs.c.id.in_(ids), _UNFOLLOWED)
    found = {run.id: run for run in desk.db.execute(news)}
    for run in (found[run_id] for run_id in ids if run_id in found):
        if run.started is not None and run.request.get("mode", "send") == "send":
            _follow_run(desk, run)
        followed = _END if run.concluded else _START
        desk.db.execute(runs.update().where(runs.c.id == run.id).values(followed=followed))


def _follow_run(desk: Desk, run: Row[Any]) -> None:
    job = AlertedJob(run.job_id, run.name, run.document)
    if run.followed < _START and run.facts.get("cause") not in _NEVER_STARTED:
        outcomes.tell_start(desk, job, run)
    if run.concluded:
        outcomes.tell_end(desk, job, run)
