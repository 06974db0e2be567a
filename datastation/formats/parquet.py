"""Parquet, with typed columns."""

from __future__ import annotations

from typing import IO, ClassVar, Literal

from datastation.contracts.connector import Scope
from datastation.formats.base import FileType, Format, Writer
from datastation.rows.columns import Columns


class Parquet(Format):
    title: ClassVar[str] = "Parquet"

    type: Literal["parquet"] = "parquet"

    @property
    def plain(self) -> FileType:
        return FileType("application/vnd.apache.parquet", ".parquet")

    def plain_writer(self, out: IO[bytes], columns: Columns, scope: Scope, appending: bool) -> Writer:
        from datastation.formats.parquet_writer import ParquetWriter

        return ParquetWriter(out, columns)
