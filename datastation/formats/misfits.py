"""Finds the rows that a format cannot hold, a whole column at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from datastation.rows.columns import Columns

if TYPE_CHECKING:
    import polars as pl


class Rule(NamedTuple):
    broken: pl.Expr
    reason: str


def reasons(batch: pl.DataFrame, rules: Sequence[Rule]) -> pl.Series | None:
    """For each row, the reason of the first rule that it breaks. None if no row breaks any."""
    if not rules:
        return None
    import polars as pl

    flags = batch.select(rule.broken.alias(str(number)) for number, rule in enumerate(rules))
    found = [
        pl.when(pl.col(flag.name)).then(pl.lit(rule.reason))
        for rule, flag in zip(rules, flags, strict=True)
        if flag.any()
    ]
    return flags.select(pl.coalesce(found).alias("reason")).to_series() if found else None


def column_texts(batch: pl.DataFrame, columns: Columns) -> Iterator[tuple[str, bytes]]:
    """Each column's name, and its values end to end in UTF-8: searched far faster than value by value."""
    from datastation.rows.text import named

    texts = batch.select(named(column.name).str.join("").cast(bytes) for column in columns)
    return zip(texts.columns, texts.row(0), strict=True)


def columns_holding(batch: pl.DataFrame, columns: Columns, parts: Sequence[str]) -> list[str]:
    sought = [part.encode() for part in parts]
    # One byte is found many times faster than several, so the first is looked for first.
    return [
        name
        for name, text in column_texts(batch, columns)
        if any(part[0] in text and part in text for part in sought)
    ]


def holding(batch: pl.DataFrame, columns: Columns, parts: Sequence[str], why: str) -> list[Rule]:
    """A rule for each column in which one of `parts` occurs."""
    from datastation.rows.text import named

    return [
        Rule(named(name).str.contains_any(list(parts)), f"'{name}' holds {why}.")
        for name in columns_holding(batch, columns, parts)
    ]
