"""What a step hands on to later ones. It is kept with the run, so it is small and holds no secret."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from datastation.contracts.connector import Scope
from datastation.contracts.secrets import redact
from datastation.contracts.templates import evaluate, render

LARGEST = 64 << 10  # as JSON
_ONE_EXPRESSION = re.compile(r"\{\{-?((?:(?!\{\{|\}\}).)*?)-?\}\}", re.DOTALL)


def value_of(given: object, scope: Scope) -> Any:
    """A template that is one expression and nothing else keeps that expression's type."""
    if not isinstance(given, str):
        return given
    whole = _ONE_EXPRESSION.fullmatch(given)
    return evaluate(whole[1], scope) if whole else render(given, scope)


def storable(values: Mapping[str, Any]) -> dict[str, Any] | None:
    """None if they are too large."""
    try:
        plain: dict[str, Any] = _plain(values)
        return plain if len(json.dumps(plain)) <= LARGEST else None
    except RecursionError:
        return None


def _plain(value: Any) -> Any:
    match value:
        case None | bool() | int():
            return value
        case float() | Decimal() if math.isfinite(value) and Decimal(str(float(value))) == Decimal(
            str(value)
        ):
            return float(value)
        case Mapping():
            return {_plain(str(key)): _plain(item) for key, item in value.items()}
        case date():
            return value.isoformat()
        case Iterable() if not isinstance(value, str):
            return [_plain(item) for item in value]
    # PostgreSQL's JSON holds neither a NUL nor half a character.
    return redact(str(value)).replace("\0", "\ufffd").encode(errors="replace").decode()
