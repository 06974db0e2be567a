"""Finds what a user names."""

from typing import Any

from sqlalchemy import Connection, Row, Table, select

from datastation.contracts.errors import DefinitionError, nearest
from datastation.store.tables import connections, jobs


class NotFound(DefinitionError):
    pass


def _named(db: Connection, table: Table, kind: str, name: str) -> Row[Any]:
    row = db.execute(select(table).where(table.c.name == name)).first()
    if row is None:
        raise NotFound(f"There is no {kind} '{name}'. {nearest(name, db.scalars(select(table.c.name)))}")
    return row


def job_named(db: Connection, name: str) -> Row[Any]:
    return _named(db, jobs, "job", name)


def connection_named(db: Connection, name: str) -> Row[Any]:
    return _named(db, connections, "connection", name)
