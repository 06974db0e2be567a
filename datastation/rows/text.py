"""The text of a value: the one place that turns typed columns into what is hashed and sent.

Hashes are taken over this text, so any change to it resends rows. Golden tests pin it.
"""

import polars as pl

from datastation.rows.columns import Columns, Kind

_UUID_GROUPS = ((0, 8), (8, 4), (12, 4), (16, 4), (20, 12))


def empty_batch(columns: Columns) -> pl.DataFrame:
    return pl.DataFrame(schema={column.name: pl.String for column in columns})


def named(name: str) -> pl.Expr:
    """A column by its exact name; `pl.col` reads "*" and "^…$" as patterns."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.col(f"^{pl.escape_regex(name)}$")
    return pl.col(name)


def as_text(batch: pl.DataFrame, columns: Columns) -> pl.DataFrame:
    """Every column as text. One that is text already is taken to be in its final form."""
    schema = batch.schema
    typed = [
        _text(named(column.name), schema[column.name], column.kind).alias(column.name)
        for column in columns
        if schema[column.name] != pl.String
    ]
    return batch.with_columns(typed) if typed else batch


def _text(values: pl.Expr, dtype: pl.DataType, kind: Kind) -> pl.Expr:
    if dtype == pl.Binary and kind is Kind.UUID:
        digits = values.bin.encode("hex")
        return pl.concat_str([digits.str.slice(*group) for group in _UUID_GROUPS], separator="-")
    if dtype == pl.Binary:
        return values.bin.encode("base64")
    if dtype.is_float():
        return values.cast(pl.String).str.strip_suffix(".0").str.replace("inf", "Infinity", literal=True)
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return values.dt.convert_time_zone("UTC").dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    if dtype == pl.Datetime:
        return values.dt.to_string("%Y-%m-%dT%H:%M:%S%.f")
    if dtype == pl.Time:
        return values.dt.to_string("%H:%M:%S%.f")
    return values.cast(pl.String)
