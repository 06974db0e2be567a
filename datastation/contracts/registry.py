"""Finds connectors by entry point, so that `pip install` adds one."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from datastation.contracts.connector import Connector
from datastation.contracts.errors import nearest


@cache
def _entries() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="datastation.connectors")}


def connector_types() -> list[str]:
    return sorted(_entries())


@cache
def connector_class(name: str) -> type[Connector[Any]]:
    if name not in _entries():
        raise ValueError(f"unknown connection type '{name}'. {nearest(name, _entries())}")
    found: type[Connector[Any]] = _entries()[name].load()
    return found
