"""A step's `fields`: a table, possibly nested, whose leaves are column names or SQL."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator

from datastation.rows.expressions import check_expression

CHANGE = "_change"
_DEEPEST = 10


def leaves(fields: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if len(path) > _DEEPEST:
        raise ValueError(f"fields nest {_DEEPEST} deep at most")
    for name, value in fields.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, (*path, name))
        else:
            yield (*path, name), value


def is_change(value: object) -> bool:
    return str(value).strip().strip('"').lower() == CHANGE


def mentions_change(value: object) -> bool:
    return re.search(rf"\b{CHANGE}\b", str(value), re.IGNORECASE) is not None


def _fields(fields: dict[str, Any]) -> dict[str, Any]:
    if not fields:
        raise ValueError("name at least one field, or leave this out to send every column")
    for path, value in leaves(fields):
        if not isinstance(value, str | int | float) or not all(path):
            raise ValueError(f"give the field '{'.'.join(path)}' a name, and a column or SQL in quotes")
        if isinstance(value, str):
            try:
                check_expression(value, may_be_column=True)
            except ValueError as error:
                raise ValueError(f"{'.'.join(path)}: {error}") from None
    return fields


def _condition(where: str) -> str:
    if mentions_change(where):
        raise ValueError("`where` cannot use _change; to send only new rows, set only_new")
    check_expression(where, may_be_column=False)
    return where


Fields = Annotated[dict[str, Any], AfterValidator(_fields)]
Condition = Annotated[str, AfterValidator(_condition)]
