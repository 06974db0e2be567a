"""What every format offers the engine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import IO, TYPE_CHECKING, ClassVar

from datastation.contracts.connector import Scope
from datastation.contracts.options import Options, option
from datastation.rows.columns import Columns

if TYPE_CHECKING:
    import polars as pl


class Writer(ABC):
    """Writes one payload: any number of batches of text, none included, then `finish`."""

    @abstractmethod
    def write(self, batch: pl.DataFrame) -> None: ...

    @abstractmethod
    def finish(self) -> None:
        """Completes the payload and leaves the stream open."""


class Format(Options):
    title: ClassVar[str]

    type: str
    batch_rows: int | None = option(
        None, "Rows per request or file", "Leave empty to send all rows in one.", ge=1
    )
    batch_bytes: int | None = option(
        None, "Bytes per request", "A batch that would be larger is split.", advanced=True, ge=1
    )
    per_row: bool = option(
        False, "One request a row", "The method, path and headers can then use `row`.", advanced=True
    )

    @property
    @abstractmethod
    def content_type(self) -> str: ...

    @property
    def can_append(self) -> bool:
        """Whether a payload stays valid when more rows are added at its end."""
        return False

    def templates(self) -> list[str]:
        """The text of each option that is a template."""
        return []

    def misfits(self, batch: pl.DataFrame, columns: Columns) -> pl.Series | None:
        """For each row, why this format cannot hold it, else null. None if all rows fit."""
        return None

    @abstractmethod
    def writer(self, out: IO[bytes], columns: Columns, scope: Scope, *, appending: bool = False) -> Writer:
        """`scope["file"]` holds `sequence` and `name`. When appending, no header or BOM is written."""
