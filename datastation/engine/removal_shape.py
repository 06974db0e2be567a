"""Makes the rows that stand for removals, from nothing but their keys."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from datastation.contracts.errors import Failure
from datastation.definitions.fields import CHANGE, leaves
from datastation.definitions.steps import Step
from datastation.engine.shape import ENTRY, FAULT, KEY, Shape, distinct
from datastation.ledger.hashing import key_columns
from datastation.rows.columns import Column, find_column
from datastation.rows.expressions import MappingError
from datastation.rows.mapping import Mapper


class RemovalShape:
    """Raises `Failure` for removals that could not work, so the first run tells, and not the first removal."""

    def __init__(self, shape: Shape) -> None:
        step = shape.step
        assert step.removals
        self.step = step.removal_step or step
        self._keys = shape.keys
        inherited = _known_from_key(shape)
        self._mappers = [
            self._mapper(fields, shape.zone) for fields in (inherited, step.removals.fields) if fields
        ]
        own = list(self._mappers[-1].columns) if step.removals.fields else []
        made = [column for mapper in self._mappers for column in mapper.columns]
        plain = [] if step.fields else shape.columns
        self._plain_keys = {c.name: key.name for c in plain if (key := find_column(shape.keys, c.name))}
        key_names = {key.name for key in shape.keys}
        sends_key = bool(self._mappers and self._mappers[-1].reads & key_names)
        sends_key |= not own and bool(self._plain_keys or shape.field_keys)

        if step.removal_step and not _keeps_layout(step):
            told = {column.name for column in (*made, *shape.field_keys)} | set(self._plain_keys)
            self.columns = own or [column for column in shape.columns if column.name in told]
            if not own and not sends_key:
                self.columns, sends_key = distinct([*shape.keys, *self.columns]), True
            self.visible = distinct([*self.columns, *made, *shape.keys, Column(CHANGE)])
        else:
            # The step's own columns, null where the key does not tell.
            self.columns, self.visible = shape.columns, shape.visible
            sends_key |= bool(self._plain_keys or shape.field_keys)
            self._require_among_columns(own)
        known = [*made, *shape.keys, Column(CHANGE)]
        in_path = {name.casefold() for name in self.step.uses.columns or ()} - {CHANGE}
        for name in sorted(self.step.uses.columns or ()):
            if not find_column(known, name):
                raise self._beyond_the_key(f"The removals' request uses row.{name}")
        if not (sends_key or in_path):
            raise self._beyond_the_key(
                "A removal would not say which record it is, as no field holds the key"
            )

    def _mapper(self, fields: dict[str, Any], zone: str) -> Mapper:
        try:
            return Mapper(
                [*(replace(key, path=()) for key in self._keys), Column(CHANGE)], fields, None, zone
            )
        except MappingError as error:
            raise self._beyond_the_key(
                f"The removals' fields cannot be made ({str(error).partition(';')[0]})"
            ) from None

    def _beyond_the_key(self, problem: str) -> Failure:
        return Failure(
            f"{problem}. All that is known of a row that has gone is its key "
            f"({', '.join(key.name for key in self._keys)}). Use that, or set the step's `keys` to what the "
            'destination knows a record by, as in keys = ["email"].'
        )

    def _require_among_columns(self, own: list[Column]) -> None:
        if strangers := [column.name for column in own if column.name not in {c.name for c in self.columns}]:
            raise Failure(
                f"The removals' field '{strangers[0]}' is not a column of the step's file. "
                "Add it to the step's fields, or give removals a path of their own."
            )

    def apply(self, entries: pl.DataFrame) -> pl.DataFrame:
        inputs = key_columns(entries["key"], [key.name for key in self._keys])
        inputs = inputs.with_columns(pl.lit("removed").alias(CHANGE))
        values = inputs.to_dict() | {name: inputs[key] for name, key in self._plain_keys.items()}
        nothing = pl.repeat(None, entries.height, dtype=pl.String, eager=True)
        faults = nothing
        for mapper in self._mappers:
            mapped = mapper.apply(inputs)
            values |= mapped.rows.to_dict()
            faults = faults if mapped.errors is None else faults.fill_null(mapped.errors)
        rows = {column.name: values.get(column.name, nothing) for column in self.visible}
        return pl.DataFrame(rows | {KEY: entries["key"], FAULT: faults, ENTRY: entries.to_struct()})


def _keeps_layout(step: Step) -> bool:
    """A file's header and trailer records, or its widths, name the step's columns, so removals need those too."""
    assert step.removals
    if not step.to_files or not step.format or step.removals.format or step.removals.fields:
        return False
    return bool(step.format.templates()) or step.format.type == "fixed"


def _known_from_key(shape: Shape) -> dict[str, Any]:
    """Those of the step's fields that need no more than the key's source columns and `_change`."""
    inputs = [*(key for key in shape.keys if key not in shape.field_keys), Column(CHANGE)]
    known: dict[str, Any] = {}
    for (*parents, name), value in leaves(shape.step.fields or {}):
        with suppress(MappingError):
            Mapper(inputs, {name: value}, None, shape.zone)
            table = known
            for parent in parents:
                table = table.setdefault(parent, {})
            table[name] = value
    return known
