"""An Excel workbook of one sheet. A value that Excel would round or shift is written as text."""

from __future__ import annotations

import re
import tempfile
from datetime import datetime
from typing import IO, TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import field_validator

from datastation.contracts.connector import Scope
from datastation.contracts.errors import Failure
from datastation.contracts.options import option
from datastation.formats.base import FileType, Format, Writer
from datastation.formats.misfits import Rule, reasons
from datastation.rows.columns import NUMBERS, Columns, Kind

if TYPE_CHECKING:
    import polars as pl

MOST_ROWS = 1_048_576
_MOST_COLUMNS = 16_384
_LONGEST_TEXT = 32_767
_MOST_DIGITS = 15
_NUMBER = re.compile(r"-?([0-9]+)(?:\.([0-9]{1,30}))?")
# Excel keeps milliseconds at best, and its calendar is wrong before March 1900.
_MOMENT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(T[0-9:]{8}(\.[0-9]{3})?)?")
_FIRST_DAY = "1900-03-01"
_MOMENT_PATTERNS = ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "yyyy-mm-dd hh:mm:ss.000")


class Xlsx(Format):
    title: ClassVar[str] = "Excel workbook"

    type: Literal["xlsx"] = "xlsx"
    sheet: str = option("Data", "Sheet name", "The name on the sheet's tab.")
    header: bool = option(True, "Column names", "Starts the sheet with a row of column names.")

    @field_validator("sheet")
    @classmethod
    def _valid_sheet(cls, name: str) -> str:
        if not re.fullmatch(r"(?!')[^\[\]:*?/\\\x00-\x1f]{1,31}(?<!')", name):
            raise ValueError(
                "a sheet's name has 1 to 31 characters, none of [ ] : * ? / \\, and no ' at an end"
            )
        return name

    @property
    def plain(self) -> FileType:
        return FileType("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", ".xlsx")

    def misfits(self, batch: pl.DataFrame, columns: Columns) -> pl.Series | None:
        from datastation.rows.text import named

        rules = []
        for column in columns:
            text = named(column.name).str
            length = text.len_chars() + text.count_matches("[\U00010000-\U0010ffff]")  # emoji count twice
            reason = f"'{column.name}' is longer than the {_LONGEST_TEXT:,} characters that a cell holds."
            rules.append(Rule(length > _LONGEST_TEXT, reason))
        return reasons(batch, rules)

    def plain_writer(self, out: IO[bytes], columns: Columns, scope: Scope, appending: bool) -> Writer:
        if len(columns) > _MOST_COLUMNS:
            raise Failure(f"A sheet holds {_MOST_COLUMNS:,} columns. Choose fewer in the step's fields.")
        return _SheetWriter(self, out, columns)


class _SheetWriter(Writer):
    def __init__(self, options: Xlsx, out: IO[bytes], columns: Columns) -> None:
        import xlsxwriter

        self._columns = columns
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        settings = {"constant_memory": True, "tmpdir": self._folder.name, "use_zip64": True}
        self._book = xlsxwriter.Workbook(out, settings)
        self._sheet = self._book.add_worksheet(options.sheet)
        self._styles: dict[str, Any] = {}
        self._row = int(options.header)
        for place, column in enumerate(columns):
            self._sheet.set_column(place, place, min(max(len(column.name) + 2, 23), 60))
            if options.header:
                self._write_text(0, place, column.name)
        if options.header:
            self._sheet.freeze_panes(1, 0)

    def write(self, batch: pl.DataFrame) -> None:
        if self._row + batch.height > MOST_ROWS:
            raise Failure(f"A sheet holds {MOST_ROWS:,} rows. Set batch_rows to split the file, or use CSV.")
        by_kind = {
            **dict.fromkeys(NUMBERS, self._write_number),
            **dict.fromkeys((Kind.DATE, Kind.DATETIME), self._write_moment),
            Kind.BOOLEAN: self._write_boolean,
        }
        writers = [by_kind.get(column.kind, self._write_text) for column in self._columns]
        for values in batch[[column.name for column in self._columns]].iter_rows():
            for place, text in enumerate(values):
                if text is not None:
                    writers[place](self._row, place, text)
            self._row += 1

    def finish(self) -> None:
        with self._folder:
            self._book.close()

    def _write_text(self, row: int, place: int, text: str) -> None:
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter takes such text for its own markup, and would not escape it.
            self._sheet.write_rich_string(row, place, text[0], text[1], text[2:])
        else:
            self._sheet.write_string(row, place, text)

    def _write_boolean(self, row: int, place: int, text: str) -> None:
        self._sheet.write_boolean(row, place, text == "true")

    def _write_number(self, row: int, place: int, text: str) -> None:
        found = _NUMBER.fullmatch(text)
        if not found or len((found[1] + (found[2] or "").rstrip("0")).lstrip("0")) > _MOST_DIGITS:
            self._write_text(row, place, text)
            return
        pattern = "0." + "0" * len(found[2]) if found[2] else "0"
        self._sheet.write_number(row, place, float(text), self._style(pattern))

    def _write_moment(self, row: int, place: int, text: str) -> None:
        found = _MOMENT.fullmatch(text)
        if not found or text < _FIRST_DAY:
            self._write_text(row, place, text)
            return
        pattern = _MOMENT_PATTERNS[bool(found[1]) + bool(found[2])]
        try:
            self._sheet.write_datetime(row, place, datetime.fromisoformat(text), self._style(pattern))
        except ValueError:  # MySQL allows a day or month of zero
            self._write_text(row, place, text)

    def _style(self, pattern: str) -> Any:
        if pattern not in self._styles:
            self._styles[pattern] = self._book.add_format({"num_format": pattern})
        return self._styles[pattern]
