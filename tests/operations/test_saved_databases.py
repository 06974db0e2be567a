"""What each version has saved opens whole in this one. tests/data/databases/save.py saves the next."""

import shutil
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from datastation.operations.lookup import connection_named
from datastation.store import migrations, sharing, tables
from datastation.store.catalog import load_connection
from datastation.store.database import all_tables
from tests.support.station_fixtures import Station

SAVED = Path(__file__).parents[1] / "data/databases"


@pytest.mark.parametrize("revision", migrations.revisions())
@pytest.mark.parametrize("way", ["in place", "restored into PostgreSQL"])
def test_a_saved_database_opens_whole_and_resends_nothing(revision, way, tmp_path, request):
    shutil.unpack_archive(SAVED / f"{revision}.zip", tmp_path / "home")
    station = Station(tmp_path / "home")
    if way != "in place":
        station.configure(database=request.getfixturevalue("postgres_url"))
        assert station.cli("restore", station.home / "backup.zip").status == 0
    with station.store() as store, store.read() as db:
        assert all_tables() and compare_metadata(MigrationContext.configure(db), tables.metadata) == []
        assert load_connection(store, connection_named(db, "crm")).auth.token.reveal() == "a-token"
        assert sharing.recall(store, "refresh") == "the newest"
    assert "admin" in station.cli("users", "list").out
    assert "Read 3 rows" in station.cli("history", "--run", 1).out
    assert [(step["sent"], step["unchanged"]) for step in station.run()["steps"]] == [(0, 3), (0, 3)]
    station.sql("update members set Name = 'Edited' where ID = '8'")
    assert [step["sent"] for step in station.run()["steps"]] == [1, 1]
