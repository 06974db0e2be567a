"""Sorts more rows than fit in memory into numbered piles, to be worked on one at a time."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import polars as pl

from datastation.rows.spool import Spool

PILE = "\x1fpile"
ROWS_AT_ONCE = 250_000


class Piles:
    def __init__(self, folder: Path, buffered_rows: int = ROWS_AT_ONCE) -> None:
        self._spool = Spool(folder)
        self._buffered_rows = buffered_rows
        self._loose: list[pl.DataFrame] = []
        self._loose_rows = 0
        self._pieces: dict[int, list[int]] = defaultdict(list)
        self.rows = 0

    def add(self, frame: pl.DataFrame, pile: pl.Expr) -> None:
        self._loose.append(frame.with_columns(pile.alias(PILE)))
        self._loose_rows += frame.height
        self.rows += frame.height
        if self._loose_rows > self._buffered_rows:
            pieces = pl.concat(self._loose, rechunk=True).partition_by(PILE, include_key=False, as_dict=True)
            for (number,), piece in pieces.items():
                self._pieces[number].append(self._spool.append(piece))
            self._loose, self._loose_rows = [frame.clear().with_columns(pile.alias(PILE))], 0

    def numbers(self) -> list[int]:
        return sorted({*self._pieces, *(number for frame in self._loose for number in frame[PILE].unique())})

    def take(self, numbers: Collection[int]) -> pl.DataFrame:
        """The rows of these piles. Something must have been added, if only an empty frame."""
        loose = pl.concat(self._loose).filter(pl.col(PILE).is_in(list(numbers))).drop(PILE)
        pieces = [self._spool[piece] for number in numbers for piece in self._pieces.get(number, ())]
        return pl.concat([*pieces, loose], rechunk=True)

    def close(self) -> None:
        self._spool.close()
        self._loose.clear()
