"""What the commands share."""

import getpass
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, closing

from datastation.settings import load_settings
from datastation.store.database import Store

EXIT_STATUS = {"succeeded": 0, "partial": 3}


def open_store() -> AbstractContextManager[Store]:
    return closing(Store(load_settings()))


def who() -> str:
    try:
        return f"{getpass.getuser()} (command line)"
    except (KeyError, OSError):  # an account without a name, as in some containers
        return "command line"


def printable(text: str) -> str:
    """Data and replies must not steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text.replace("\r\n", "\n"))


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr)


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = [
        list(heading),
        *([f"{c:,}" if isinstance(c, int) else printable(str(c or "")) for c in row] for row in rows),
    ]
    widths = [max(len(row[column]) for row in table) for column in range(len(heading))]
    for row in table:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
