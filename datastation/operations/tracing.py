"""Follows one record through a job: what each step knows of it, and what the source says now."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import polars as pl

from datastation.contracts.errors import DataStationError
from datastation.contracts.options import duration_text
from datastation.engine.feeds import Feed
from datastation.engine.folding import CONFLICT
from datastation.engine.journal import Listener
from datastation.engine.reading import read_source
from datastation.engine.results import Fault
from datastation.engine.shape import FAULT, KEY, Shape, require_column
from datastation.engine.stopping import TimedOut
from datastation.ledger.hashing import key_parts, key_texts
from datastation.operations.hashes import Key, Record, StepHashes, key_spellings, look_up
from datastation.operations.previews import unrecorded_run
from datastation.operations.rejections import Rejecting, rejection_of
from datastation.rows.expressions import MappingError
from datastation.store.catalog import load_job
from datastation.store.database import Store
from datastation.store.queue import RunRequest

Verdict = Literal["absent", "left out", "unsendable", "new", "changed", "same", "dismissed", "failed"]


@dataclass(frozen=True)
class Standing:
    record: Record
    reason: str | None = None  # why it was rejected, while the copy is kept


@dataclass(frozen=True)
class Finding:
    """What the source holds now of one record, as one step sees it."""

    verdict: Verdict
    key: Key | None = None  # the step's own
    problem: str | None = None
    values: dict[str, str | None] = field(default_factory=dict)  # as the step would send them


def same_columns(some: Sequence[str], others: Sequence[str]) -> bool:
    return [name.casefold() for name in some] == [name.casefold() for name in others]


def standing(store: Store, step: StepHashes, key: Key, rejecting: Mapping[str, Rejecting]) -> Standing:
    """`rejecting` is the job's `standing_rejections`, which also cover rows that the ledger never heard of."""
    record = look_up(store, step, key)
    last = rejecting.get(step.step)
    if last and record.state != "dismissed" and (row := rejection_of(store, step.step, key, last.run)):
        overtaken = (record.run or 0) > last.run
        if not overtaken:
            return Standing(replace(record, state="rejected", run=last.run, at=row.created), row.reason)
    if record.run and record.state in ("rejected", "dismissed"):
        row = rejection_of(store, step.step, key, record.run)
        return Standing(record, row.reason if row else None)
    return Standing(record)


def compare_with_source(
    store: Store, steps: Sequence[StepHashes], columns: Sequence[str], key: Key, listener: Listener
) -> dict[str, Finding]:
    """Reads the whole source, as a run would, and changes nothing. `columns` are the job's key or a step's."""
    with store.read() as db:
        saved = load_job(store, db, steps[0].job_id)
    # Naming the steps also makes a changed-since read a full one.
    request = RunRequest(steps=[step.step for step in steps])
    with unrecorded_run(store, saved, request, listener) as run:
        limit = run.job.timeout
        timer = threading.Timer(limit.total_seconds(), run.stop.give, [TimedOut(duration_text(limit))])
        timer.daemon = True
        timer.start()
        run.cleanup.callback(timer.cancel)
        hashing = {step.name: step for step in run.job.steps if run.job.hashes(step)}
        steps = [step for step in steps if step.step in hashing]  # the job may just have been edited
        read = read_source(run, [hashing[step.step] for step in steps])
        findings = {step.step: _finding(step, read.feeds[step.step], columns, key) for step in steps}
    return {
        name: replace(finding, problem=read.doubt) if finding.verdict == "absent" else finding
        for name, finding in findings.items()
    }


def _finding(step: StepHashes, feed: Feed | Exception, columns: Sequence[str], key: Key) -> Finding:
    if isinstance(feed, Feed):
        try:
            return _search(step, feed, columns, key)
        except (DataStationError, MappingError) as error:
            feed = error
    return Finding("failed", problem=str(feed) if isinstance(feed, MappingError) else Fault.of(feed).message)


def _search(step: StepHashes, feed: Feed, columns: Sequence[str], key: Key) -> Finding:
    unfiltered = _probe(step, feed, where=None)

    def keys_of(batch: pl.DataFrame) -> pl.Series:
        if same_columns(columns, step.key_columns):
            return unfiltered.apply(batch, "changed")[KEY]
        return key_texts(
            batch[[require_column(unfiltered.source, name, "key column").name for name in columns]]
        )

    wanted = key_spellings([key])
    found = [batch.filter(keys_of(batch).is_in(wanted)) for batch in feed.source]
    if not any(batch.height for batch in found):
        return Finding("absent")
    rows = pl.concat(found)
    selected = _probe(step, feed, feed.step.where).apply(rows, "changed")
    own_key = (selected if selected.height else unfiltered.apply(rows, "changed"))[KEY][0]
    parts = None if own_key is None else key_parts(own_key)
    if selected.is_empty():
        return Finding("left out", parts)
    if parts is None:
        return Finding("unsendable", problem=_fault_in(selected) or "Its key is blank.")
    return _judge(step, feed, own_key)


def _probe(step: StepHashes, feed: Feed, where: str | None) -> Shape:
    """Yields the step's key for rows as the source gave them, before any are folded."""
    plain = feed.step.model_copy(update={"where": where, "sort": None})
    return Shape(plain, step.key_columns, feed.shape.source, feed.shape.zone, ())


def _judge(step: StepHashes, feed: Feed, key: str) -> Finding:
    """Other rows with the step's key count too: they may be folded in, or conflict with it."""
    feed.finish_reading()
    found = []
    for batch in feed.source:
        shaped = feed.shape.apply(batch, "changed")
        if (mine := shaped[KEY] == key).any():
            found.append((shaped.filter(mine), feed.shape.hashes(batch, shaped).filter(mine)))
    rows, hashes = (
        pl.concat([rows for rows, _ in found], how="diagonal"),
        {h for _, some in found for h in some},
    )
    values = {
        column.name: rows[column.name][0] for column in feed.shape.columns if column in feed.shape.hashed
    }
    parts = key_parts(key)
    if problem := _fault_in(rows) or (CONFLICT if len(hashes) > 1 else None):
        return Finding("unsendable", parts, problem, values)
    return Finding(_verdict(look_up(feed.run.store, step, parts), hashes.pop()), parts, values=values)


def _verdict(record: Record, now: bytes) -> Verdict:
    if record.state == "dismissed" and record.tried == now:
        return "dismissed"
    if record.hash is None:
        return "new"
    return "same" if record.hash == now else "changed"


def _fault_in(rows: pl.DataFrame) -> str | None:
    return next(iter(rows[FAULT].drop_nulls()), None) if FAULT in rows else None
