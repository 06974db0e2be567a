"""Reads PostgreSQL through ADBC, which streams a binary COPY into Arrow batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING
from urllib.parse import quote, urlencode

import adbc_driver_postgresql
import polars as pl
from adbc_driver_manager import AdbcConnection, AdbcStatement
from arro3.core import Array, DataType, RecordBatch, Schema

from datastation.contracts.connector import Reading, require_distinct
from datastation.contracts.context import Context
from datastation.contracts.errors import Failure
from datastation.contracts.secrets import conceal
from datastation.rows.columns import Column
from datastation_connectors.sql.arrow_stream import frames
from datastation_connectors.sql.faults import connect_fault, explained, interruptible, query_fault
from datastation_connectors.sql.options import SqlConnection
from datastation_connectors.sql.postgres_types import Fetch, fetch_for
from datastation_connectors.sql.statement import Statement, is_moment

if TYPE_CHECKING:
    from sqlalchemy import URL

BATCH_BYTES = 4 << 20
# Local to the transaction, so that nothing lingers behind a pooler such as PgBouncer.
_BEGIN = """BEGIN READ ONLY; SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres;
    SET LOCAL bytea_output = hex; SET LOCAL extra_float_digits = 3;
    SET LOCAL standard_conforming_strings = on"""


def libpq_defaults(connection: SqlConnection) -> dict[str, str]:
    return {
        "connect_timeout": str(connection.connect_seconds),
        "application_name": "DataStation",
        "keepalives_idle": "60",
    }


def _libpq_uri(url: URL, connection: SqlConnection) -> str:
    named = {"host": url.host, "port": url.port, "dbname": url.database, "user": url.username}
    settings = libpq_defaults(connection) | {name: str(value) for name, value in named.items() if value}
    settings |= {name: ",".join(values) for name, values in url.normalized_query.items()}
    if url.password:
        settings["password"] = url.password
    return conceal("postgresql://?" + urlencode(settings | {"client_encoding": "UTF8"}, quote_via=quote))


@contextmanager
def read(
    url: URL, options: SqlConnection, context: Context, query: Statement, limit: int | None
) -> Iterator[Reading]:
    with ExitStack() as stack:
        with explained(context, connect_fault):
            database = stack.enter_context(adbc_driver_postgresql.connect(_libpq_uri(url, options)))
            connection = stack.enter_context(AdbcConnection(database))
        stack.enter_context(interruptible(context, connection.cancel))
        with explained(context, query_fault):
            _execute(connection, _BEGIN)
            if options.timezone:
                _set(connection, "TimeZone", options.timezone)
            sql = _with_parameters(connection, query)
            schema = _describe(connection, sql)
            fetches = [fetch_for(schema.field(n)) for n in range(len(schema))]
            statement = stack.enter_context(AdbcStatement(connection))
            statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(BATCH_BYTES)})
            statement.set_sql_query(_select(sql, fetches, limit))
            stream, _ = statement.execute_query()
            stack.callback(stream.release)
        columns = [Column(name, fetch.kind) for name, fetch in zip(schema.names, fetches, strict=True)]
        yield Reading(columns, _batches(frames(stream), schema.names, fetches, context))


def _batches(
    fetched: Iterator[pl.DataFrame], names: Sequence[str], fetches: Sequence[Fetch], context: Context
) -> Iterator[pl.DataFrame]:
    with explained(context, query_fault):
        for frame in fetched:
            context.check()
            yield pl.DataFrame(
                {
                    name: fetch.finish(values) if fetch.finish else values
                    for name, fetch, values in zip(names, fetches, frame, strict=True)
                }
            )


def _describe(connection: AdbcConnection, sql: str) -> Schema:
    """Also proves the text to be one whole statement, so that it cannot break out of `_select`."""
    with AdbcStatement(connection) as statement:
        statement.set_sql_query(sql)
        schema = Schema.from_arrow(statement.execute_schema())
    if not schema.names:
        raise Failure("The query returns no columns. A source is one SELECT statement, and can only read.")
    require_distinct(schema.names)
    return schema


def _select(sql: str, fetches: Sequence[Fetch], limit: int | None) -> str:
    """A bare projection over a subquery keeps its order."""
    aliases = [f"c{n}" for n in range(len(fetches))]
    values = [f"{fetch.sql.format(alias)} AS {alias}" for alias, fetch in zip(aliases, fetches, strict=True)]
    return (
        f"SELECT {', '.join(values)} FROM (\n{sql}\n) AS source ({', '.join(aliases)}) "
        f"LIMIT {'ALL' if limit is None else limit}"
    )


def _with_parameters(connection: AdbcConnection, query: Statement) -> str:
    """COPY takes no parameters, and without COPY the driver holds the whole result in memory.

    So each value is bound to a setting of the transaction, and the query reads it from there, as the
    type that the server infers for its place.
    """
    if not query.values:
        return query.parts[0]
    types = _parameter_types(connection, query.sql(lambda n: f"${n + 1}"))
    for n, value in enumerate(query.values):
        # In the session's zone a moment suits both kinds of column: a cast to timestamp drops the offset.
        _set(connection, f"datastation.p{n}", str(value), "timestamptz" if is_moment(value) else "text")
    return query.sql(
        lambda n: "NULL" if query.values[n] is None else f"(current_setting('datastation.p{n}')::{types[n]})"
    )


def _parameter_types(connection: AdbcConnection, sql: str) -> list[str]:
    _describe(connection, sql)
    _execute(connection, f"PREPARE datastation AS {sql}")
    with AdbcStatement(connection) as statement:
        statement.set_sql_query(
            "SELECT format_type(unnest(parameter_types), -1) FROM pg_prepared_statements "
            "WHERE name = 'datastation'"
        )
        types = pl.DataFrame(statement.execute_query()[0]).to_series().to_list()
    _execute(connection, "DEALLOCATE datastation")
    return types


def _set(connection: AdbcConnection, name: str, value: str, through: str = "text") -> None:
    _execute(connection, f"SELECT set_config($1, $2::{through}::text, true)", name, value)


def _execute(connection: AdbcConnection, sql: str, *values: str) -> None:
    with AdbcStatement(connection) as statement:
        statement.set_sql_query(sql)
        if values:
            arrays = [Array([value], DataType.string()) for value in values]
            statement.bind(RecordBatch.from_arrays(arrays, names=[str(n) for n in range(len(values))]))
        statement.execute_update()
