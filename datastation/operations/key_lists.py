"""Reads a list of keys as people paste or save one: a key a line, or a table with a header."""

import csv
import io
from collections.abc import Sequence

from datastation.contracts.errors import DefinitionError

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 20


def parse_keys(text: str, columns: Sequence[str]) -> list[list[str]]:
    try:
        tables = [_table(text, separator) for separator in _SEPARATORS]
    except csv.Error as error:
        raise DefinitionError(
            f"The list of keys cannot be read: {error}. Look for a quote that is left open."
        ) from None
    keys = next(filter(None, (_under_header(table, columns) for table in tables)), None)
    if keys is None:
        keys = _without_header(max(tables, key=lambda table: sum(len(cells) for _, cells in table)), columns)
    if not keys:
        raise DefinitionError("The list holds no keys.")
    return keys


def _table(text: str, separator: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    return [(line, cells) for line, cells in rows if any(cell.strip(_SEPARATORS) for cell in cells)]


def _under_header(table: list[tuple[int, list[str]]], columns: Sequence[str]) -> list[list[str]] | None:
    wanted = [column.casefold() for column in columns]
    for position, (_, cells) in enumerate(table[:_LINES_ABOVE_HEADER]):
        names = [cell.casefold() for cell in cells]
        if set(wanted) <= set(names):
            places = [names.index(name) for name in wanted]
            keys = [
                [(row + [""] * len(names))[place] for place in places] for _, row in table[position + 1 :]
            ]
            return [key for key in keys if any(key)]
    return None


def _without_header(table: list[tuple[int, list[str]]], columns: Sequence[str]) -> list[list[str]]:
    wanted = [column.casefold() for column in columns]
    for line, cells in table:
        if len(cells) < len(columns) or any(cells[len(columns) :]):
            raise DefinitionError(
                f"Line {line} of the keys does not hold one value for each of {', '.join(columns)}. "
                "Write one key a line, or add a header with those names."
            )
    return [cells[: len(columns)] for _, cells in table if [cell.casefold() for cell in cells] != wanted]
