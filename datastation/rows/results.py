"""Turns what DuckDB works out back into text of a fixed kind."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import polars as pl

from datastation.rows.columns import Column, Kind
from datastation.rows.json_text import json_objects, json_values
from datastation.rows.text import as_text

if TYPE_CHECKING:
    from duckdb.sqltypes import DuckDBPyType

_KINDS = {
    **{f"{sign}{size}": Kind.INTEGER for sign in ("", "u") for size in ("tinyint", "smallint", "integer")},
    **dict.fromkeys(("bigint", "ubigint", "hugeint", "uhugeint", "bignum"), Kind.INTEGER),
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"), Kind.DATETIME),
    **dict.fromkeys(("list", "array", "struct", "map", "tuple", "variant"), Kind.JSON),
    **dict.fromkeys(("float", "double"), Kind.FLOAT),
    "decimal": Kind.DECIMAL,
    "boolean": Kind.BOOLEAN,
    "date": Kind.DATE,
    "time": Kind.TIME,
    "timestamp with time zone": Kind.INSTANT,
    "uuid": Kind.UUID,
    "blob": Kind.BYTES,
}
_KEPT_TYPED = {Kind.DECIMAL, Kind.FLOAT, Kind.BOOLEAN, Kind.DATE, Kind.DATETIME, Kind.INSTANT, Kind.BYTES}
_LAST_DAY = 90_000_000  # after 1970; Polars panics a little further on
_UNITS_A_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def kind_of(sql_type: DuckDBPyType) -> Kind:
    return Kind.JSON if str(sql_type) == "JSON" else _KINDS.get(sql_type.id, Kind.TEXT)


def carried(value: str, sql_type: DuckDBPyType) -> str:
    """SQL for the value in a form that Polars can hold without loss."""
    if sql_type.id in ("list", "array"):
        return f"list_transform({value}, lambda item: {carried('item', _members(sql_type)[0][1])})"
    if sql_type.id in ("struct", "tuple"):
        members = ", ".join(
            f"m{place} := {carried(f'struct_extract_at({value}, {place})', member)}"
            for place, (_, member) in enumerate(_members(sql_type), 1)
        )
        return f"CASE WHEN {value} IS NOT NULL THEN struct_pack({members}) END"
    kind = kind_of(sql_type)
    if kind is Kind.JSON and str(sql_type) != "JSON":
        return f"to_json({value})::VARCHAR"
    return value if kind in _KEPT_TYPED else f"{value}::VARCHAR"


def text_of(values: pl.Series, sql_type: DuckDBPyType) -> pl.Series:
    """The text of values that came as `carried` says."""
    if sql_type.id in ("list", "array"):
        return _lists(values, _members(sql_type)[0][1])
    if sql_type.id in ("struct", "tuple"):
        return _structs(values, _members(sql_type))
    kind = kind_of(sql_type)
    if kind in (Kind.DATE, Kind.DATETIME, Kind.INSTANT):
        return _moments(values, kind)
    if kind is Kind.TIME:  # it came as text, because Polars cannot hold 24:00:00
        times = values.str.to_time("%H:%M:%S%.f", strict=False)
        return _plain(times, kind).fill_null(values)
    return _plain(values, kind)


def _members(sql_type: DuckDBPyType) -> list[Any]:
    return cast("list[Any]", sql_type.children)


def _plain(values: pl.Series, kind: Kind) -> pl.Series:
    return as_text(values.to_frame("value"), [Column("value", kind)]).to_series()


def _moments(values: pl.Series, kind: Kind) -> pl.Series:
    per_day = _UNITS_A_DAY[values.dtype.time_unit] if isinstance(values.dtype, pl.Datetime) else 1
    count = values.to_physical().cast(pl.Int64)
    limit = min(_LAST_DAY * per_day, 2**63 - 2)
    finite = count.is_between(-limit, limit)
    if finite.all():
        return _plain(values, kind).str.strip_prefix("+")
    text = _plain(pl.select(pl.when(finite).then(values)).to_series(), kind).str.strip_prefix("+")
    infinite = pl.when(count > 0).then(pl.lit("infinity")).when(count < 0).then(pl.lit("-infinity"))
    return pl.select(pl.coalesce(text, infinite)).to_series()


def _lists(values: pl.Series, item_type: DuckDBPyType) -> pl.Series:
    lengths = values.list.len()
    filled = values.to_frame("item").with_row_index().filter(lengths > 0).explode("item")
    items = text_of(filled["item"], item_type).to_frame("item")
    joined = (
        filled.select("index", json_values(items, Column("item", kind_of(item_type))))
        .group_by("index")
        .agg(pl.col("item").str.join(","))
    )
    inner = pl.repeat("", len(values), eager=True).scatter(joined["index"], joined["item"])
    return pl.select(pl.when(values.is_not_null()).then("[" + inner + "]")).to_series()


def _structs(values: pl.Series, members: list[tuple[str, DuckDBPyType]]) -> pl.Series:
    parts = zip(values.struct.unnest(), members, strict=True)
    texts = pl.DataFrame({part.name: text_of(part, member) for part, (_, member) in parts})
    named = zip(texts.columns, members, strict=True)
    columns = [Column(part, kind_of(member), (name,)) for part, (name, member) in named]
    if all(name for name, _ in members):
        text = json_objects(texts, columns)
    else:  # (a, b) has no names, so it is an array
        items = pl.concat_str([pl.lit(json_values(texts, column)) for column in columns], separator=",")
        text = pl.select("[" + items + "]").to_series()
    return pl.select(pl.when(values.is_not_null()).then(text)).to_series()
