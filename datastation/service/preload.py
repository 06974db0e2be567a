"""What the fork server loads once, so that no run has to.

It may only import and build. A Polars computation or a database connection made here would hang the runs.
"""

import gc
import sys
from contextlib import suppress
from importlib import import_module
from pkgutil import walk_packages

from sqlalchemy import create_engine

from datastation.contracts.connector import Destination, FileStore, Source
from datastation.contracts.options import Options
from datastation.contracts.registry import connector_class, connector_types
from datastation.definitions.sources import source_model
from datastation.definitions.steps import step_model
from datastation.store.tables import metadata

_PACKAGES = ("contracts", "rows", "formats", "schedule", "ledger", "engine")
_MODULES = ("datastation.service.children", "cryptography.fernet", "httpx", "httpcore", "jinja2.sandbox")
_COMMON_CONNECTORS = ("imis", "sql", "http")  # loaded with their drivers


def _import_whole(package: str) -> None:
    for module in walk_packages(import_module(package).__path__, f"{package}."):
        with suppress(ImportError):  # a driver that this machine lacks
            import_module(module.name)


def _load_connector(name: str) -> None:
    connector = connector_class(name)
    if issubclass(connector, Source | FileStore):
        source_model(connector)
    if issubclass(connector, Destination | FileStore):
        step_model(connector)
    if name in _COMMON_CONNECTORS:
        _import_whole(str(sys.modules[connector.__module__].__package__))


def _build(model: type[Options]) -> None:
    model.model_rebuild(raise_errors=False)
    for heir in model.__subclasses__():
        _build(heir)


def _warm_sql_compiler() -> None:
    unconnected = create_engine("sqlite://")
    for table in metadata.tables.values():
        for statement in (table.select(), table.insert(), table.update(), table.delete()):
            statement.compile(unconnected)


def _load() -> None:
    for module in _MODULES:
        import_module(module)
    for package in _PACKAGES:
        _import_whole(f"datastation.{package}")
    for name in connector_types():
        with suppress(Exception):  # a broken connector must fail only the runs that use it
            _load_connector(name)
    _build(Options)
    _warm_sql_compiler()
    gc.freeze()  # or each run's collector would copy all these pages


_load()
