"""`backup` and `restore`."""

import json
import os
import shutil
import threading
import zipfile

import pytest
from sqlalchemy import select

from datastation.store import migrations, sharing, tables
from datastation.store.claims import ClaimLost, take_claim
from datastation.store.database import all_tables
from datastation.store.queue import RunRequest, claim_run, enqueue
from tests.support.postgres_fixtures import run_sql
from tests.support.station_fixtures import Station, members, to_crm, to_folder
from tests.support.system import wait_until

both_stores = pytest.mark.parametrize("store_url", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture
def store_url(request):
    return request.getfixturevalue("postgres_url") if getattr(request, "param", "") == "postgresql" else None


@pytest.fixture
def backup(station, crm, tmp_path):
    """Of an installation that has sent three members."""
    station.connections["crm"]["auth"] = {"type": "bearer", "token": "a-planted-token"}
    station.fill(3)
    station.define(to_crm(), to_folder())
    station.run()
    assert station.cli("backup", tmp_path / "first.zip").status == 0
    return tmp_path / "first.zip"


def twin_of(station, name="twin", database=None, key=True):
    twin = Station(station.home.parent / name, database)
    shutil.copy(station.files / "source.db", twin.files)
    if key:
        shutil.copy(station.home / "secret.key", twin.home)
    return twin


def contents(station, but=()):
    with station.store() as store, store.read() as db:
        return {
            table.name: db.execute(select(table).order_by(*table.primary_key)).all()
            for table in all_tables()
            if table.name not in but
        }


def sent(station):
    ran = station.run()
    assert ran["status"] == "succeeded", ran
    return [step["sent"] for step in ran["steps"]]


def rewritten(backup, change):
    with zipfile.ZipFile(backup) as whole:
        parts = {name: whole.read(name) for name in whole.namelist()}
    change(parts)
    with zipfile.ZipFile(backup, "w") as changed:
        for name, data in parts.items():
            changed.writestr(name, data)


def test_moving_to_postgresql_and_back_keeps_every_row_and_resends_nothing(
    station, backup, postgres_url, tmp_path
):
    with station.store() as store, store.write() as db:
        db.execute(tables.runs.update().values(followed=2))
        store.set_value(db, "a moment", 1798885154.1234567)
    before, last = station, 1
    for name, database in (("there", postgres_url), ("back", None)):
        file = tmp_path / f"{name}.zip"
        before.cli("backup", file)
        after = twin_of(before, name, database)
        assert after.cli("restore", file).status == 0
        assert contents(after, ("audit", "installation")) == contents(before, ("audit", "installation"))
        assert sent(after) == [0, 0]
        assert after.history()[0]["run"] == (last := last + 1)
        with after.store() as store, store.write() as db:
            assert store.get_value(db, "a moment") == 1798885154.1234567
            assert db.scalar(select(tables.jobs.c.id).where(tables.jobs.c.since.is_(None))) == 1
            db.execute(tables.runs.update().values(followed=2))
        before = after
    before.fill(4)
    assert sent(before) == [1, 1]


def test_a_backup_has_every_table_and_no_secret_and_is_the_owners_alone(station, backup):
    with zipfile.ZipFile(backup) as file:
        names, text = file.namelist(), b"".join(map(file.read, file.namelist()))
    with station.store() as store:
        from sqlalchemy import inspect

        in_database = set(inspect(store.engine).get_table_names()) - {"alembic_version"}
    assert set(names) == {"manifest.json", *(f"{name}.jsonl" for name in in_database)}
    assert b"a-planted-token" not in text
    assert (station.home / "secret.key").read_bytes() not in text
    assert os.name == "nt" or backup.stat().st_mode & 0o077 == 0


def test_a_backup_replaces_no_file_and_names_a_missing_folder(station, backup, tmp_path):
    assert "is there already" in station.cli("backup", backup).err
    assert "cannot be written" in station.cli("backup", tmp_path / "nowhere/b.zip").err


@both_stores
def test_a_copy_made_in_mid_run_is_at_rest_and_loses_nothing(station, backup, crm, serve, tmp_path):
    from datastation.operations.scheduling import is_paused, service_is_running

    go_on = threading.Event()
    crm.respond = lambda request: go_on.wait(60) and 200
    station.fill(5)
    serve()
    with station.store() as store, store.write() as db:
        for _ in range(2):
            enqueue(store, db, 1, RunRequest(), trigger="manual")
    wait_until(lambda: len(crm.requests) == 2)
    assert station.cli("backup", tmp_path / "busy.zip").status == 0
    go_on.set()
    twin = twin_of(station)
    assert "paused" in twin.cli("restore", tmp_path / "busy.zip").out
    assert [run["status"] for run in twin.history()] == ["cancelled", "cancelled", "succeeded"]
    with twin.store() as store, store.read() as db:
        assert (is_paused(store, db), service_is_running(store, db)) == (True, False)
        assert db.scalar(select(tables.jobs.c.holder)) is None
    assert sent(twin) == [2, 2]


@both_stores
def test_a_database_that_holds_anything_is_replaced_only_when_told(station, backup, store_url):
    if store_url:
        run_sql(store_url, "create table theirs as select 1 as kept")
    station.run()
    refused = station.cli("restore", backup)
    assert (refused.status, "--replace" in refused.err, len(station.history())) == (2, True, 2)
    assert station.cli("restore", backup, "--replace").status == 0
    station.run()
    assert [run["run"] for run in station.history()] == [3, 1]
    assert not store_url or run_sql(store_url, "select * from theirs") == [{"kept": 1}]


def test_a_restore_is_refused_under_a_run(station, backup):
    with station.store() as store:
        with store.write() as db:
            run_id = enqueue(store, db, 1, RunRequest(), trigger="manual")
        claim_run(store, run_id)
    assert "Runs are under way: members" in station.cli("restore", backup, "--replace").err


def test_a_run_that_was_frozen_during_a_restore_does_not_get_its_claim_back(station, backup):
    with station.store() as store:
        with store.write() as db:
            frozen = take_claim(store, db, 1)
            db.execute(tables.jobs.update().values(lease_until=0))
        assert station.cli("restore", backup, "--replace").status == 0
        with store.write() as db:
            assert take_claim(store, db, 1)
        with pytest.raises(ClaimLost):
            frozen.verify()


@both_stores
def test_a_damaged_or_foreign_file_changes_nothing(station, backup):
    whole, before = backup.read_bytes(), contents(station)

    def flip_a_byte():
        rewritten(backup, lambda parts: None)
        backup.write_bytes(backup.read_bytes().replace(b'"trigger":"manual"', b'"trigger":"manuel"'))

    for damage in (
        lambda: backup.write_bytes(whole[: len(whole) // 2]),
        lambda: backup.write_bytes(b""),
        lambda: backup.write_text("[jobs.members]"),
        lambda: rewritten(backup, lambda parts: parts.pop("manifest.json")),
        lambda: rewritten(backup, lambda parts: parts.update({"manifest.json": b"{}"})),
        lambda: rewritten(backup, lambda parts: parts.pop("segments.jsonl")),
        flip_a_byte,
    ):
        backup.write_bytes(whole)
        damage()
        refused = station.cli("restore", backup, "--replace")
        assert (refused.status, "Nothing was loaded" in refused.err) == (2, True)
        assert contents(station) == before


def test_a_backup_from_a_newer_release_is_refused(station, backup):
    def from_the_future(parts):
        parts["manifest.json"] = json.dumps(json.loads(parts["manifest.json"]) | {"revision": "r9999"})

    rewritten(backup, from_the_future)
    assert "newer DataStation" in twin_of(station).cli("restore", backup).err


@both_stores
def test_a_later_release_migrates_the_backup(station, backup, tmp_path, monkeypatch):
    later = shutil.copytree(migrations._FOLDER, tmp_path / "migrations")
    (later / "versions/r9000_later.py").write_text(
        f"from alembic import op\nrevision, down_revision = 'r9000', '{migrations.revisions()[-1]}'\n"
        "def upgrade():\n"
        "    with op.batch_alter_table('jobs') as jobs:\n"
        "        jobs.alter_column('app', nullable=True)\n"
        "    op.execute(\"update jobs set app = 'migrated'\")\n"
    )
    monkeypatch.setattr(migrations, "_FOLDER", later)
    monkeypatch.setattr(migrations, "__file__", str(later / "__init__.py"))
    assert station.cli("restore", backup, "--replace").status == 0
    assert [job.app for job in contents(station)["jobs"]] == ["migrated"]
    assert sent(station) == [0, 0]


def test_hashes_in_doubt_mend_an_edit_that_was_sent_after_the_backup_and_then_undone(station, backup, crm):
    station.fill([*members(2), {"ID": "3", "Name": "Edited"}])
    station.run()
    station.fill(3)
    assert "hashes JOB doubt" in station.cli("restore", backup, "--replace").out
    assert sent(station) == [0, 0]
    station.cli("restore", backup, "--replace", "--doubt-hashes")
    assert (sent(station), crm.rows()[-1]) == ([3, 3], members(3)[-1])
    assert sent(station) == [0, 0]


def test_doubt_can_be_cast_later_and_answered(station, backup):
    station.cli("hashes", "members", "delete", "1")
    station.cli("hashes", "members", "doubt")
    station.cli("hashes", "members", "arrived", "--step", "file")
    assert sent(station) == [3, 1]


def test_a_missing_or_wrong_key_is_reported_and_never_replaced(station, backup):
    twin = twin_of(station, key=False)
    restored = twin.cli("restore", backup)
    assert (restored.status, "is missing" in restored.err) == (3, True)
    assert not (twin.home / "secret.key").exists()
    (twin.home / "secret.key").write_text(twin.cli("key", "new").out)
    assert "is not the one" in twin.cli("restore", backup, "--replace").err
    shutil.copy(station.home / "secret.key", twin.home)
    assert sent(twin) == [0, 0]


def test_a_rotated_refresh_token_moves_with_the_backup(station, backup, tmp_path):
    with station.store() as store:
        sharing.remember(store, "refresh", "the newest")
    station.cli("backup", tmp_path / "second.zip")
    twin = twin_of(station)
    twin.cli("restore", tmp_path / "second.zip")
    with twin.store() as store:
        assert sharing.recall(store, "refresh") == "the newest"
