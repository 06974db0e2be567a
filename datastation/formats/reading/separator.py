"""What separates a CSV file's values."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from datastation.contracts.errors import Failure
from datastation.formats.reading.header import Row

_USUAL = {",": "a comma", ";": "a semicolon", "\t": "a tab", "|": "|"}


def separator_word(separator: str) -> str:
    return _USUAL.get(separator, f"'{separator}'")


def sample_rows(lines: Sequence[str], first: int, separator: str) -> Iterator[Row]:
    """The rows that are not empty. Quoting is not checked: a title need not be valid CSV."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    number = first
    for cells in reader:
        if (row := Row(number, cells)).filled:
            yield row
        number = first + reader.line_num


def find_separator(name: str, lines: Sequence[str], first: int) -> str:
    """The one that splits the most rows into the same number of fields."""
    scores = {}
    for separator in _USUAL:
        widths = Counter(len(row.cells) for row in sample_rows(lines, first, separator))
        scores[separator] = max((count for width, count in widths.items() if width > 1), default=0)
    best, second = sorted(scores, key=lambda separator: -scores[separator])[:2]
    if scores[best] and scores[best] == scores[second]:
        raise Failure(
            f"{name}, from line {first}: the values could be separated by {_USUAL[best]} "
            f"or by {_USUAL[second]}. Set separator."
        )
    return best


def spaces_follow(lines: Sequence[str], separator: str) -> bool:
    """Whether the header and rows were typed as `a, b, c`, so that the spaces are no part of the values."""
    emptied = re.sub(r'"[^"]*"', '"', "".join(lines))
    spaced = [f"{separator} " in line for line in emptied.splitlines()]
    unspaced = re.search(rf'{re.escape(separator)}[^ "\r\n]', emptied)
    return spaced[0] and any(spaced[1:]) and not unspaced
