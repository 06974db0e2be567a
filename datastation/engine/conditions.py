"""Whether a step is taken."""

from datastation.contracts.templates import evaluate
from datastation.definitions.steps import BaseStep, Step
from datastation.engine.reading import SourceRead
from datastation.engine.results import Ending
from datastation.engine.run import Run


def is_asked_for(run: Run, step: BaseStep) -> bool:
    if run.request.steps is not None and step.name not in run.request.steps:
        return False
    return run.job.hashes(step) if run.request.mode == "seed" else step.enabled


def reason_to_skip(run: Run, step: BaseStep, read: SourceRead | None) -> str | None:
    if earlier := run.results[step.name].earlier:
        return f"it succeeded in run {earlier['run']}"
    if read is None and (run.job.sends_rows(step) or step.reads_source):
        return "the source failed" if run.source_tried else "a job that this one needs has not succeeded"
    if run.request.mode == "seed" or run.row_limit is not None:
        return None
    return _barred(run, step) or _unmet_condition(run, step) or _unsafe_to_try(run, step)


def _barred(run: Run, step: BaseStep) -> str | None:
    failed = any(fault.cause == Ending.__name__ for fault in run.faults)
    if (failed and step.when == "success") or (run.parting_words is not None and step.when != "always"):
        return "an earlier step ended the run"
    # A step that only looks at the rows is there to guard them, whatever the later conditions say.
    guards = {each.name for each in run.job.steps if each.needs_every_row and each.harmless}
    if run.job.delivers(step) and any(fault.step in guards for fault in run.faults):
        return "the rows did not pass their checks"
    return None


def _unmet_condition(run: Run, step: BaseStep) -> str | None:
    if step.condition:
        return None if evaluate(step.condition, run.scope()) else "its condition does not hold"
    if step.when == "failure":
        return None if run.faults else "nothing has failed"
    if step.when == "always":
        return None
    if run.faults:
        return "something before it failed"
    if isinstance(step, Step) and not run.job.sends_rows(step) and not _has_news_to_tell(run, step):
        return "no earlier step has delivered anything since it last ran"
    return None


def _unsafe_to_try(run: Run, step: BaseStep) -> str | None:
    acts = not (isinstance(step, Step) or step.harmless)
    return "a dry run does not take this action" if run.dry and acts else None


def _has_news_to_tell(run: Run, notice: Step) -> bool:
    job = run.job
    earlier = [step for step in run.past if job.sends_rows(step)]
    if not earlier or job.sends_empty(notice):
        return True
    untold = set(last_deliveries(run)) - set(run.ledgers[notice.name].memory.get("told", ()))
    return bool(untold) or (run.dry and any(run.results[step.name].sent for step in earlier))


def last_deliveries(run: Run) -> list[str]:
    """The token of each earlier step's last delivery, which may have been in an earlier run."""
    tokens = (run.ledgers[step.name].memory.get("delivered") for step in run.past if run.job.sends_rows(step))
    return [token for token in tokens if token]
