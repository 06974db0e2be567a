"""What a retry takes over from the run that it retries, so as not to repeat it."""

from contextlib import suppress
from typing import Any

from sqlalchemy import select

from datastation.definitions.steps import BaseStep
from datastation.engine.run import Run
from datastation.store.claims import ClaimLost
from datastation.store.database import StoreError
from datastation.store.tables import runs


def resume(run: Run) -> None:
    """Each retry hands on what it took over, so the nearest run that recorded its steps knows all."""
    before, steps = _nearest_record(run)
    for step in run.job.steps:
        earlier = steps.get(step.name)
        if earlier is None or run.job.hashes(step) or step.harmless:
            continue
        result = run.results[step.name]
        result.set_off = earlier.get("set_off", [])
        if earlier.get("earlier"):
            result.earlier = earlier["earlier"]
        elif earlier["status"] == "succeeded":
            result.earlier = earlier | {"run": before}
        elif not step.until:
            result.other_run = earlier.get("other_run")
            if step.for_each and earlier.get("items_done"):
                result.items_done = earlier["items_done"]
                result.outputs = {"each": earlier["outputs"].get("each", [])}
        if result.other_run:
            run.left_off[step.name] = result.other_run


def save_steps(run: Run, stage: list[BaseStep]) -> None:
    """At once, or a kill in the next step would have the retry repeat these. A ledger needs no such note."""
    if run.claim and not all(run.job.hashes(step) or step.harmless for step in stage):
        steps = [result.as_dict() for result in run.results.values()]
        with suppress(StoreError, ClaimLost), run.claim.write() as db:  # the run's pulse sees to both
            db.execute(runs.update().where(runs.c.id == run.id).values(steps=steps))


def _nearest_record(run: Run) -> tuple[int | None, dict[str, dict[str, Any]]]:
    before = run.request.retry_of
    with run.store.read() as db:
        while before is not None:
            row = db.execute(select(runs.c.request, runs.c.steps).where(runs.c.id == before)).first()
            if row is None:
                run.journal.log().warning(f"Run {before} has left the history, so every step is taken.")
                break
            if row.steps:
                return before, {step["name"]: step for step in row.steps}
            before = row.request.get("retry_of")
    return None, {}
