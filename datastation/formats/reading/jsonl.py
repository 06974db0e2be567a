"""JSON Lines. Values are spooled as the JSON text that they are, until each column's kind is known."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import msgspec
import polars as pl

from datastation.contracts.connector import Reading
from datastation.contracts.errors import Failure
from datastation.formats.reading.header import MOST_COLUMNS
from datastation.formats.reading.query import FileQuery
from datastation.formats.reading.text_file import BOM, TextFile, open_text
from datastation.rows.columns import NUMBERS, Column, Kind
from datastation.rows.spool import Spool

_Object = dict[str, msgspec.Raw]

_NULL = msgspec.Raw(b"null")
_PATTERNS = {
    Kind.TEXT: r'^"',
    Kind.BOOLEAN: r"^[tf]",
    Kind.JSON: r"^[\[{]",
    Kind.INTEGER: r"^-?\d+$",
    Kind.DECIMAL: r"^-?\d+\.\d+$",
    Kind.FLOAT: r"^[-\d.]+[eE]",
}


@contextmanager
def read(local: Path, name: str, query: FileQuery, scratch: Path) -> Iterator[Reading]:
    kinds: dict[str, set[Kind]] = {}
    with Spool(scratch) as spool:
        with open_text(local, name, query.encoding) as file:
            for objects in _objects(file):
                keys = dict.fromkeys(chain.from_iterable(objects))
                if len(kinds.keys() | keys) > MOST_COLUMNS:
                    raise Failure(f"{name} has over {MOST_COLUMNS:,} different keys. Nest or remove some.")
                texts = {key: _json_texts(objects, key) for key in keys}
                for key, values in texts.items():
                    kinds.setdefault(key, set()).update(_kinds(values))
                if texts:
                    spool.append(pl.DataFrame(texts))
        if not kinds:
            raise Failure(f"{name} is empty. It needs one row at least, to name the columns.")
        columns = [Column(key, _settled(found)) for key, found in kinds.items()]
        yield Reading(columns, (_final(batch, columns) for batch in spool), total=spool.rows)


def _objects(file: TextFile) -> Iterator[list[_Object]]:
    decoder = msgspec.json.Decoder(_Object)
    number = 0
    while chunk := file.chunk():
        objects = []
        for line in io.StringIO(chunk, newline=""):
            number += 1
            if line := line.removeprefix(BOM).strip():
                try:
                    objects.append(decoder.decode(line))
                except (msgspec.DecodeError, RecursionError) as error:
                    raise Failure(
                        f"{file.name}, line {number}: this is not one whole JSON object ({error}). "
                        "JSON Lines has one {...} a line, with no commas or brackets around them."
                    ) from None
        yield objects


def _json_texts(objects: Sequence[_Object], key: str) -> pl.Series:
    values = [bytes(row.get(key, _NULL)) for row in objects]
    return pl.Series(values, dtype=pl.Binary).cast(pl.String).replace("null", None)


def _kinds(values: pl.Series) -> list[Kind]:
    tests = [pl.first().str.contains(pattern).any().alias(kind) for kind, pattern in _PATTERNS.items()]
    found = values.to_frame().select(tests).row(0)
    return [kind for kind, present in zip(_PATTERNS, found, strict=True) if present]


def _settled(kinds: set[Kind]) -> Kind:
    if len(kinds) == 1:
        return next(iter(kinds))
    if kinds and kinds <= NUMBERS:
        return Kind.FLOAT if Kind.FLOAT in kinds else Kind.DECIMAL
    return Kind.JSON if Kind.JSON in kinds else Kind.TEXT


def _final(batch: pl.DataFrame, columns: Sequence[Column]) -> pl.DataFrame:
    absent = pl.Series([None] * batch.height, dtype=pl.String)
    return pl.DataFrame(
        {column.name: _text(batch.get_column(column.name, default=absent), column.kind) for column in columns}
    )


def _text(values: pl.Series, kind: Kind) -> pl.Series:
    if kind is Kind.JSON:  # without layout, so that saving it another way changes no hash
        return values.str.replace_all(r'("(?:[^"\\]|\\.)*")|\s+', "${1}")
    if kind is Kind.TEXT:
        strings = pl.when(pl.first().str.starts_with('"')).then(pl.first())
        return (
            values.to_frame().select(pl.coalesce(strings.str.json_decode(pl.String), pl.first())).to_series()
        )
    return values
