"""The source's rows that some step may need again after the read."""

import threading
from collections.abc import Iterator
from itertools import pairwise

import polars as pl

from datastation.engine.shape import ROW
from datastation.rows.spool import Spool

_BATCH_ROWS = 10_000


class KeptRows:
    """Batches are added in the order of their `ROW` numbers."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._firsts: list[int] = []
        self._few: list[pl.DataFrame] = []
        self._joining = threading.Lock()  # steps may read side by side

    def add(self, batch: pl.DataFrame, wanted: list[pl.Series]) -> None:
        """`wanted` holds each step's row numbers."""
        if any(len(numbers) == batch.height for numbers in wanted):
            self._join_few()
            self._append(batch)
        elif any(map(len, wanted)):
            # Through bytes, or a few rows would keep all the text of their batch in memory.
            rows = batch.filter(pl.col(ROW).is_in(pl.concat(wanted).implode()))
            self._few.append(
                pl.read_ipc_stream(
                    rows.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()
                )
            )
            if sum(map(len, self._few)) >= _BATCH_ROWS:
                self._join_few()

    def _join_few(self) -> None:
        with self._joining:
            if self._few:
                self._append(pl.concat(self._few, rechunk=True))
                self._few.clear()

    def _append(self, batch: pl.DataFrame) -> None:
        self._firsts.append(batch[ROW][0])
        self._spool.append(batch)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        self._join_few()
        return iter(self._spool)

    def gather(self, numbers: pl.Series) -> Iterator[pl.DataFrame]:
        """The rows of these ascending numbers, a batch at a time."""
        self._join_few()
        bounds = [*numbers.search_sorted(pl.Series(self._firsts, dtype=numbers.dtype)), len(numbers)]
        for place, (first, last) in enumerate(pairwise(bounds)):
            if first < last:
                batch = self._spool[place]
                yield (
                    batch
                    if last - first == batch.height
                    else batch[batch[ROW].search_sorted(numbers[first:last])]
                )
