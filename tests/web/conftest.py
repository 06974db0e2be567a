"""Spares each test of the pages the costs that it is not about."""

import shutil
from functools import partial

import pytest
from werkzeug.routing import Rule
from werkzeug.security import generate_password_hash


@pytest.fixture(scope="session")
def migrated_database(tmp_path_factory):
    from tests.support.station_fixtures import Station  # here, as pytest must be the first to import it

    station = Station(tmp_path_factory.mktemp("migrated"))
    with station.store():
        pass
    return station.home / "datastation.db"


@pytest.fixture
def station(station, store_url, migrated_database):
    if store_url is None:
        shutil.copy(migrated_database, station.home)
    return station


@pytest.fixture(autouse=True)
def quick_passwords(monkeypatch):
    """Still scrypt, at a cost that protects nothing."""
    quick = partial(generate_password_hash, method="scrypt:1024:8:1")
    for module in ("users", "sessions"):
        monkeypatch.setattr(f"datastation.operations.{module}.generate_password_hash", quick)


_builders = {}


@pytest.fixture(autouse=True)
def routes_compiled_once(monkeypatch):
    """Werkzeug compiles two functions for each route, which is most of the cost of making an app."""
    compile_builder = Rule._compile_builder

    def remembered(rule, append_unknown=True):
        key = (rule.rule, rule.endpoint, append_unknown)
        if key not in _builders:
            _builders[key] = compile_builder(rule, append_unknown)
        return _builders[key]

    monkeypatch.setattr(Rule, "_compile_builder", remembered)
