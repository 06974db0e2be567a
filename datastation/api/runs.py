"""A run as the API gives it, and waiting for one to end."""

import time
from datetime import datetime
from typing import Any, Literal

from flask import after_this_request, current_app
from pydantic import Field
from sqlalchemy import Row

from datastation.api import scope
from datastation.api.current import can, store, who
from datastation.api.shapes import Answer
from datastation.api.threads import leave_to_wait
from datastation.contracts.options import Options
from datastation.operations.runs import queue_run
from datastation.store.queue import ACTIVE, RunRequest

Status = Literal["queued", "running", "succeeded", "partial", "failed", "cancelled", "skipped"]
LONGEST_WAIT = 20
_LOOK_SECONDS = 0.1
_WITHHELD = "Null for a viewer, as it may hold members' data."


class Patience(Options):
    wait: float = Field(
        0,
        ge=0,
        le=LONGEST_WAIT,
        description="Answer when the run has finished, or after these seconds. While it has not, ask again.",
    )


class StepCounts(Answer):
    name: str
    status: Status
    sent: int = Field(description="Rows that the destination accepted.")
    unchanged: int
    removed: int
    rejected: int
    held: int
    error: str | None = Field(None, description=_WITHHELD)


class Run(Answer):
    run: int
    job: str
    status: Status
    finished: bool
    trigger: str
    started_by: str
    due: datetime
    started: datetime | None
    ended: datetime | None
    rows_read: int
    steps: list[StepCounts]
    retried_by: int | None
    error: str | None = Field(None, description=_WITHHELD)
    inputs: dict[str, Any] | None = Field(None, description=_WITHHELD)
    outputs: dict[str, Any] | None = Field(None, description=_WITHHELD)
    message: str | None = Field(None, description=_WITHHELD)


def shown(run: Row[Any]) -> Run:
    known = run._asdict() | {"run": run.id, "finished": run.status not in ACTIVE}
    if can("operator"):
        known["inputs"], known["outputs"] = run.request.get("inputs", {}), run.facts.get("outputs", {})
        known["message"] = run.facts.get("message")
    else:
        known["error"], known["steps"] = None, [step | {"error": None} for step in run.steps]
    return Run.model_validate(known)


def start(job: Row[Any], wanted: RunRequest, patience: Patience) -> Run:
    return just_queued(queue_run(store, job.name, who(), wanted), patience)


def just_queued(run_id: int, patience: Patience) -> Run:
    current_app.extensions["wake"]()
    return awaited(run_id, patience)


def awaited(run_id: int, patience: Patience) -> Run:
    """While too many others wait, it answers at once."""
    run, deadline = scope.run(run_id), time.monotonic() + patience.wait
    with leave_to_wait() as may_wait:
        while may_wait and run.status in ACTIVE and time.monotonic() < deadline:
            time.sleep(_LOOK_SECONDS)
            run = scope.run(run_id)
    if run.status in ACTIVE:
        after_this_request(_ask_again_soon)
    return shown(run)


def _ask_again_soon(response: Any) -> Any:
    response.headers["Retry-After"] = "1"
    return response
