"""The failed runs that wait for a person, and what retrying or giving up some of them means."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, select

from datastation.engine.actions.other_jobs import TRIGGER as BY_JOB
from datastation.engine.frames import DATA_FRAME
from datastation.operations.attention import BAD, meant_to_deliver, needs_attention
from datastation.operations.history import runs_with_job
from datastation.store.tables import runs
from datastation.web import scope
from datastation.web.current import store


def unattended() -> ColumnElement[bool]:
    """Giving a run up answers for its job's earlier failures too, or they would come forward in turn."""
    later = runs.alias()
    given_up = select(later.c.id).where(
        later.c.job_id == runs.c.job_id,
        later.c.id > runs.c.id,
        later.c.started.is_not(None),
        later.c.cancel,
        later.c.facts["cause"].as_string() != "Cancelled",
    )
    return needs_attention() & ~given_up.exists()


def runs_where(*conditions: ColumnElement[bool]) -> list[Row[Any]]:
    """Of those that the user reaches, newest first."""
    with store.read() as db:
        return list(db.execute(runs_with_job().where(*conditions, scope.visible_jobs())))


def bad_runs(which: ColumnElement[bool]) -> list[Row[Any]]:
    """In the order in which they ended, so that a job is retried before those that needed it."""
    found = runs_where(which, runs.c.status.in_(BAD), meant_to_deliver())
    return sorted(found, key=lambda run: (run.ended or 0, run.id))


def retries_of(failed: Iterable[Row[Any]]) -> dict[int, Row[Any]]:
    """By their own ids."""
    return {run.id: run for run in runs_where(runs.c.id.in_([run.retried_by for run in failed]))}


def can_retry(run: Row[Any], retry: Row[Any] | None) -> bool:
    """An automatic retry that still waits can be brought forward."""
    if run.trigger == DATA_FRAME:
        return False
    return not run.retried_by or bool(retry and retry.status == "queued" and not retry.started_by)


def first_try(run: Row[Any]) -> Row[Any]:
    """As far back as the history goes."""
    while (earlier := run.request.get("retry_of")) and (found := runs_where(runs.c.id == earlier)):
        run = found[0]
    return run


def parent_of(run: Row[Any]) -> int | None:
    """The run whose step queued it."""
    return int(run.started_by.rpartition(" ")[2]) if run.trigger == BY_JOB else None


def left_to_parents(failed: Sequence[Row[Any]]) -> dict[int, Row[Any]]:
    """Runs that failed a step of another of these, with that parent. Its retry runs their jobs again."""
    waited = {
        step.get("other_run"): parent
        for parent in failed
        for step in parent.steps
        if step["status"] != "succeeded"
    }
    return {
        run.id: waited[run.id]
        for run in failed
        if run.id in waited and parent_of(first_try(run)) == waited[run.id].id
    }


def may_be_released(run: Row[Any], job: Row[Any]) -> bool:
    """It failed the checks of a profile that limits how much the number of rows may change."""
    limiting = [
        step["name"] for step in job.document.get("steps", ()) if "max_change" in step.get("action", {})
    ]
    return run.facts.get("cause") == "ChecksFailed" and run.facts.get("step") in limiting
