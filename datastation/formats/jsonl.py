"""JSON Lines: one object a line."""

from __future__ import annotations

from functools import partial
from typing import IO, ClassVar, Literal

from datastation.contracts.connector import Scope
from datastation.formats.base import FileType, Format, Writer
from datastation.formats.framing import FramedWriter, joined
from datastation.rows.columns import Columns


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
        from datastation.rows.json_text import json_object

        lines = partial(joined, text=json_object(tuple(columns)), between="\n")
        return FramedWriter(out, scope, lambda batch: lines(batch) + b"\n")
