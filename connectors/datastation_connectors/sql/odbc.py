"""Reads any ODBC driver, and SQL Server's types to their last digit.

SQLAlchemy only builds the connection string: its dialect would cut times to microseconds, and asks
questions on connecting that only SQL Server can answer.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time, timedelta, timezone
from functools import partial
from typing import TYPE_CHECKING, Any

from datastation.contracts.context import Context
from datastation.rows.python_values import Single, Written, kind_of, written
from datastation_connectors.sql.alchemy import driver_needed
from datastation_connectors.sql.cursors import Cursor, Described
from datastation_connectors.sql.driver_thread import DriverThread
from datastation_connectors.sql.faults import connect_fault, explained
from datastation_connectors.sql.options import SqlConnection
from datastation_connectors.sql.statement import Statement

if TYPE_CHECKING:
    from sqlalchemy import URL

_TIMESTAMP, _TIME2, _DATETIMEOFFSET = 93, -154, -155
_SINGLE_PRECISIONS = (7, 9, 24)  # drivers count a 4-byte float's digits or its bits
_EPOCH = datetime(1900, 1, 1)


@contextmanager
def cursor(url: URL, options: SqlConnection, context: Context, query: Statement) -> Iterator[Cursor]:
    with closing(_connect(url, options, context)) as connection:  # closing rolls back
        rows = connection.cursor()
        with DriverThread(context, rows.cancel) as thread:
            thread.call(rows.execute, query.sql(lambda _: "?"), *query.local_values(options.timezone))
            while rows.description is None and thread.call(rows.nextset):
                pass  # a stored procedure reports its counts before its rows
            columns = [_described(*column) for column in rows.description or ()]
            yield Cursor(columns, partial(thread.call, rows.fetchmany))


def _connect(url: URL, options: SqlConnection, context: Context) -> Any:
    with driver_needed(url, context):
        import pyodbc

        dialect = url.get_dialect()()
    pyodbc.pooling = False
    pyodbc.native_uuid = True
    with explained(context, connect_fault):
        (settings,), _ = dialect.create_connect_args(url)
        connection = pyodbc.connect(settings, timeout=options.connect_seconds, readonly=True)
    connection.add_output_converter(_DATETIMEOFFSET, read_datetimeoffset)
    if "msodbcsql" in connection.getinfo(pyodbc.SQL_DRIVER_NAME).lower():
        connection.add_output_converter(_TIMESTAMP, read_datetime)
        connection.add_output_converter(_TIME2, read_time)
    return connection


def _described(name: str, python_type: type, _display: object, size: int, *_: object) -> Described:
    single = python_type is float and size in _SINGLE_PRECISIONS
    return Described(name, kind_of(python_type), Single if single else None)


def read_datetimeoffset(raw: bytes | None) -> Written | None:
    if raw is None:
        return None
    *clock, nanoseconds, hours, minutes = struct.unpack("<6hI2h", raw)
    zone = timezone(timedelta(hours=hours, minutes=minutes))
    return written(datetime(*clock).replace(tzinfo=zone), nanoseconds)


def read_datetime(raw: bytes | None) -> Written | None:
    """Three types share one ODBC code, and their lengths tell them apart."""
    if raw is None:
        return None
    if len(raw) == 4:  # smalldatetime
        days, minutes = struct.unpack("<2H", raw)
        return written(_EPOCH + timedelta(days, minutes=minutes))
    if len(raw) == 8:  # datetime, in 300ths of a second
        days, ticks = struct.unpack("<iI", raw)
        return written(_EPOCH + timedelta(days, milliseconds=round(ticks * 10 / 3)))
    *clock, nanoseconds = struct.unpack("<6hI", raw)  # datetime2
    return written(datetime(*clock), nanoseconds)


def read_time(raw: bytes | None) -> Written | None:
    if raw is None:
        return None
    hour, minute, second, nanoseconds = struct.unpack("<3H2xI", raw)
    return written(time(hour, minute, second), nanoseconds)
