"""SQLite files. A value there has no fixed type, so a column's declared type says how to read it."""

from __future__ import annotations

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from math import isfinite
from typing import TYPE_CHECKING, Literal

from datastation.contracts.context import Context
from datastation.contracts.errors import Failure
from datastation.rows.columns import Kind
from datastation.rows.python_values import Written, clock_text, written
from datastation_connectors.sql.cursors import Cursor, Described
from datastation_connectors.sql.driver_thread import DriverThread
from datastation_connectors.sql.faults import is_passing, reason
from datastation_connectors.sql.options import SqlConnection
from datastation_connectors.sql.statement import Statement

if TYPE_CHECKING:
    from sqlalchemy import URL

_BOOLEANS = {"1": True, "true": True, "0": False, "false": False}
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TIME = re.compile(r"((?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d)(?:\.(\d{1,9}))?")
_DATETIME = re.compile(r"(\d{4}-\d\d-\d\d[ T]\d\d:\d\d(?::\d\d)?)(?:\.(\d{1,9}))? ?(Z|[+-]\d\d(?::?\d\d)?)?")


def connect(
    url: URL, options: SqlConnection, context: Context, mode: Literal["ro", "rw"]
) -> sqlite3.Connection:
    """Neither mode creates a file, and with ATTACH barred no statement reaches another."""
    path = context.local_path(url.database or "")
    if not path.is_file():
        raise Failure(f"Connection '{context.name}' finds no SQLite file at {path}. Correct its URL.")
    try:
        connection = sqlite3.connect(
            f"{path.as_uri()}?mode={mode}", options.connect_seconds, uri=True, check_same_thread=False
        )
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA schema_version").fetchall()  # the first read of the file
    except sqlite3.Error as error:
        if is_passing(error):
            raise
        raise Failure(
            f"Connection '{context.name}' cannot open {path} ({reason(error)}). Check its URL and the file."
        ) from error
    return connection


@contextmanager
def cursor(url: URL, options: SqlConnection, context: Context, query: Statement) -> Iterator[Cursor]:
    with (
        closing(connect(url, options, context, "ro")) as connection,
        DriverThread(context, connection.interrupt) as thread,
    ):
        # Only a view tells the declared types of a query's columns. It lives in memory, not in the file.
        connection.execute(f"CREATE TEMP VIEW datastation_source AS {query.sql(lambda _: 'NULL')}")
        declared = [row[2] for row in connection.execute("PRAGMA temp.table_info(datastation_source)")]
        connection.execute("PRAGMA query_only = ON")
        values = [
            str(value) if isinstance(value, date) else value for value in query.local_values(options.timezone)
        ]
        rows = connection.cursor()
        thread.call(rows.execute, query.sql(lambda _: "?"), values)
        names = [column[0] for column in rows.description]
        yield Cursor(list(map(_described, names, declared)), partial(thread.call, rows.fetchmany))


def _described(name: str, declared: str) -> Described:
    word, *sizes = re.findall(r"\w+", declared.upper()) or [""]
    match word:
        case "BOOL" | "BOOLEAN":
            return Described(name, Kind.BOOLEAN, _boolean)
        case "DECIMAL" | "NUMERIC":
            scale = int(sizes[1]) if len(sizes) == 2 and sizes[1].isdecimal() else 0
            return Described(name, Kind.DECIMAL, partial(_decimal, scale))
        case "DATE":
            return Described(name, Kind.DATE, _date)
        case "DATETIME" | "TIMESTAMP":
            return Described(name, Kind.DATETIME, _date)
        case "TIME":
            return Described(name, Kind.TIME, _time)
        case "JSON":
            return Described(name, Kind.JSON, _json)
        case "REAL" | "FLOAT" | "DOUBLE":
            return Described(name, Kind.FLOAT)
        case "BLOB":
            return Described(name, Kind.BYTES)
    return Described(name, Kind.INTEGER if "INT" in word else Kind.TEXT)


# Each of these hands back unchanged a value that is not what its column declares.


def _boolean(value: object) -> object:
    return _BOOLEANS.get(str(value).lower(), value)


def _decimal(scale: int, value: object) -> object:
    """Pads to the declared scale, and never rounds."""
    if not isinstance(value, int | float) or not isfinite(value):
        return value
    number = Decimal(repr(value))
    digits = len(f"{number:f}".partition(".")[2].rstrip("0"))
    return Written(Kind.DECIMAL, f"{number:.{max(scale, digits)}f}")


def _date(value: object) -> object:
    if isinstance(value, str):
        with suppress(ValueError, OverflowError):
            if _DATE.fullmatch(value):
                return date.fromisoformat(value)
            if found := _DATETIME.fullmatch(value):
                return written(datetime.fromisoformat(found[1] + (found[3] or "")), _nanoseconds(found[2]))
    return value


def _time(value: object) -> object:
    found = isinstance(value, str) and _TIME.fullmatch(value)
    return Written(Kind.TIME, clock_text(found[1], _nanoseconds(found[2]))) if found else value


def _nanoseconds(fraction: str | None) -> int:
    return int((fraction or "").ljust(9, "0"))


def _json(value: object) -> object:
    if isinstance(value, str | int | float):
        with suppress(ValueError, RecursionError):
            json.loads(str(value), parse_constant=int)  # int() refuses NaN and Infinity, as JSON does
            return Written(Kind.JSON, str(value))
    return value
