"""What is worth saying of a job as it is saved, though it is valid."""

from collections.abc import Collection, Iterator, Mapping

from sqlalchemy import Connection

from datastation.contracts.connector import ConnectionOptions
from datastation.contracts.errors import nearest
from datastation.definitions.jobs import Job
from datastation.operations.mail import advice_on_alerts
from datastation.operations.schedule_advice import advice_on_schedules
from datastation.operations.workers import advice_on_queue
from datastation.store.database import Store


def advice_on(
    store: Store, db: Connection, job: Job, connections: Mapping[str, ConnectionOptions]
) -> Iterator[str]:
    if not job.steps:
        yield "It has no steps, so it sends nothing."
    yield from advice_on_queue(store, db, job.queue)
    yield from _advice_on_scripts(job, store.settings.scripts)
    if job.alerts:
        yield from advice_on_alerts(store, db, job.alerts)
    if job.schedule:
        yield from advice_on_schedules(job, connections, job.timezone or store.timezone())


def _advice_on_scripts(job: Job, listed: Collection[str]) -> Iterator[str]:
    """Not refused, as a worker's config file may list others."""
    for step in job.steps:
        action = getattr(step, "action", None)
        if action and action.type == "script" and action.name not in listed:
            yield (
                f"There is no script '{action.name}' under [scripts] in this machine's config file, so the "
                f"step '{step.name}' would fail here. {nearest(action.name, listed)}"
            ).strip()
