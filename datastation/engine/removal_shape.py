"""Makes the rows that stand for removals, from nothing but their keys."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from datastation.contracts.errors import Failure
from datastation.definitions.fields import CHANGE, leaves
from datastation.engine.shape import ENTRY, FAULT, KEY, Shape, distinct
from datastation.ledger.hashing import key_columns
from datastation.rows.columns import Column, find_column
from datastation.rows.expressions import MappingError
from datastation.rows.mapping import Mapper


class RemovalShape:
    """In the step's ordinary payload a removal has the step's columns, null where the key does not tell."""

    def __init__(self, shape: Shape) -> None:
        step = shape.step
        assert step.removals
        self.step = step.removal_step or step
        self._keys = shape.keys
        inputs = [*(replace(key, path=()) for key in shape.keys), Column(CHANGE)]
        inherited = _known_from_key(shape)
        self._mappers = [Mapper(inputs, inherited, None, shape.zone)] if inherited else []
        own: list[Column] = []
        if step.removals.fields:
            self._mappers.append(Mapper(inputs, step.removals.fields, None, shape.zone))
            own = list(self._mappers[-1].columns)
        made = [column for mapper in self._mappers for column in mapper.columns]
        self._plain_keys = (
            {}
            if step.fields
            else {
                column.name: key.name
                for column in shape.columns
                if (key := find_column(shape.keys, column.name))
            }
        )

        if step.removal_step:
            told = {column.name for column in (*made, *shape.field_keys)} | set(self._plain_keys)
            self.columns = (
                own or [column for column in shape.columns if column.name in told] or list(shape.keys)
            )
            self.visible = distinct([*self.columns, *made, *shape.keys, Column(CHANGE)])
        else:
            self.columns, self.visible = shape.columns, shape.visible
            if strangers := [
                column.name for column in own if column.name not in {c.name for c in self.columns}
            ]:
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
