"""The hashes that a destination is known to hold, so that unchanged rows are let go as they are read."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from datastation.ledger.entries import absence, state
from datastation.ledger.ledger import Ledger
from datastation.ledger.states import Absence, State
from datastation.rows.spool import MEGABYTE, Spool

MOST_INDEXED = (
    2_000_000  # so that memory stays bounded; rows beyond them take the slower way, through the spool
)
MATCHED = "matched"


class Settled:
    """A hash covers its key, so a row whose hash is here needs no other look-up."""

    def __init__(self, ledger: Ledger, folder: Path) -> None:
        self._buckets = Spool(folder, 80 * MEGABYTE)
        self.bucket_count = ledger.buckets
        hashes = []
        for entries in ledger.parts():
            if self._buckets.rows < MOST_INDEXED:
                numbered = entries.lazy().with_row_index("place", self._buckets.rows)
                settled = numbered.filter(state == State.ACCEPTED, absence == Absence.PRESENT)
                hashes.append(settled.select("hash", "place").drop_nulls().collect())
            self._buckets.append(entries)
        self._index = pl.concat(hashes).sort("hash").rechunk()
        self._matches: list[pl.Series] = []
        self._matched = pl.repeat(False, self._buckets.rows, eager=True)

    def unknown(self, hashes: pl.Series) -> pl.Series:
        """Which rows need a closer look. The others are noted as seen."""
        if self._index.is_empty():
            return pl.repeat(True, len(hashes), eager=True)
        known = self._index["hash"]
        nearest = self._index[known.search_sorted(hashes.fill_null(0)).clip(upper_bound=len(known) - 1)]
        found = (nearest["hash"] == hashes).fill_null(False)
        self._matches.append(nearest["place"].filter(found))
        return ~found

    def buckets(self) -> Iterator[pl.DataFrame]:
        """After the read: each bucket's entries, with whether a row `MATCHED`."""
        self._index = self._index.clear()
        if self._matches:
            self._matched = self._matched.scatter(pl.concat(self._matches, rechunk=True), True)
            self._matches.clear()
        start = 0
        for entries in self._buckets:
            yield entries.with_columns(self._matched.slice(start, entries.height).alias(MATCHED))
            start += entries.height

    def close(self) -> None:
        self._buckets.close()
