"""Queues, runs and cancels jobs."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sqlalchemy import Row

from datastation.engine.frames import DATA_FRAME, Frame
from datastation.engine.journal import Listener
from datastation.operations import audit
from datastation.operations.history import get_run
from datastation.operations.lookup import job_named
from datastation.store.catalog import checked_inputs
from datastation.store.database import Store
from datastation.store.processes import this_process
from datastation.store.queue import NotQueued, RunRequest, cancel_run, claim_run, enqueue

_POLL_SECONDS = 0.1
_TRIGGERS = {"send": "manual", "dry": "dry run", "seed": "seed"}


def queue_run(
    store: Store,
    job: str,
    by: str,
    request: RunRequest | None = None,
    owner: str | None = None,
    trigger: str | None = None,
) -> int:
    """Without an `owner`, the service runs it, after any run of the job that is under way."""
    request = request or RunRequest()
    trigger = trigger or _TRIGGERS[request.mode]
    with store.write() as db:
        row = job_named(db, job)
        request = replace(request, inputs=checked_inputs(row, request.inputs))
        run_id = enqueue(store, db, row.id, request, trigger=trigger, by=by, owner=owner)
        action = (
            "released" if request.release else {"send": "ran", "dry": "tried", "seed": "seeded"}[request.mode]
        )
        audit.record(store, db, by, action, "job", job, row.id, detail=f"run {run_id}")
    return run_id


def run_now(
    store: Store,
    job: str,
    by: str,
    request: RunRequest | None = None,
    listener: Listener | None = None,
    on_stuck: Callable[[int], None] | None = None,
) -> Row[Any]:
    """Runs the job in this process, once it is free, and returns the finished run."""
    return run_queued(store, queue_run(store, job, by, request, this_process()), by, listener, on_stuck)


def send_frame(
    store: Store, job: str, by: str, request: RunRequest, frame: Frame, listener: Listener
) -> Row[Any]:
    """As `run_now`, with the frame in place of the job's source."""
    run_id = queue_run(store, job, by, request, this_process(), DATA_FRAME)
    return run_queued(store, run_id, by, listener, frame=frame)


def run_queued(
    store: Store,
    run_id: int,
    by: str,
    listener: Listener | None = None,
    on_stuck: Callable[[int], None] | None = None,
    frame: Frame | None = None,
) -> Row[Any]:
    """The run was queued with this process as its owner."""
    from datastation.engine.execute import execute

    listener = listener or Listener()
    try:
        with suppress(NotQueued):
            if (claim := claim_run(store, run_id)) is None:
                listener.on_line("info", None, "Waiting for the job's active run to end.")
            while claim is None:
                time.sleep(_POLL_SECONDS)
                claim = claim_run(store, run_id)
            execute(claim, run_id, listener, (lambda: on_stuck(run_id)) if on_stuck else None, frame)
    except KeyboardInterrupt:
        cancel(store, run_id, by)
    return get_run(store, run_id)


def cancel(store: Store, run_id: int, by: str) -> bool:
    """A queued run ends at once, and a running one is told to. False if it had already ended."""
    run = get_run(store, run_id)
    with store.write() as db:
        if not cancel_run(store, db, run_id):
            return False
        audit.record(store, db, by, "cancelled", "job", run.job, run.job_id, detail=f"run {run_id}")
    return True
