"""Leaves a run in the queue while a job that it needs is busy, so that its waiting takes up no place."""

from typing import Any

from sqlalchemy import Row, select

from datastation.store.database import Store
from datastation.store.other_runs import unfinished_runs
from datastation.store.tables import jobs


def admit(store: Store, run: Row[Any]) -> bool:
    """The run itself then judges how those jobs ended, and waits for any that was queued meanwhile."""
    if not (names := run.document.get("needs")):
        return True
    with store.read() as db:
        needed = db.scalars(select(jobs.c.id).where(jobs.c.name.in_(names))).all()
        return not unfinished_runs(store, db, needed, due_by=run.due)
