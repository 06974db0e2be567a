"""What is worth saying of a job as it is saved, though it is valid."""

from collections.abc import Iterator, Mapping

from sqlalchemy import Connection

from datastation.contracts.connector import ConnectionOptions
from datastation.definitions.jobs import Job
from datastation.store.database import Store


def advice_on(
    store: Store, db: Connection, job: Job, connections: Mapping[str, ConnectionOptions]
) -> Iterator[str]:
    if not job.steps:
        yield "It has no steps, so it sends nothing."
