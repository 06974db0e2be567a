"""The files that go with an alert. They are read as it is sent, so the outbox holds no copy of them."""

import re
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from sqlalchemy import Row, select

from datastation.definitions.actions import Profile
from datastation.definitions.alerts import SOURCE_COPY, Alerts
from datastation.definitions.jobs import Job
from datastation.definitions.steps import Step
from datastation.operations.rejections import rejected_csv, rejections_in
from datastation.store.catalog import load_job
from datastation.store.database import Store
from datastation.store.tables import payloads, runs

_OPENED_AS_SHEET = (".csv", ".tsv", ".tab")
# The start of a value that a spreadsheet would work out, unless it is only a signed number.
_FORMULA = re.compile(
    rb'((?:^(?:\xef\xbb\xbf)?|[\r\n,;\t|])"?)(?= *[=+\-@])(?![+-][0-9]+(?:\.[0-9]+)?"?(?:[\r\n,;\t|]|$))'
)


class Attachment(NamedTuple):
    name: str
    data: bytes


def attachments_of(store: Store, run_id: int) -> tuple[list[Attachment], list[str]]:
    """With a note on each that is altered or left out."""
    with store.read() as db:
        if (run := db.execute(select(runs).where(runs.c.id == run_id)).first()) is None:
            return [], ["Nothing is attached, as the run has left the history."]
        job = load_job(store, db, run.job_id).job
    if job.alerts is None:
        return [], []
    attached, notes, room = [], [], job.alerts.attach_up_to * 1e6
    for found in _wanted(store, run, job, job.alerts):
        if isinstance(found, str):
            notes.append(found)
        elif len((inert := _inert(found)).data) > room:
            notes.append(
                f"{found.name} is not attached: it is over the limit of {job.alerts.attach_up_to:g} MB."
            )
        else:
            room -= len(inert.data)
            attached.append(inert)
            if inert.data != found.data:
                notes.append(f"In {found.name}, text that looks like a formula has an apostrophe before it.")
    return attached, notes


def _wanted(store: Store, run: Row[Any], job: Job, alerts: Alerts) -> Iterator[Attachment | str]:
    """Those that say most come first, as all share one limit. A text says why one is missing."""
    if alerts.attach_rejected and (rejecting := rejections_in(run)):
        yield Attachment("rejected-rows.csv", rejected_csv(store, rejecting))
    for step in job.ordered_steps if alerts.attach_profile else ():
        if isinstance(getattr(step, "action", None), Profile):
            yield from _copies(store, run, step.name)
    if alerts.attach_source:
        yield next(iter(_copies(store, run, SOURCE_COPY)), "There is no copy of a source file to attach.")
    written = {result["name"]: result.get("requests", 0) for result in run.steps}
    for step in job.ordered_steps if alerts.attach_delivered else ():
        if isinstance(step, Step) and step.to_files and (count := written.get(step.name)):
            copies = _copies(store, run, step.name)[:count]  # a further one did not arrive
            yield from copies
            if len(copies) < count:
                yield f"Not all that {step.name} delivered is attached: no copy is kept of that much."


def _copies(store: Store, run: Row[Any], step: str) -> list[Attachment]:
    kept = (
        select(payloads).where(payloads.c.run_id == run.id, payloads.c.step == step).order_by(payloads.c.id)
    )
    with store.read() as db:
        rows = db.execute(kept).all()
    return [Attachment(_file_name(row.name), zlib.decompress(row.data)) for row in rows]


def _file_name(path: str) -> str:
    return "".join(c if c.isprintable() else "_" for c in PurePosixPath(path).name).replace("=?", "_")


def _inert(file: Attachment) -> Attachment:
    if PurePosixPath(file.name).suffix.lower() not in _OPENED_AS_SHEET:
        return file
    if b"\0" in file.data:  # UTF-16, in which the pattern would miss them
        return Attachment(f"{file.name}.txt", file.data)
    return Attachment(file.name, _FORMULA.sub(rb"\1'", file.data))
