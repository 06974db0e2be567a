"""Writes a parcel to a table, in one transaction.

An upsert is an UPDATE and then an INSERT of what is still missing: every database takes that, and the
table needs no unique constraint on exactly the step's keys.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl
import sqlalchemy as sa
from sqlalchemy.exc import DataError, IntegrityError

from datastation.contracts.connector import Parcel
from datastation.contracts.context import Context
from datastation.contracts.errors import Failure, Refused, Transient, nearest
from datastation.rows.columns import Column, Columns, Kind, find_column
from datastation.rows.text import named
from datastation_connectors.sql.faults import explained, is_passing, reason, sqlstate

_ROWS_AT_ONCE = 2000
_ROW_FAULTS = ("22", "23", "P0001")  # data, constraint, raised by a trigger


@dataclass(frozen=True)
class _Target:
    """A sent column and where it goes."""

    sent: Column
    column: sa.ColumnClause[Any]
    parameter: str

    @property
    def value(self) -> sa.BindParameter[Any]:
        return sa.bindparam(self.parameter)  # untyped: the database converts the text


def write(connection: sa.Connection, name: str, parcel: Parcel, context: Context) -> None:
    with explained(context, partial(_write_fault, name)):
        table = _table(connection, name)
        sent_keys = [_column(parcel.columns, key, "The step") for key in parcel.keys]
        if parcel.removal and not sent_keys:
            raise Failure(f"Rows cannot be removed from the table '{name}' without keys. Give the step keys.")
        targets = _targets(table, sent_keys if parcel.removal else parcel.columns)
        keys = [target for target in targets if target.sent in sent_keys]
        for rows in _alike(parcel, keys):
            context.check()
            values = _values(rows, targets, connection.dialect.name)
            matches = [
                key.column.is_(None) if values[0][key.parameter] is None else key.column == key.value
                for key in keys
            ]
            if parcel.removal:
                connection.execute(sa.delete(table).where(*matches), values)
            else:
                for statement in _upsert(table, targets, matches, parcel_keys=sent_keys):
                    connection.execute(statement, values)
    with explained(context, partial(_commit_fault, name, bool(keys))):
        connection.commit()


def _table(connection: sa.Connection, name: str) -> sa.TableClause:
    schema, _, table = (sa.quoted_name(part, quote=True) for part in name.rpartition("."))
    nothing = sa.select(sa.text("*")).select_from(sa.table(table, schema=schema or None)).where(sa.false())
    with connection.execute(nothing) as result:
        names = [sa.quoted_name(key, quote=True) for key in list(result.keys())]
    return sa.table(table, *map(sa.column, names), schema=schema or None)


def _column(columns: Columns, name: str, owner: str) -> Column:
    if found := find_column(columns, name):
        return found
    raise Failure(f"{owner} has no column '{name}'. {nearest(name, (column.name for column in columns))}")


def _targets(table: sa.TableClause, sent: Columns) -> list[_Target]:
    present = [Column(column.name) for column in table.columns]
    names = [_column(present, column.name, f"The table '{table.name}'").name for column in sent]
    for name in names:
        if names.count(name) > 1:
            raise Failure(f"Two of the step's columns would go to '{name}' in '{table.name}'. Rename one.")
    return [_Target(sent[n], table.columns[name], f"datastation_{n}") for n, name in enumerate(names)]


def _alike(parcel: Parcel, keys: Sequence[_Target]) -> Iterator[pl.DataFrame]:
    """Groups of rows whose keys are null in the same parts, since `=` never matches a null."""
    for batch in parcel.rows:
        for rows in batch.iter_slices(_ROWS_AT_ONCE):
            if keys:
                nulls = [named(key.sent.name).is_null() for key in keys]
                yield from (group for _, group in rows.group_by(nulls, maintain_order=True))
            else:
                yield rows


def _values(rows: pl.DataFrame, targets: Sequence[_Target], dialect: str) -> list[dict[str, Any]]:
    def typed(column: Column) -> pl.Expr:
        if column.kind is Kind.BYTES:
            return named(column.name).str.decode("base64")
        if column.kind is Kind.BOOLEAN and dialect != "postgresql":  # the others keep 1 and 0
            return named(column.name) == "true"
        return named(column.name)

    return rows.select(typed(target.sent).alias(target.parameter) for target in targets).to_dicts()


def _upsert(
    table: sa.TableClause,
    targets: Sequence[_Target],
    matches: Sequence[sa.ColumnElement[bool]],
    parcel_keys: Columns,
) -> Iterator[sa.Executable]:
    if not matches:
        yield sa.insert(table).values({target.column: target.value for target in targets})
        return
    if changes := {target.column: target.value for target in targets if target.sent not in parcel_keys}:
        yield sa.update(table).where(*matches).values(changes)
    missing = sa.select(*(target.value for target in targets)).where(~sa.exists().where(*matches))
    yield sa.insert(table).from_select([target.column for target in targets], missing)


def _is_about_rows(error: Exception) -> bool:
    return isinstance(error, DataError | IntegrityError) or sqlstate(error).startswith(_ROW_FAULTS)


def _write_fault(table: str, name: str, error: Exception) -> Failure:
    place = f"the table '{table}' on connection '{name}'"
    if _is_about_rows(error):
        return Refused(f"Refused by {place}: {reason(error)}.")
    if is_passing(error) or getattr(error, "connection_invalidated", False):
        return Transient(f"Writing to {place} was broken off ({reason(error)}).")
    return Failure(
        f"Could not write to {place} ({reason(error)}). Check its name, and that this user may change it."
    )


def _commit_fault(table: str, repeatable: bool, name: str, error: Exception) -> Failure:
    if not getattr(error, "connection_invalidated", False):
        return _write_fault(table, name, error)
    # Without keys, another try could add every row twice.
    return (Transient if repeatable else Failure)(
        f"Connection '{name}' was lost while saving to the table '{table}' ({reason(error)}).",
        may_have_arrived=True,
    )
