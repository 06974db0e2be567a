"""Encodes rows as the engine does."""

import io

import polars as pl
from pydantic import TypeAdapter

from datastation.formats import AnyFormat
from datastation.rows.columns import Column, Kind

FORMATS = TypeAdapter(AnyFormat)
SCOPE = {"job": {"name": 'the "dues"'}, "file": {"sequence": 7, "name": "out/members.zip"}}


def table(**values):
    """Text columns; a pair of a kind and its values gives another kind, and dots in a name nest."""
    columns, data = [], {}
    for name, given in values.items():
        kind, data[name] = given if isinstance(given, tuple) else (Kind.TEXT, given)
        columns.append(Column(name, kind, tuple(name.split(".")) if "." in name else ()))
    return pl.DataFrame(data, schema=dict.fromkeys(data, pl.String)), columns


def encode(options, rows, *, appending=False):
    """Writes an empty batch and then two rows at a time, so that every test crosses batches."""
    batch, columns = rows
    out = io.BytesIO()
    writer = FORMATS.validate_python(options).writer(out, columns, SCOPE, appending=appending)
    for part in (batch.clear(), *batch.iter_slices(2)):
        writer.write(part)
    writer.finish()
    return out.getvalue()


def misfits(options, rows):
    found = FORMATS.validate_python(options).misfits(*rows)
    return None if found is None else found.to_list()
