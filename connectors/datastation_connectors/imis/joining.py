"""Joins overlapping pages into one read, and judges whether rows may have slipped between them.

iMIS runs the query again for every page, so rows shift whenever the data changes. Here a row is
its fingerprint, a hash of its values.
"""

from array import array
from collections.abc import Set
from dataclasses import dataclass

import polars as pl

OVERLAP = 50

# Rows that came on two pages, outside their overlap: each copy's place in the read, and the row.
Repeats = frozenset[tuple[int, int]]


def next_offset(offset: int, size: int) -> int:
    """Steps by what the page held, as the server may have cut it short."""
    return offset + size - min(OVERLAP, size // 2)


@dataclass(frozen=True)
class Position:
    """A page's rows and where they stood in the result at that moment."""

    offset: int
    total: int
    rows: list[int]

    @property
    def end(self) -> int:
        return self.offset + len(self.rows)


@dataclass(frozen=True)
class Verdict:
    keep: pl.Series  # false for a row that came a second time only because it moved or was edited
    doubt: str | None
    moved: bool
    repeats: Repeats = frozenset()


class Joiner:
    """Says which rows of each page are new to the read."""

    def __init__(self) -> None:
        self._previous: Position | None = None
        self._kept = array("Q")
        self._arrivals = array("Q")  # each kept row, but once a page and not if the overlap held it too
        self._superseded: list[int] = []  # places in _kept of rows that were then read again, edited
        self._totals: set[int] = set()
        self._slip: str | None = None
        self._moved = False

    def add(self, page: Position) -> list[int]:
        """The places in the page of the rows to keep."""
        previous, self._previous = self._previous, page
        self._totals.add(page.total)
        places = self._join(previous, page) if previous else list(range(len(page.rows)))
        kept = [page.rows[place] for place in places]
        self._kept.extend(kept)
        self._arrivals.extend(set(kept).difference(page.rows[: places[0]]) if places else ())
        return places

    def _join(self, previous: Position, page: Position) -> list[int]:
        overlap = previous.end - page.offset
        if overlap and page.rows[:overlap] == previous.rows[-overlap:]:
            return list(range(overlap, len(page.rows)))
        self._moved |= overlap > 0
        anchor = _find_last_row(previous, page, overlap)
        growth = max(page.total - previous.total, 0)
        if anchor is not None and anchor + 1 - overlap <= growth and not _crossed(previous, page, anchor):
            return list(range(anchor + 1, len(page.rows)))
        self._slip = self._slip or f"the rows near row {previous.end:,} moved between two pages"
        self._supersede(_edited(previous, page, overlap), len(previous.rows))
        seen = set(previous.rows)
        return [place for place, row in enumerate(page.rows) if row not in seen]

    def _supersede(self, rows: Set[int], among_last: int) -> None:
        recent = range(len(self._kept))[-among_last:]
        self._superseded.extend(index for index in recent if self._kept[index] in rows)

    def verdict(self, earlier_repeats: Repeats) -> Verdict:
        """`earlier_repeats` are those of the last read that had any."""
        kept, total = pl.Series(self._kept, dtype=pl.UInt64), max(self._totals)
        kept.scatter(self._superseded, None)
        keep = kept.is_not_null()
        still = len(self._totals) == 1
        moved = self._moved or not still
        if still and kept.drop_nulls().n_unique() == total:
            return Verdict(keep & kept.is_first_distinct(), None, moved or len(kept) > total)
        if self._slip:
            return Verdict(keep, self._slip, True)
        if still and len(kept) < total:
            return Verdict(keep, f"iMIS counted {total:,} rows and sent {len(kept):,}", moved)
        # Either the result holds a row twice, or one changed places with a row that was then missed.
        # Only the first happens again in the next read, and in the same places unless the total moved.
        repeats = self._repeats(kept)
        confirmed = repeats <= earlier_repeats if still else _rows(repeats) <= _rows(earlier_repeats)
        doubt = None if confirmed else "some rows came on two pages, perhaps in place of others"
        return Verdict(keep, doubt, moved or not confirmed, repeats)

    def _repeats(self, kept: pl.Series) -> Repeats:
        arrivals = pl.Series(self._arrivals, dtype=pl.UInt64)
        places = kept.is_in(arrivals.filter(arrivals.is_duplicated()).implode()).arg_true()
        return frozenset(zip(places, kept.gather(places), strict=True))


def _rows(repeats: Repeats) -> set[int]:
    return {row for _, row in repeats}


def _find_last_row(previous: Position, page: Position, overlap: int) -> int | None:
    """Its place in the page. Of several equal rows, the one whose neighbours agree best."""

    def agreement(place: int) -> tuple[int, int]:
        pairs = zip(page.rows[place::-1], reversed(previous.rows), strict=False)
        return sum(now == before for now, before in pairs), -abs(place + 1 - overlap)

    places = [place for place, row in enumerate(page.rows) if row == previous.rows[-1]]
    return max(places, key=agreement, default=None)


def _crossed(previous: Position, page: Position, anchor: int) -> bool:
    """Whether rows changed sides around the anchor, as ties in the sort order do."""
    seen = set(previous.rows)
    return not seen.issuperset(page.rows[:anchor]) and not seen.isdisjoint(page.rows[anchor + 1 :])


def _edited(previous: Position, page: Position, overlap: int) -> set[int]:
    """The rows of an overlap that stood still whose places are now held by new ones."""
    pairs = list(zip(previous.rows[len(previous.rows) - overlap :], page.rows, strict=False))
    changed = {before: now for before, now in pairs if before != now}
    in_place = changed.keys().isdisjoint(page.rows) and set(previous.rows).isdisjoint(changed.values())
    return set(changed) if in_place and len(changed) < len(pairs) else set()
