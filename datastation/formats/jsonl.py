"""JSON Lines: one object a line."""

from __future__ import annotations

from typing import IO, TYPE_CHECKING, ClassVar, Literal

from datastation.contracts.connector import Scope
from datastation.formats.base import FileType, Format, Writer
from datastation.formats.framing import joined
from datastation.rows.columns import Columns

if TYPE_CHECKING:
    import polars as pl


class JsonLines(Format):
    title: ClassVar[str] = "JSON Lines"

    type: Literal["jsonl"] = "jsonl"

    @property
    def plain(self) -> FileType:
        return FileType("application/x-ndjson", ".jsonl")

    @property
    def can_append(self) -> bool:
        return not self.is_packed

    def plain_writer(self, out: IO[bytes], columns: Columns, scope: Scope, appending: bool) -> Writer:
        return _LinesWriter(out, columns)


class _LinesWriter(Writer):
    def __init__(self, out: IO[bytes], columns: Columns) -> None:
        from datastation.rows.json_text import json_object

        self._out = out
        self._row = json_object(tuple(columns))

    def write(self, batch: pl.DataFrame) -> None:
        if not batch.is_empty():
            self._out.write(joined(batch, self._row, "\n"))
            self._out.write(b"\n")

    def finish(self) -> None:
        """Nothing follows the last line."""
