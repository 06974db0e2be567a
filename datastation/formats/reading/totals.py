"""A last row of totals is no record, but only the admin can say that it is one."""

import re
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from datastation.contracts.errors import Failure
from datastation.formats.reading.header import is_value
from datastation.formats.reading.query import FileQuery

_LABEL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


def drops_last_row(name: str, cells: Sequence[str | None], query: FileQuery) -> bool:
    label, *figures = [cell.strip() for cell in cells if cell and cell.strip()] or [""]
    if not (_LABEL.fullmatch(label) and figures and all(map(is_value, figures))):
        return False
    if query.totals_row is None:
        raise Failure(
            f"{name}: the last row starts with '{label}' and looks like totals. "
            'Set totals_row to "drop" to leave it out, or to "keep" if it is a record.'
        )
    return query.totals_row == "drop"


def without_totals(name: str, batches: Iterable[pl.DataFrame], query: FileQuery) -> Iterator[pl.DataFrame]:
    """No batch given may be empty."""
    held = None
    for batch in batches:
        if held is not None:
            yield held
        held = batch
    if held is not None:
        yield held.head(-1) if drops_last_row(name, held.row(-1), query) else held
