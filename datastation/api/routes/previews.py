"""Tries out a job, saved or not, and a crontab. Nothing is sent or recorded."""

from datetime import datetime

from pydantic import Field

from datastation.api import scope
from datastation.api.current import store
from datastation.api.routing import Routes
from datastation.api.shapes import Answer, JobDocument
from datastation.api.threads import reaching_out
from datastation.contracts.errors import DefinitionError, Failure, nearest
from datastation.contracts.options import Options, ZoneName
from datastation.contracts.validation import Invalid
from datastation.definitions.jobs import parse_job
from datastation.definitions.names import ColumnNames
from datastation.operations.drafts import Draft, Sample
from datastation.operations.lookup import NotFound
from datastation.operations.scheduling import database_time, next_times
from datastation.rows.columns import Kind
from datastation.schedule import Schedule
from datastation.store.sealing import without_secrets

routes = Routes("Previews")
_SLOW = (429, 502)


class JobToTry(Options):
    definition: JobDocument | None = Field(None, description="In place of the saved one.")


class KeyToCheck(JobToTry):
    keys: ColumnNames


class SampleColumn(Answer):
    name: str
    kind: Kind


class SourceSample(Answer):
    columns: list[SampleColumn]
    rows: list[dict[str, str | None]] = Field(description="Each value as its text.")
    total: int | None = Field(description="Of the whole source, where that is known.")


class KeyFindings(Answer):
    rows: int
    blank: int = Field(description="Rows whose key is wholly blank.")
    repeated: int = Field(description="Keys that more than one row has.")
    examples: list[str]


class PreviewedPayload(Answer):
    name: str = Field(description="A file's path, or a request's line and headers.")
    content_type: str
    text: str | None = Field(description="Null for what is not text in UTF-8.")


class StepPreview(Answer):
    status: str
    error: str | None
    payloads: list[PreviewedPayload]


class CrontabToTry(Options):
    cron: str
    timezone: ZoneName | None = Field(None, description="By default the installation's.")
    count: int = Field(5, ge=1, le=100)


class CrontabPreview(Answer):
    words: str
    next_times: list[datetime]


def _draft(job: str, given: JobToTry) -> Draft:
    saved = scope.find_job(job)
    document = without_secrets(scope.job(job).document) if given.definition is None else given.definition
    with store.read() as db:
        types = {row.name: row.type for row in db.execute(scope.all_connections())}
    parse_job(job, document, types)  # a draft relies on the shape that a form gives it
    return Draft(store, job, document, saved.document if saved else None)


def _sample(draft: Draft) -> Sample:
    if draft.job.source is None:
        raise DefinitionError("The job has no source to read.")
    sample = draft.read_sample()
    if sample.error:
        raise Failure(sample.error)
    return sample


def _text(data: bytes) -> str | None:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return None


@routes.at("POST /jobs/<job>/source/preview", "admin", errors=_SLOW)
def preview_source(job: str, body: JobToTry) -> SourceSample:
    """Read the source's first 100 rows."""
    with reaching_out():
        sample = _sample(_draft(job, body))
    return SourceSample.model_validate(vars(sample) | {"rows": sample.rows.to_dicts()})


@routes.at("POST /jobs/<job>/source/check-key", "admin", errors=_SLOW)
def check_key(job: str, body: KeyToCheck) -> KeyFindings:
    """Find blank and repeated keys. It reads the whole source."""
    with reaching_out():
        _sample(draft := _draft(job, body))
        return KeyFindings.model_validate(draft.check_key(body.keys))


@routes.at("POST /jobs/<job>/steps/<step>/preview", "admin", errors=_SLOW)
def preview_step(job: str, step: str, body: JobToTry) -> StepPreview:
    """Get what a step would send for a few rows, as if they were new."""
    draft = _draft(job, body)
    if step not in (names := [each.name for each in draft.job.steps]):
        raise NotFound(f"The job '{job}' has no step '{step}'. {nearest(step, names)}")
    with reaching_out():
        tried = draft.preview(step, _sample(draft) if draft.job.source else None)
    payloads = [vars(each) | {"text": _text(each.data)} for each in tried.payloads]
    return StepPreview.model_validate(vars(tried) | {"payloads": payloads})


@routes.at("GET /cron", "viewer")
def preview_crontab(query: CrontabToTry) -> CrontabPreview:
    """Get a Quartz crontab in words, with its next times."""
    zone = query.timezone or store.timezone()
    try:
        words = Schedule(query.cron, zone).describe()
    except ValueError as error:
        raise Invalid([(("cron",), str(error))]) from None
    with store.read() as db:
        times = next_times({"schedule": query.cron}, zone, database_time(store, db), query.count)
    return CrontabPreview.model_validate({"words": words, "next_times": times})
