"""Metrics for Prometheus, read from the database, so that they cover every process and machine.

All are gauges: the history is pruned, so no count in it only grows.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import ColumnElement, Connection, Row, ScalarSelect, func, select

from datastation.operations.attention import meant_to_deliver
from datastation.operations.job_list import STATUSES
from datastation.operations.scheduling import database_time, is_paused
from datastation.store.alert_tables import alert_outbox
from datastation.store.database import Store
from datastation.store.queue import ACTIVE
from datastation.store.schedule_tables import timetable
from datastation.store.tables import jobs, runs

_OUTCOMES = ("sent", "removed", "rejected", "held")
_JOB = ("job_name", "app")  # Prometheus keeps the label `job` for itself


class Metrics(Collector):
    """Of these jobs. A scrape takes a fixed number of queries, however many jobs there are."""

    def __init__(self, store: Store, among: ColumnElement[bool]) -> None:
        self._store, self._among = store, among

    def collect(self) -> Iterator[Metric]:
        with self._store.read() as db:
            now = database_time(self._store, db)
            found = [*self._service(db, now), *self._runs(db, now), *self._outbox(db, now)]
            last_runs = self._last_runs(db)
        yield from found
        yield from _of_each_job(last_runs)

    def _service(self, db: Connection, now: float) -> Iterator[Metric]:
        seen = self._store.get_value(db, "service seen", 0)
        yield _one("service_seen_timestamp_seconds", "When a scheduler last gave a sign of life.", seen)
        yield _one("paused", "1 while all schedules are paused.", is_paused(self._store, db))
        due = db.scalar(select(func.min(timetable.c.due)))
        yield _one(
            "scheduler_lag_seconds", "How long the scheduler has left a due time unseen.", _age(due, now)
        )

    def _runs(self, db: Connection, now: float) -> Iterator[Metric]:
        # The sum keeps SQLite on the index by status, which holds all that is needed.
        ours = (runs.c.job_id + 0).in_(select(jobs.c.id).where(self._among))
        by_status = select(runs.c.status, func.count()).where(ours).group_by(runs.c.status)
        counts = {row[0]: row[1] for row in db.execute(by_status)}
        each = (([status], counts.get(status, 0)) for status in STATUSES)
        yield _several("runs", "Runs in the history.", ["status"], each)
        waiting = select(func.count(), func.min(runs.c.due)).where(
            runs.c.status == "queued", runs.c.due <= now
        )
        depth, oldest = db.execute(waiting.where(ours)).one()
        yield _one("queue_depth", "Runs that are due and have not started.", depth)
        yield _one("queue_age_seconds", "How long the oldest of them has been due.", _age(oldest, now))

    def _outbox(self, db: Connection, now: float) -> Iterator[Metric]:
        waiting = select(func.count(), func.min(alert_outbox.c.created)).join_from(alert_outbox, jobs)
        depth, oldest = db.execute(waiting.where(self._among)).one()
        yield _one("outbox_depth", "Alerts that have not been delivered.", depth)
        yield _one("outbox_age_seconds", "How long the oldest of them has waited.", _age(oldest, now))

    def _last_runs(self, db: Connection) -> Sequence[Row[Any]]:
        last, good = runs.alias("last"), runs.alias("good")
        # NOT IN, so that the database goes by the job's index rather than by that of the statuses.
        has_result = runs.c.status.not_in((*ACTIVE, "cancelled", "skipped"))
        only_rejections = runs.c.facts["cause"].as_string() == "Rejected"
        success = (runs.c.status == "succeeded") | ((runs.c.status == "partial") & only_rejections)
        query = (
            select(jobs.c.name, jobs.c.app, good.c.ended.label("succeeded"))
            .add_columns(last.c.status, last.c.started, last.c.ended, last.c.rows_read, last.c.steps)
            .select_from(jobs)
            .outerjoin(last, last.c.id == _newest(has_result))
            .outerjoin(good, good.c.id == _newest(has_result & success))
        )
        return db.execute(query.where(self._among)).all()


def _newest(wanted: ColumnElement[bool]) -> ScalarSelect[Any]:
    found = select(runs.c.id).where(runs.c.job_id == jobs.c.id, meant_to_deliver(), wanted)
    return found.order_by(runs.c.id.desc()).limit(1).correlate(jobs).scalar_subquery()


def _of_each_job(rows: Sequence[Row[Any]]) -> Iterator[Metric]:
    successes = (([row.name, row.app], row.succeeded or 0) for row in rows)
    yield _several("job_last_success_timestamp_seconds", "0 if the history holds none.", _JOB, successes)
    ran = [([row.name, row.app], row) for row in rows if row.status]
    failures = ((job, row.status == "failed") for job, row in ran)
    yield _several("job_last_run_failed", "1 if the job's last run failed.", _JOB, failures)
    durations = ((job, _age(row.started, row.ended)) for job, row in ran)
    yield _several("job_last_run_duration_seconds", "How long the job's last run took.", _JOB, durations)
    counts = (([*job, outcome], count) for job, row in ran for outcome, count in _rows_of(row))
    yield _several("job_last_run_rows", "Rows of the job's last run.", [*_JOB, "outcome"], counts)


def _rows_of(run: Row[Any]) -> Iterator[tuple[str, int]]:
    yield "read", run.rows_read
    for outcome in _OUTCOMES:
        yield outcome, sum(step[outcome] for step in run.steps)


def _age(since: float | None, now: float) -> float:
    return 0 if since is None else round(max(now - since, 0), 3)


def _one(name: str, meaning: str, value: float) -> Metric:
    return _several(name, meaning, [], [([], value)])


def _several(
    name: str, meaning: str, labels: Sequence[str], samples: Iterable[tuple[Sequence[str], float]]
) -> Metric:
    gauge = GaugeMetricFamily(f"datastation_{name}", meaning, labels=labels)
    for values, value in samples:
        gauge.add_metric(values, float(value))
    return gauge
