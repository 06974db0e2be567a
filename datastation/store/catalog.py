"""Reads saved jobs and connections back as models."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, select

from datastation.contracts.connector import ConnectionOptions
from datastation.definitions.connections import parse_connection
from datastation.definitions.jobs import Job, parse_job
from datastation.store.database import Store
from datastation.store.sealing import unsealed
from datastation.store.tables import connections, jobs, ledgers


@dataclass(frozen=True)
class SavedJob:
    """A job as it stood at one moment, with all that a run needs. Later edits do not reach it."""

    id: int
    name: str
    version: int
    job: Job
    connections: dict[str, ConnectionOptions]
    ledgers: dict[str, int]  # by step
    fingerprint: str = ""  # changes with each save of the job or of a connection that it uses


def connection_names_in(document: dict[str, Any]) -> set[str]:
    parts = [document.get("source") or {}, *document.get("steps", [])]
    return {part["connection"] for part in parts if "connection" in part}


def load_connection(store: Store, row: Row[Any]) -> ConnectionOptions:
    return parse_connection(row.name, unsealed(store, row.document))


def load_job(store: Store, db: Connection, job_id: int) -> SavedJob:
    row = db.execute(select(jobs.c.name, jobs.c.version, jobs.c.document).where(jobs.c.id == job_id)).one()
    used = db.execute(
        select(connections).where(connections.c.name.in_(connection_names_in(row.document)))
    ).all()
    loaded = {each.name: load_connection(store, each) for each in used}
    job = parse_job(
        row.name, unsealed(store, row.document), {name: each.type for name, each in loaded.items()}
    )
    owned = db.execute(select(ledgers.c.step, ledgers.c.id).where(ledgers.c.job_id == job_id))
    fingerprint = repr((row.version, sorted((each.id, each.version) for each in used)))
    by_step = {step: ledger_id for step, ledger_id in owned if step}
    return SavedJob(job_id, row.name, row.version, job, loaded, by_step, fingerprint)
