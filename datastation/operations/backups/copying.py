"""Rows and id counters out of one database and into another, of either kind."""

from base64 import b64decode
from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import (
    JSON,
    Column,
    ColumnElement,
    Connection,
    LargeBinary,
    Table,
    Text,
    bindparam,
    cast,
    func,
    select,
    text,
    type_coerce,
)

from datastation.operations.backups.archive import Kind, Manifest
from datastation.operations.scheduling import database_time
from datastation.store.database import Store, all_tables
from datastation.store.migrations import revisions

_ROWS_AT_ONCE, _LARGE_ROWS_AT_ONCE = 200, 2


def manifest_of(store: Store, db: Connection, kind: Kind) -> Manifest:
    return Manifest(kind, revisions()[-1], database_time(store, db), counters(db, all_tables()))


def _columns_of(table: Table, kind: type) -> list[str]:
    return [column.name for column in table.columns if isinstance(column.type, kind)]


def rows_of(db: Connection, table: Table, *which: ColumnElement[bool]) -> Iterator[dict[str, Any]]:
    """JSON travels as its text, which keeps NULL and null apart."""
    documents = _columns_of(table, JSON)
    # SQLite keeps a bare JSON number as a number, and a cast would round it.
    as_text = type_coerce if db.dialect.name == "sqlite" else cast

    def plain(column: Column[Any]) -> ColumnElement[Any]:
        return as_text(column, Text).label(column.name) if column.name in documents else column

    query = select(*map(plain, table.columns)).where(*which).order_by(*table.primary_key)
    at_once = _LARGE_ROWS_AT_ONCE if _columns_of(table, LargeBinary) else _ROWS_AT_ONCE
    for row in db.execute(query.execution_options(yield_per=at_once)).mappings():
        yield {**row, **{name: str(row[name]) for name in documents if row[name] is not None}}


def load(db: Connection, table: Table, batches: Iterable[list[dict[str, Any]]]) -> None:
    texts: dict[str, ColumnElement[Any]] = {
        name: bindparam(name, type_=Text) for name in _columns_of(table, JSON)
    }
    if db.dialect.name != "sqlite":
        texts = {name: cast(value, table.c[name].type) for name, value in texts.items()}
    insert, binary = table.insert().values(texts), _columns_of(table, LargeBinary)
    for rows in batches:
        for row in rows:
            row.update({name: b64decode(row[name]) for name in binary if row[name] is not None})
        db.execute(insert, rows)


def _sequence(db: Connection, table: Table) -> ColumnElement[str]:
    assert table.autoincrement_column is not None
    name = db.dialect.identifier_preparer.format_table(table)
    return func.pg_get_serial_sequence(name, table.autoincrement_column.name)


def counters(db: Connection, tables: Iterable[Table]) -> dict[str, int]:
    """They are ahead of the rows where the newest have been deleted."""
    if db.dialect.name == "sqlite":
        return {row.name: row.seq for row in db.execute(text("SELECT name, seq FROM sqlite_sequence"))}
    return {
        table.name: last
        for table in tables
        if table.autoincrement_column is not None
        and (last := db.scalar(select(func.pg_sequence_last_value(_sequence(db, table)))))
    }


def raise_counter(db: Connection, table: Table, last: int) -> None:
    """The table gives out no id up to `last`."""
    if last <= counters(db, [table]).get(table.name, 0):
        return
    if db.dialect.name == "sqlite":
        counter = {"name": table.name, "last": last}
        db.execute(text("DELETE FROM sqlite_sequence WHERE name = :name"), counter)
        db.execute(text("INSERT INTO sqlite_sequence VALUES (:name, :last)"), counter)
    else:
        db.execute(select(func.setval(_sequence(db, table), last)))
