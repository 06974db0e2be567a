"""Runs, awaits and cancels other jobs, always through the store's queue."""

from typing import Any

from sqlalchemy import Connection, Row, select

from datastation.contracts.errors import Failure
from datastation.contracts.templates import render
from datastation.definitions.actions import CancelJob, ControlStep, RunJob, WaitJob
from datastation.engine.results import counted
from datastation.engine.run import Run
from datastation.engine.waiting import job_row, outcome_of, wait_for, wait_for_job
from datastation.store.catalog import checked_inputs
from datastation.store.other_runs import counts_as_success, unfinished_try, with_retries
from datastation.store.queue import ACTIVE, RunRequest, cancel_run, enqueue, queue_retry
from datastation.store.tables import runs

TRIGGER = "job"
_WENT_BADLY = ("failed", "partial")


def run_job(run: Run, step: ControlStep, action: RunJob) -> None:
    assert run.claim
    scope, log = run.scope(step), run.journal.log(step.name)
    given = {name: render(str(value), scope) for name, value in action.inputs.items()}
    with run.claim.write() as db:
        job = job_row(db, action.job)
        request = RunRequest(inputs=checked_inputs(job, given))
        child, news = _set_off(run, db, job.id, request, run.left_off.pop(step.name, None))
    run.children[child] = action.job
    run.results[step.name].other_run = child
    log.info(f"{news} run {child} of {action.job}.")
    if action.wait:
        wait_for(run, log, lambda db: unfinished_try(run.store, db, child))
        _take_over(run, step, _last_try(run, child))
        del run.children[child]
    else:
        run.results[step.name].set_off.append(child)


def _set_off(
    run: Run, db: Connection, job_id: int, request: RunRequest, left_off: int | None
) -> tuple[int, str]:
    """A retry goes on with the run that its last try set off, so that the other job repeats nothing either."""
    by = _as_starter(run)
    last = _locked_last_try(db, left_off) if left_off else None
    if last and (last.job_id, last.request["inputs"]) == (job_id, request.inputs):
        if last.status in _WENT_BADLY:
            return queue_retry(run.store, db, last, by), f"To retry run {last.id}, queued"
        if last.status in (*ACTIVE, "succeeded"):
            return last.id, "Going on with"
    return enqueue(run.store, db, job_id, request, trigger=TRIGGER, by=by), "Queued"


def wait_job(run: Run, step: ControlStep, action: WaitJob) -> None:
    """It answers for each run of the job that this run set off, or else for the job's last run."""
    _take_up_earlier_runs(run, step, action.job)
    last = wait_for_job(run, run.journal.log(step.name), action.job)
    if last is None:
        raise Failure(f"The job '{action.job}' has not run yet, and no run of it is queued.")
    own = [_last_try(run, child) for child, job in list(run.children.items()) if job == action.job]
    for other in own or [last]:
        _take_over(run, step, other)


def _take_up_earlier_runs(run: Run, step: ControlStep, job: str) -> None:
    """A retry answers for the runs that earlier tries set off too, and retries those that went badly."""
    assert run.claim
    for child in (child for result in run.results.values() for child in result.set_off if child < run.id):
        with run.claim.write() as db:
            last = _locked_last_try(db, child)
            if last and last.job == job:
                run.children[child] = job
                if last.status in _WENT_BADLY and last.id < run.id:
                    retry = queue_retry(run.store, db, last, _as_starter(run))
                    run.journal.log(step.name).info(f"To retry run {last.id}, queued run {retry} of {job}.")


def _locked_last_try(db: Connection, run_id: int) -> Row[Any] | None:
    db.execute(select(runs.c.id).where(runs.c.id == run_id).with_for_update())  # a person may retry it too
    return next(reversed(with_retries(db, run_id)), None)


def _as_starter(run: Run) -> str:
    return f"{run.saved.name}, run {run.id}"


def cancel_job(run: Run, step: ControlStep, action: CancelJob) -> None:
    assert run.claim
    with run.claim.write() as db:
        active = select(runs.c.id).where(
            runs.c.job_id == job_row(db, action.job).id, runs.c.status.in_(ACTIVE)
        )
        cancelled = [other for other in db.scalars(active).all() if cancel_run(run.store, db, other)]
    run.results[step.name].outputs = {"cancelled": len(cancelled)}
    run.journal.log(step.name).info(f"Cancelled {counted(len(cancelled), 'run')} of {action.job}.")


def _last_try(run: Run, child: int) -> Row[Any]:
    with run.store.read() as db:
        tries = with_retries(db, child)
    if not tries:
        raise Failure(
            f"Run {child} of '{run.children[child]}' has left the history, so its outcome is unknown. "
            "Raise that job's keep_history."
        )
    return tries[-1]


def _take_over(run: Run, step: ControlStep, other: Row[Any]) -> None:
    """The other run's outcome becomes the step's."""
    result = run.results[step.name]
    result.other_run, result.outputs = other.id, other.facts.get("outputs", {})
    if other.status == "succeeded":
        run.journal.log(step.name).info(outcome_of(other))
    elif counts_as_success(other):
        result.error = outcome_of(other)
    elif other.status == "partial":
        result.shortfalls.append(outcome_of(other))
    else:
        raise Failure(outcome_of(other))
