"""One page of a query's result, in either of iMIS's two shapes, as text."""

from dataclasses import dataclass
from itertools import chain, repeat
from types import NoneType
from typing import Any

import msgspec
import polars as pl
from msgspec import Raw, Struct

from datastation.contracts.errors import Failure
from datastation_connectors.imis.definition import Collection, require_usable_aliases

_NOT_DATA = ("$type", "ResultRow")


class Digits(str):
    """A number with a fraction, exactly as the reply wrote it."""


class Envelope(Struct, rename="pascal"):
    """A page with its rows still unread: enough to ask for the next one."""

    items: Collection[Raw]
    total_count: int
    has_next: bool

    @property
    def size(self) -> int:
        return len(self.items.values)


class _Property(Struct, rename="pascal", gc=False):
    name: str
    value: Any = None


class _Entity(Struct, rename="pascal", gc=False):
    properties: Collection[_Property]


read_envelope = msgspec.json.Decoder(Envelope).decode
_read_entity = msgspec.json.Decoder(_Entity, float_hook=Digits).decode
_read_flat = msgspec.json.Decoder(dict[str, Any], float_hook=Digits).decode
_write_json = msgspec.json.Encoder(enc_hook=lambda digits: Raw(digits.encode())).encode


@dataclass(frozen=True)
class Page:
    rows: pl.DataFrame
    types: dict[str, set[type]]  # what each column's values were in the reply


def read_page(envelope: Envelope) -> Page:
    try:
        rows = _rows(envelope.items.values)
    except (msgspec.DecodeError, UnicodeError) as fault:
        raise Failure(f"iMIS sent a row that cannot be read ({fault}). Check the query in iMIS.") from fault
    texts, types = {}, {}
    for name in dict.fromkeys(chain.from_iterable(rows)):
        if name not in _NOT_DATA:
            texts[name], types[name] = _column(list(map(dict.get, rows, repeat(name))))
    require_usable_aliases(list(texts))
    return Page(pl.DataFrame(texts), types)


def _rows(items: list[Raw]) -> list[dict[str, Any]]:
    if not items or not _is_entity(_read_flat(items[0])):
        return list(map(_read_flat, items))
    entities = [entity.properties.values for entity in map(_read_entity, items)]
    require_usable_aliases([entry.name for entry in entities[0]])
    return [{entry.name: entry.value for entry in entity} for entity in entities]


def _is_entity(row: dict[str, Any]) -> bool:
    return isinstance(row.get("Properties"), dict) and "$values" in row["Properties"]


def _column(values: list[Any]) -> tuple[pl.Series, set[type]]:
    types = set(map(type, values))
    if dict in types:
        binary = "Byte[]" in str(next(value for value in values if type(value) is dict).get("$type"))
        values = [value.get("$value", value) if type(value) is dict else value for value in values]
        types = {bytes} if binary else set(map(type, values))
    if types & {dict, list}:
        values = [None if value is None else _write_json(value).decode() for value in values]
        types = {dict}
    return pl.Series(values, dtype=pl.String, strict=False), types - {NoneType}
