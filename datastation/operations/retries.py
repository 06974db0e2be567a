"""Retries a run that went badly, or gives it up."""

from typing import Any

from sqlalchemy import Connection, Row, select

from datastation.contracts.errors import DefinitionError
from datastation.engine.frames import DATA_FRAME
from datastation.operations import audit
from datastation.operations.attention import BAD
from datastation.operations.history import get_run
from datastation.store.database import Store
from datastation.store.queue import ACTIVE, cancel_run, queue_retry
from datastation.store.tables import runs


class CannotRetry(DefinitionError):
    pass


def retry(store: Store, run_id: int, by: str, owner: str | None = None) -> int:
    """Queues the retry and gives its id. An automatic one that is still waiting goes now instead."""
    job = get_run(store, run_id).job
    with store.write() as db:
        run = _locked(db, run_id)
        if run is None or run.status not in BAD:
            state = {"cancelled": "was cancelled", "succeeded": "has succeeded"}
            status = run.status if run else "no longer in the history"
            raise CannotRetry(f"Run {run_id} {state.get(status, f'is {status}')}, so it cannot be retried.")
        if run.request.get("mode", "send") != "send":
            raise CannotRetry(f"Run {run_id} was not meant to send anything. Start another like it.")
        if run.trigger == DATA_FRAME:
            raise CannotRetry(
                f"The rows of run {run_id} came from a DataFrame, which is not kept. Send it again from Python."
            )
        retry_id: int = run.retried_by or queue_retry(store, db, run, by, owner=owner)
        if run.retried_by:
            waiting = (runs.c.id == retry_id) & (runs.c.status == "queued") & (runs.c.started_by == "")
            now = runs.update().where(waiting).values(due=store.now, started_by=by, owner=owner)
            if not db.execute(now).rowcount:
                raise CannotRetry(f"Run {run_id} has already been retried, by run {retry_id}.")
        audit.record(store, db, by, "retried", "job", job, run.job_id, detail=f"run {run_id}")
    return retry_id


def cancel(store: Store, run_id: int, by: str) -> bool:
    """Stops a run that is queued or running. One that went badly is marked as cancelled, and its retry
    is withdrawn. False if there was nothing to cancel."""
    asked = get_run(store, run_id)
    with store.write() as db:
        run = _locked(db, run_id)
        if run is None or run.status not in (*ACTIVE, *BAD):
            return False
        if run.status in BAD:
            db.execute(runs.update().where(runs.c.id == run_id).values(status="cancelled", cancel=True))
        while run and not cancel_run(store, db, run.id):
            run = _locked(db, run.retried_by)
        audit.record(store, db, by, "cancelled", "job", asked.job, asked.job_id, detail=f"run {run_id}")
    return True


def _locked(db: Connection, run_id: int | None) -> Row[Any] | None:
    return db.execute(select(runs).where(runs.c.id == run_id).with_for_update()).first()
