"""The limit on one value."""

import polars as pl

from datastation.contracts.errors import Failure

LARGEST_CELL = 64 << 20


def require_cells_within_limit(batch: pl.DataFrame, first_row: int) -> None:
    if batch.estimated_size() <= LARGEST_CELL:  # so an ordinary batch is not searched
        return
    for column in batch.select(pl.col(pl.String)):
        if (over := column.str.len_bytes() > LARGEST_CELL).any():
            raise Failure(
                f"Row {first_row + over.arg_true()[0] + 1:,} has over {LARGEST_CELL >> 20} MB in the column "
                f"'{column.name}'. Leave that column out of the query, or shorten it there."
            )
