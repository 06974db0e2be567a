"""Waits for other jobs' runs: the one wait behind `needs`, `wait_job` and `run_job`."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from sqlalchemy import Connection, Row, select

from datastation.contracts.context import Log
from datastation.contracts.errors import Failure
from datastation.engine.run import Run
from datastation.engine.stand_in import StandIn
from datastation.store.claims import mark_dead_runs
from datastation.store.other_runs import counts_as_success, last_run, unfinished_runs, with_retries
from datastation.store.queue import cancel_run
from datastation.store.tables import jobs, runs

_POLL_SECONDS = 0.05
_SLOW_POLL_SECONDS = 0.25  # once it is clear that the wait is no short one


class NeedsNotMet(Failure):
    pass


def job_row(db: Connection, name: str) -> Row[Any]:
    row = db.execute(select(jobs).where(jobs.c.name == name)).first()
    if row is None:
        raise Failure(f"The job '{name}' was renamed or deleted during this run. Run this job again.")
    return row


def wait_for(run: Run, log: Log, awaited: Callable[[Connection], Sequence[Row[Any]]]) -> None:
    """Until `awaited` finds no more runs. If this run is stopped, so are those of them that it started."""
    stand_in, told, began = StandIn(run.store, run.job.queue), set[int](), time.monotonic()
    try:
        while True:
            with run.store.read() as db:
                others = awaited(db)
            if not others:
                return
            for other in others:
                if other.id not in told:
                    told.add(other.id)
                    log.info(f"Waiting for run {other.id} of {other.job}.")
            stand_in.see_to(others)
            brief = time.monotonic() - began < 2
            run.stop.sleep(_POLL_SECONDS if brief else _SLOW_POLL_SECONDS)
            mark_dead_runs(run.store)  # there may be no service to do it
    except BaseException:
        with run.store.write() as db:
            own = {each.id for first in list(run.children) for each in with_retries(db, first)}
            for other in awaited(db):
                if other.id in own:
                    cancel_run(run.store, db, other.id)
                    # One that has just failed is not to be retried either.
                    db.execute(runs.update().where(runs.c.id == other.id).values(cancel=True))
                    log.info(f"Cancelled run {other.id} of {other.job}.")
        raise


def wait_for_job(run: Run, log: Log, name: str) -> Row[Any] | None:
    """Returns its last run, once those that were under way or queued, and their retries, have ended."""
    with run.store.read() as db:
        job_id, now = job_row(db, name).id, db.execute(select(run.store.now)).scalar_one()
    wait_for(run, log, lambda db: unfinished_runs(run.store, db, [job_id], due_by=now))
    with run.store.read() as db:
        return last_run(db, job_id)


def outcome_of(other: Row[Any]) -> str:
    return f"Run {other.id} of '{other.job}' ended {other.status}. {other.error or ''}".strip()


def meet_needs(run: Run) -> None:
    log = run.journal.log()
    lasts = {name: wait_for_job(run, log, name) for name in run.job.needs}
    for name, last in lasts.items():
        if last is None or not counts_as_success(last):
            problem = f"This job needs '{name}'. " + (outcome_of(last) if last else "That has not run yet.")
            if not run.job.run_if_needs_failed:
                raise NeedsNotMet(problem)
            log.warning(problem)
