"""Which row of a CSV file or a sheet names the columns. In doubt, the admin is asked."""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_high
from typing import NamedTuple

from datastation.contracts.errors import Failure

SAMPLE_ROWS = 200
MOST_COLUMNS = 2000
_VALUE = re.compile(r"[\W_]*\d[\W\d_TZ]*|[^@\s]+@[^@\s]+\.\w+")  # a number, a date or an e-mail address


class Row(NamedTuple):
    number: int
    cells: Sequence[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def has_values(self) -> bool:
        """Whether it holds anything that a column is seldom named."""
        return any(map(is_value, self.cells))


class Table(NamedTuple):
    """How messages speak of it."""

    name: str
    row_word: str  # "line" or "row"

    def failure(self, number: int, problem: str) -> Failure:
        return Failure(f"{self.name}, {self.row_word} {number}: {problem}")


def is_value(cell: str) -> bool:
    return len(cell) < 300 and _VALUE.fullmatch(cell.strip()) is not None


def find_header(table: Table, sample: Sequence[Row], header_row: int | None) -> Row:
    """`sample` holds the first rows that are not empty, from `header_row` on where that is set."""
    if header_row is not None:
        if not sample or sample[0].number != header_row:
            raise table.failure(header_row, "there are no column names here. Correct header_row.")
        return sample[0]
    if not sample:
        raise Failure(f"{table.name} is empty. Even without rows, it needs the names of its columns.")
    header, *below = sample[_title_rows(sample) :]
    if header.has_values:
        raise table.failure(
            header.number,
            "this looks like values rather than column names. Add a row of names above it, "
            f"or set header_row to the {table.row_word} that has them: {header.number} if it is this one.",
        )
    if below and _rivals(header, below):
        raise table.failure(
            header.number,
            f"the column names could be here or on {table.row_word} {below[0].number}. "
            f"Set header_row = {header.number} or header_row = {below[0].number}.",
        )
    return header


def _title_rows(sample: Sequence[Row]) -> int:
    """How many rows stand above the header. None are left out without good reason."""
    usual = median_high([row.filled for row in sample if row.filled > 1] or [1])
    count = next(place for place, row in enumerate(sample) if row.filled >= usual)
    titles, header, below = sample[:count], sample[count], sample[count + 1 :]
    if not titles or header.has_values:
        return 0
    lone_cells = all(title.filled == 1 for title in titles)
    set_apart = header.number > titles[-1].number + 1 or header.filled > 2
    return count if (lone_cells and set_apart) or _heads_values(header, below) else 0


def _heads_values(row: Row, below: Sequence[Row]) -> bool:
    """Whether one of its words stands over a column of nothing but numbers, dates or addresses."""
    for place, word in enumerate(row.cells):
        column = [cell for other in below for cell in other.cells[place : place + 1] if cell.strip()]
        if word.strip() and column and all(map(is_value, column)):
            return True
    return False


def _rivals(header: Row, below: Sequence[Row]) -> bool:
    """Whether the next row could as well be the header, under a title that is as wide as the table."""
    rival = below[0]
    if rival.has_values or rival.filled < header.filled:
        return False
    gaps = [later.number - earlier.number > 1 for earlier, later in pairwise([header, *below])]
    set_apart = header.filled <= 2 and gaps[0] and not any(gaps[1:])
    return set_apart or _heads_values(rival, below[1:])


def column_names(table: Table, header: Row) -> dict[int, str]:
    """By position. A column without a name is left out, so it has to be empty."""
    names = {
        place: " ".join(cell.strip().splitlines()) for place, cell in enumerate(header.cells) if cell.strip()
    }
    if len(names) > MOST_COLUMNS:
        raise table.failure(header.number, f"there are over {MOST_COLUMNS:,} columns. Remove some.")
    seen: set[str] = set()
    for name in names.values():
        if name in seen:
            raise table.failure(header.number, f"two columns are named '{name}'. Rename one of them.")
        seen.add(name)
    return names
