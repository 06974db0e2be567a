"""How each PostgreSQL type is asked for, so that it arrives exact.

The driver's own decoding is used only where it is both right and cheap. It flattens nested arrays,
overflows on infinite dates, and takes longer over a numeric than the server takes to print it.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time
from functools import partial

import polars as pl
from arro3.core import DataType, Field

from datastation.rows.columns import Kind
from datastation.rows.python_values import written


@dataclass(frozen=True)
class Fetch:
    kind: Kind
    sql: str = "{0}"
    finish: Callable[[pl.Series], pl.Series] | None = None


def _whole_fractions(texts: pl.Series) -> pl.Series:
    """The server drops a fraction's last zeros; ours has 3 or 6 digits."""
    if not texts.str.contains(".", literal=True).any():
        return texts
    return texts.str.replace(r"\.\d+", "${0}00").str.replace(r"(\.(?:\d{3})+)\d*", "${1}")


def _datetimes(texts: pl.Series) -> pl.Series:
    return _whole_fractions(texts.str.replace(" ", "T", literal=True))


def _instants(texts: pl.Series) -> pl.Series:
    return _datetimes(texts).str.replace(r":[\d.]+( BC)?$", "${0}Z").str.replace(" BCZ", "Z BC", literal=True)


def _elements(read: Callable[[str], object], arrays: pl.Series) -> pl.Series:
    """Rewrites the strings in JSON arrays; the server cannot map over an array of unknown depth."""

    def rewrite(element: re.Match[str]) -> str:
        with suppress(ValueError, OverflowError):  # infinity and years that Python lacks stay as they are
            return f'"{written(read(json.loads(element[0]))).text}"'
        return element[0]

    texts = [array and re.sub(r'"[^"]*"', rewrite, array) for array in arrays]
    return pl.Series(arrays.name, texts, pl.String)


_TEXT = "{0}::text"
# concat() uses the type's output function, as psql does; a cast adds /32 to inet and trims char(n).
_AS_PRINTED = Fetch(Kind.TEXT, "CASE WHEN num_nulls({0}) = 0 THEN concat({0}) END")
_ARRAY = "to_json({0})::text"
_TYPES = {
    **dict.fromkeys(("text", "varchar", "bpchar", "name"), Fetch(Kind.TEXT)),
    **dict.fromkeys(("int2", "int4", "int8"), Fetch(Kind.INTEGER)),
    **dict.fromkeys(("float4", "float8"), Fetch(Kind.FLOAT)),
    **dict.fromkeys(("json", "jsonb"), Fetch(Kind.JSON, _TEXT)),
    "oid": Fetch(Kind.INTEGER, "{0}::int8"),
    "bool": Fetch(Kind.BOOLEAN),
    "bytea": Fetch(Kind.BYTES),
    "uuid": Fetch(Kind.UUID, _TEXT),
    "numeric": Fetch(Kind.DECIMAL, _TEXT),
    "money": Fetch(Kind.DECIMAL, "{0}::numeric::text"),
    "date": Fetch(Kind.DATE, _TEXT),
    "time": Fetch(Kind.TIME, _TEXT, _whole_fractions),
    "timestamp": Fetch(Kind.DATETIME, _TEXT, _datetimes),
    "timestamptz": Fetch(Kind.INSTANT, "({0} AT TIME ZONE 'UTC')::text", _instants),
}
_ARRAYS = {
    "_money": Fetch(Kind.JSON, "to_json({0}::numeric[])::text"),
    "_bytea": Fetch(Kind.JSON, _ARRAY, partial(_elements, lambda text: bytes.fromhex(text[2:]))),
    "_time": Fetch(Kind.JSON, _ARRAY, partial(_elements, time.fromisoformat)),
    "_timestamp": Fetch(Kind.JSON, _ARRAY, partial(_elements, datetime.fromisoformat)),
    "_timestamptz": Fetch(Kind.JSON, _ARRAY, partial(_elements, datetime.fromisoformat)),
}


def fetch_for(field: Field) -> Fetch:
    """The server describes a domain as its base type."""
    name = field.metadata_str.get("POSTGRESQL:type", "")
    if DataType.is_list(field.type):
        return _ARRAYS.get(name, Fetch(Kind.JSON, _ARRAY))
    return _TYPES.get(name, _AS_PRINTED)
