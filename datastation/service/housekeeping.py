"""Tidies up after runs that could not do so themselves."""

from sqlalchemy import select

from datastation.definitions.jobs import Job
from datastation.ledger.upkeep import catch_up_if_idle
from datastation.operations.scheduling import database_time
from datastation.store.database import Store
from datastation.store.expiry import expire_copies
from datastation.store.queue import prune
from datastation.store.tables import hash_edits, jobs, ledgers, runs

_OVERLAP_SECONDS = 5  # a run's end is timed a moment before it is committed


class Pruner:
    """A run that was killed, skipped or cancelled in the queue has not pruned its job's history."""

    def __init__(self, store: Store) -> None:
        self._store = store
        with store.read() as db:
            self._since = database_time(store, db)

    def prune(self) -> None:
        recent = select(runs.c.job_id, runs.c.status).where(runs.c.ended > self._since - _OVERLAP_SECONDS)
        with self._store.read() as db:
            now = database_time(self._store, db)
            ids = {run.job_id for run in db.execute(recent) if run.status not in ("succeeded", "partial")}
            untidy = db.execute(select(jobs.c.id, jobs.c.document).where(jobs.c.id.in_(ids))).all()
        for job in untidy:
            prune(
                self._store,
                job.id,
                job.document.get("keep_history", Job.model_fields["keep_history"].default),
            )
        self._since = now


def expire(store: Store) -> None:
    """Members' data goes on time, also when no job runs any more."""
    with store.write() as db:
        expire_copies(store, db)
    store.reclaim_space()


def apply_waiting_edits(store: Store) -> None:
    owed = ledgers.c.step.is_(None) | ledgers.c.id.in_(select(hash_edits.c.ledger_id))
    idle = select(ledgers.c.job_id).join(jobs).where(owed, jobs.c.holder.is_(None)).distinct()
    with store.read() as db:
        ids = db.scalars(idle).all()
    for job_id in ids:
        catch_up_if_idle(store, job_id)
