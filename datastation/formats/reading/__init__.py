"""Files as a job's source: CSV, xlsx and JSON Lines, as people really save them."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from datastation.contracts.connector import Reading
from datastation.formats.reading.query import FileQuery

__all__ = ["FileQuery", "read_file"]


@contextmanager
def read_file(
    local: Path, name: str, query: FileQuery, scratch: Path, limit: int | None = None
) -> Iterator[Reading]:
    """Reads the copy at `local` of the file that its owner knows as `name`.

    A fault is a `Failure`, raised on entry or while the batches are gone through (once).
    """
    from datastation.formats.reading.batches import first_rows

    reader = import_module(f"{__name__}.{query.type_of(name)}")
    with reader.read(local, name, query, scratch) as reading:
        if limit is not None:
            reading.batches = first_rows(reading.batches, limit)
        yield reading
