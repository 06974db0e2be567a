"""Has the server join each row's values into one text, which Polars splits again.

Server and driver both pay more for each field than for each byte, so this takes a quarter off the work.
As in MIME, the marks are drawn at random for each read, so no value needs escaping.
"""

import secrets
from collections.abc import Sequence

import polars as pl

from datastation.contracts.errors import Transient
from datastation_connectors.sql.postgres_types import Fetch

_PACK_WIDTH = 49  # a function takes 100 arguments, and each column needs two


def _mark(first: str, random_bytes: int) -> str:
    """Its first character occurs only once, so a match cannot begin inside the value before it."""
    return first + secrets.token_urlsafe(random_bytes)


def _literal(mark: str) -> str:
    """In escapes, or a query on pg_stat_activity would find the mark in its own text."""
    return "E'" + "".join(f"\\{ord(character):03o}" for character in mark) + "'::text"


class Packing:
    def __init__(self, names: Sequence[str], fetches: Sequence[Fetch]) -> None:
        self._names = names
        self._fetches = {f"c{n}": fetch for n, fetch in enumerate(fetches)}
        self._separator = _mark("\x1f", 6)
        self._null = _mark("\x1e", 8)
        printed = [alias for alias, fetch in self._fetches.items() if not fetch.binary]
        self._packs = {f"pack{n}": printed[n : n + _PACK_WIDTH] for n in range(0, len(printed), _PACK_WIDTH)}

    def select(self, query: str) -> str:
        """A bare projection over a subquery keeps its order."""
        fields = [f"{self._joined(aliases)} AS {pack}" for pack, aliases in self._packs.items()]
        fields += [alias for alias, fetch in self._fetches.items() if fetch.binary]
        return f"SELECT {', '.join(fields)} FROM (\n{query}\n) AS source ({', '.join(self._fetches)})"

    def _joined(self, aliases: Sequence[str]) -> str:
        # concat_ws prints a value as psql does and skips nulls, so one of each pair gets through.
        # A plain IS NULL would also be true of a record whose fields are all null.
        pairs = [
            f"{self._fetches[alias].sql.format(alias)}, "
            f"CASE WHEN {alias} IS NOT DISTINCT FROM NULL THEN {_literal(self._null)} END"
            for alias in aliases
        ]
        return f"concat_ws({_literal(self._separator)}, {', '.join(pairs)})"

    def unpack(self, fetched: pl.DataFrame) -> pl.DataFrame:
        values = fetched.to_dict()
        for pack, aliases in self._packs.items():
            *fields, surplus = values[pack].str.split_exact(self._separator, len(aliases)).struct.unnest()
            if surplus.null_count() < len(surplus):
                raise Transient("A value happened to hold this read's random separator. Run the job again.")
            values.update(zip(aliases, map(self._with_nulls, fields), strict=True))
        return pl.DataFrame(
            {
                name: fetch.finish(values[alias]) if fetch.finish else values[alias]
                for name, (alias, fetch) in zip(self._names, self._fetches.items(), strict=True)
            }
        )

    def _with_nulls(self, texts: pl.Series) -> pl.Series:
        nulls = texts == self._null
        return texts.set(nulls, None) if nulls.any() else texts
