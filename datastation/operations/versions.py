"""A job's earlier definitions, which the audit trail keeps."""

from typing import Any

from sqlalchemy import Row, Select, select

from datastation.operations.lookup import NotFound
from datastation.store.database import Store
from datastation.store.tables import audit


def versions_of(job: Row[Any]) -> Select[Any]:
    """Newest first."""
    saves = (audit.c.kind == "job", audit.c.subject_id == job.id, audit.c.document.is_not(None))
    return select(audit).where(*saves).order_by(audit.c.id.desc())


def version_of(store: Store, job: Row[Any], number: int) -> Row[Any]:
    with store.read() as db:
        if number < 1 << 62 and (found := db.execute(versions_of(job).where(audit.c.id == number)).first()):
            return found
    raise NotFound(f"The job '{job.name}' has no such version.")


def as_restored(job: Row[Any], version: Row[Any]) -> dict[str, Any]:
    """The job stays switched on or off as it is."""
    document = {key: value for key, value in version.document.items() if key != "enabled"}
    return {key: value for key, value in job.document.items() if key == "enabled"} | document
