"""`export --app` and `import`."""

import shutil
import tomllib

import pytest

from tests.support.station_fixtures import Station, members, to_crm, to_folder


@pytest.fixture
def exported(station, crm, tmp_path):
    station.connections["crm"]["auth"] = {"type": "bearer", "token": "a-token"}
    station.connections["crm"]["query"] = {"list": "2"}
    station.fill(3)
    station.define(to_folder(), name="other", app="Print")
    for _ in range(2):
        station.define(to_crm(), app="CRM")
        station.run()
    done = station.cli("export", "--app", "CRM", "--with-hashes", tmp_path / "crm.zip")
    assert (done.status, "these jobs are on" in done.err) == (0, True)
    return tmp_path / "crm.zip"


def test_an_app_is_exported_with_only_its_own_connections(station, exported):
    document = tomllib.loads(station.cli("export", "--app", "CRM").out)
    assert (list(document["jobs"]), list(document["connections"])) == (["members"], ["crm", "db"])
    assert "Did you mean 'CRM'?" in station.cli("export", "--app", "crm").err
    assert "--app" in station.cli("export", "--with-hashes", exported).err
    assert "use `datastation import`" in station.cli("restore", exported).err


def test_a_moved_app_resends_nothing_and_keeps_its_columns(station, crm, exported, tmp_path, postgres_url):
    there = Station(tmp_path / "there", postgres_url)
    there.apply({"jobs": {"theirs": {}}})
    imported = there.cli("import", exported)
    assert "crm.auth.token: this secret has not been entered" in imported.err
    assert tomllib.loads(there.cli("export").out)["jobs"]["members"]["enabled"] is False
    there.apply({"connections": {"crm": station.connections["crm"]}}, "--hashes", "keep")
    there.fill([row | {"Salary": "private"} for row in members(4)])
    ran = there.run()
    assert (ran["run"], ran["step"]["unchanged"], crm.rows()[3:]) == (3, 3, members(4)[3:])


def test_an_import_takes_over_no_job_and_no_connection_unasked(station, exported, tmp_path):
    assert "jobs of these names already: members" in station.cli("import", exported).err
    there = Station(tmp_path / "there")
    shutil.copy(station.files / "source.db", there.files)
    there.apply({"connections": station.connections})
    assert "connections of these names already: crm, db" in there.cli("import", exported).err
    assert there.cli("import", exported, "--share-connections").status == 0
    assert there.run()["step"]["unchanged"] == 3


def test_a_shared_connection_with_another_address_does_not_get_the_hashes(station, exported, tmp_path):
    there = Station(tmp_path / "there")
    there.apply({"connections": {"crm": {"type": "http", "url": "https://other.example.org"}}})
    refused = there.cli("import", exported, "--share-connections")
    assert (refused.status, "another address" in refused.err) == (2, True)
    assert "members" not in there.cli("export").out
