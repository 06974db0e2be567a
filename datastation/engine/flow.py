"""The course of a run: the source, then each step whose condition holds."""

import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from datastation.contracts.errors import DataStationError, Failure
from datastation.contracts.templates import evaluate
from datastation.definitions.steps import Step
from datastation.engine.reading import SourceRead, read_source
from datastation.engine.results import Fault, StepResult
from datastation.engine.run import Run
from datastation.engine.step import send_fixed, send_rows
from datastation.rows.expressions import MappingError


@dataclass(frozen=True)
class Verdict:
    status: str
    error: str | None
    facts: dict[str, Any]


def carry_out(run: Run) -> None:
    job = run.job
    steps = [step for step in job.ordered_steps if _is_asked_for(run, step)]
    read: SourceRead | None = None
    if job.source:
        with _recording_faults(run, None, job.source.connection):
            read = read_source(run, [step for step in steps if job.sends_rows(step)])
    for step in job.ordered_steps:
        result = run.results[step.name]
        if step in steps and not any(fault.stops_run for fault in run.faults):
            with _recording_faults(run, result, step.connection):
                _take_step(run, step, read)
        if result.status == "queued":
            result.status = "skipped"
        result.ended = time.time()
    # A step that was skipped needs a full read to catch up.
    caught_up = all(run.results[step.name].status == "succeeded" for step in steps if job.sends_rows(step))
    if read and read.since and caught_up and verdict(run).status == "succeeded":
        with _recording_faults(run, None, None):
            read.since.save()


def _is_asked_for(run: Run, step: Step) -> bool:
    if run.request.steps is not None and step.name not in run.request.steps:
        return False
    return run.job.hashes(step) if run.request.mode == "seed" else step.enabled


@contextmanager
def _recording_faults(run: Run, result: StepResult | None, connection: str | None) -> Iterator[None]:
    name = result.name if result else None
    try:
        yield
    except SystemExit:
        raise
    except BaseException as error:  # a panic in Polars is not an Exception
        fault = Fault.of(Failure(str(error)) if isinstance(error, MappingError) else error, name, connection)
        if not isinstance(error, DataStationError):
            run.journal.log(name).debug(traceback.format_exc())
        run.journal.log(name).error(fault.message)
        run.faults.append(fault)
        if result:
            result.status = "cancelled" if fault.cause == "Cancelled" else "failed"
            result.error = fault.message


def _take_step(run: Run, step: Step, read: SourceRead | None) -> None:
    run.stop.check()
    result, log = run.results[step.name], run.journal.log(step.name)
    if reason := _reason_to_skip(run, step, read):
        log.info(f"Skipped: {reason}.")
        return
    result.status, result.started = "running", time.time()
    if read and run.job.sends_rows(step):
        send_rows(run, step, read)
    else:
        send_fixed(run, step)
    for shortfall in result.shortfalls:
        log.warning(shortfall)
    result.error = " ".join(filter(None, [*result.shortfalls, result.error])) or None
    result.status = "partial" if result.error else "succeeded"
    counts = {name: getattr(result, name) for name in ("sent", "unchanged", "removed", "rejected", "held")}
    told = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count or name == "sent")
    log.info(
        ("Dry run: " if run.dry else "Done: ") + (told if run.job.sends_rows(step) else "1 message") + "."
    )


def _reason_to_skip(run: Run, step: Step, read: SourceRead | None) -> str | None:
    sends_rows = run.job.sends_rows(step)
    if sends_rows and read is None:
        return "the source failed"
    if run.request.mode == "seed" or run.row_limit is not None:
        return None
    if step.condition:
        return None if evaluate(step.condition, run.scope()) else "its condition does not hold"
    if step.when == "failure":
        return None if run.faults else "nothing has failed"
    if step.when == "success" and run.faults:
        return "something before it failed"
    if step.when == "success" and not sends_rows and not _has_news_to_tell(run, step):
        return "no earlier step has delivered anything since it last ran"
    return None


def _has_news_to_tell(run: Run, notice: Step) -> bool:
    job = run.job
    earlier = [
        step
        for step in job.ordered_steps
        if job.order_of(step) < job.order_of(notice) and job.sends_rows(step)
    ]
    if not earlier or job.sends_empty(notice):
        return True
    told = run.ledgers[notice.name].memory.get("succeeded", 0)
    return any(
        run.ledgers[step.name].memory.get("delivered", 0) > told or (run.dry and run.results[step.name].sent)
        for step in earlier
    )


def verdict(run: Run) -> Verdict:
    results = run.results.values()
    if run.faults:
        return verdict_of(next((fault for fault in run.faults if fault.stops_run), run.faults[0]))
    if partial := [result for result in results if result.status == "partial"]:
        only_rejections = not any(result.shortfalls for result in partial)
        first = next((result for result in partial if result.shortfalls), partial[0])
        cause = "Rejected" if only_rejections else "Held"
        return Verdict("partial", f"{first.name}: {first.error}", {"cause": cause, "step": first.name})
    return Verdict("succeeded", None, {})


def verdict_of(fault: Fault) -> Verdict:
    facts = {"cause": fault.cause, "step": fault.step, "refused_connection": fault.refused_connection}
    error = f"{fault.step}: {fault.message}" if fault.step else fault.message
    return Verdict("cancelled" if fault.cause == "Cancelled" else "failed", error, facts)
