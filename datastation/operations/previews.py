"""Tries things out and changes nothing: a dry run, a source's first rows, a connection."""

import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import func, select

from datastation.contracts.connector import ConnectionOptions
from datastation.engine.allowance import require_allowed
from datastation.engine.context import StoreContext
from datastation.engine.flow import carry_out
from datastation.engine.frames import Frame
from datastation.engine.journal import Journal, Listener
from datastation.engine.run import Run
from datastation.engine.stopping import StopSignal
from datastation.engine.verdicts import verdict
from datastation.operations.lookup import job_named
from datastation.operations.sign_ins import note_good_test
from datastation.store import tables
from datastation.store.catalog import SavedJob, checked_inputs, load_job
from datastation.store.database import Store
from datastation.store.processes import scratch_folder
from datastation.store.queue import RunRequest


@dataclass(frozen=True)
class Payload:
    step: str
    name: str  # a file's path, or a request's line and headers
    content_type: str
    data: bytes


@dataclass(frozen=True)
class DryRun:
    """It has the fields of a run in the history, where it leaves no trace."""

    job: str
    status: str
    error: str | None
    rows_read: int
    steps: list[dict[str, Any]]
    payloads: list[Payload]
    started: float
    ended: float
    facts: dict[str, Any]
    id: None = None
    trigger: str = "dry run"


@contextmanager
def unrecorded_run(
    store: Store,
    saved: SavedJob,
    request: RunRequest,
    listener: Listener | None = None,
    row_limit: int | None = None,
) -> Iterator[Run]:
    require_allowed(store, saved.name, saved.job)
    with store.read() as db:
        likely_id = (db.scalar(select(func.max(tables.runs.c.id))) or 0) + 1
    journal = Journal(listener or Listener())
    journal.level = saved.job.log_level
    with scratch_folder(store.settings.home) as scratch, ExitStack() as cleanup:
        yield Run(
            store,
            saved,
            likely_id,
            replace(request, mode="dry"),
            journal,
            scratch,
            cleanup,
            row_limit=row_limit,
        )


def kept_payloads(run: Run) -> list[Payload]:
    return [
        Payload(kept["step"], kept["name"], kept["content_type"], zlib.decompress(kept["data"]))
        for kept in run.journal.unsaved(tables.payloads)
    ]


def try_out(run: Run) -> DryRun:
    carry_out(run)
    outcome, payloads = verdict(run), kept_payloads(run)
    steps = [result.as_dict() for result in run.results.values()]
    return DryRun(
        run.saved.name,
        outcome.status,
        outcome.error,
        run.rows_read,
        steps,
        payloads,
        run.started,
        time.time(),
        outcome.facts,
    )


def dry_run(
    store: Store, job: str, request: RunRequest, listener: Listener | None = None, frame: Frame | None = None
) -> DryRun:
    """The counts that a run would have now, and each step's first payload."""
    with store.read() as db:
        row = job_named(db, job)
        saved = load_job(store, db, row.id)
    with unrecorded_run(
        store, saved, replace(request, inputs=checked_inputs(row, request.inputs)), listener
    ) as run:
        run.frame = frame
        return try_out(run)


def check_connection(store: Store, name: str, connection: ConnectionOptions) -> str:
    """Says what was found, or raises what went wrong. It never retries."""
    with scratch_folder(store.settings.home) as scratch:
        context = StoreContext(store, name, Journal(Listener()).log(), scratch, StopSignal())
        with context.open(connection.model_copy(update={"attempts": 1})) as connector:
            found = connector.test()
    note_good_test(store, name, connection)
    return found
