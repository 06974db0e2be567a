"""The jobs, runs and connections that the token reaches. Every route finds them through here."""

from typing import Any

from sqlalchemy import ColumnElement, Row, Select, Table, select

from datastation.api.current import store
from datastation.contracts.errors import nearest
from datastation.operations.confinement import reached
from datastation.operations.history import runs_with_job
from datastation.operations.lookup import NotFound
from datastation.store.tables import connections, jobs, runs


def visible_jobs() -> ColumnElement[bool]:
    """A condition on the table `jobs`, for every list of jobs or runs."""
    return reached(jobs)


def visible_connections() -> ColumnElement[bool]:
    return reached(connections)


def find_job(name: str) -> Row[Any] | None:
    return _first(select(jobs).where(jobs.c.name == name, visible_jobs()))


def find_connection(name: str) -> Row[Any] | None:
    return _first(all_connections().where(connections.c.name == name))


def job(name: str) -> Row[Any]:
    if found := find_job(name):
        return found
    raise _missing("job", name, jobs, visible_jobs())


def connection(name: str) -> Row[Any]:
    if found := find_connection(name):
        return found
    raise _missing("connection", name, connections, visible_connections())


def run(run_id: int) -> Row[Any]:
    """With its job's name as `job`."""
    if found := _first(all_runs().where(runs.c.id == run_id)):
        return found
    raise NotFound(f"There is no run {run_id}. It may have been pruned from the history.")


def all_runs() -> Select[Any]:
    return runs_with_job().where(visible_jobs())


def all_connections() -> Select[Any]:
    return select(connections).where(visible_connections()).order_by(connections.c.name)


def _first(query: Select[Any]) -> Row[Any] | None:
    with store.read() as db:
        return db.execute(query).first()


def _missing(kind: str, name: str, table: Table, visible: ColumnElement[bool]) -> NotFound:
    with store.read() as db:
        known = db.scalars(select(table.c.name).where(visible))
        return NotFound(f"There is no {kind} '{name}'. {nearest(name, known)}")
