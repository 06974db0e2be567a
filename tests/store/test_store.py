"""The database, its migrations, the secret key, and what connectors share."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, select

from datastation.store import sharing, tables
from tests.support.station_fixtures import Station, to_crm, to_folder


@pytest.fixture(params=["sqlite", "postgresql"])
def store_url(request):
    return request.getfixturevalue("postgres_url") if request.param == "postgresql" else None


def test_the_migrations_make_the_tables_that_the_code_expects(station):
    for module in Path(tables.__file__).parent.glob("*tables.py"):
        import_module(f"datastation.store.{module.stem}")
    with station.store() as store, store.read() as db:
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []


def test_a_delta_job_runs(station, crm):
    station.fill(3)
    station.define(to_crm(), to_folder())
    station.run()
    station.cli("hashes", "members", "delete", "2")
    assert [step["sent"] for step in station.run()["steps"]] == [1, 1]


def test_processes_that_start_together_share_one_new_database(station):
    processes = [station.start("history", "--json") for _ in range(3)]
    assert [process.communicate() for process in processes] == [("[]\n", "")] * 3


def test_a_database_from_a_newer_release_is_refused_untouched(station):
    with station.store() as store:
        with store.write() as db:
            db.exec_driver_sql("update alembic_version set version_num = 'r9999'")
        assert "newer DataStation" in station.cli("history").err
        with store.read() as db:
            assert db.exec_driver_sql("select version_num from alembic_version").scalar() == "r9999"


def test_a_missing_or_wrong_key_is_reported_and_never_replaced(station, crm, monkeypatch):
    from cryptography.fernet import Fernet

    station.connections["crm"]["auth"] = {"type": "bearer", "token": "a-token"}
    station.fill(1)
    station.define(to_crm())
    key = (station.home / "secret.key").read_text()
    (station.home / "secret.key").unlink()
    assert "is missing" in station.run()["error"]
    assert not (station.home / "secret.key").exists()
    monkeypatch.setenv("DATASTATION_SECRET_KEY", Fernet.generate_key().decode())
    assert "is not the one" in station.run()["error"]
    monkeypatch.setenv("DATASTATION_SECRET_KEY", key)
    assert station.run()["status"] == "succeeded"


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_only_the_owner_can_read_the_database_the_key_and_the_spool(tmp_path):
    station = Station(tmp_path / "home")
    with station.store() as store:
        sharing.remember(store, "token", "value")
        private = [path for path in station.home.iterdir() if path.name not in ("files", "config.toml")]
        assert {path.name: path.stat().st_mode & 0o077 for path in private} == {
            path.name: 0 for path in private
        }
        with store.read() as db:
            assert db.exec_driver_sql("pragma journal_mode").scalar() == "wal"


def test_copies_of_members_data_expire(station, crm):
    station.fill(1)
    station.define(to_crm())
    crm.respond = lambda request: (400, request.body)

    def copies():
        with station.store() as store, store.read() as db:
            return [
                db.scalar(select(func.count()).select_from(t)) for t in (tables.payloads, tables.rejections)
            ]

    station.run()
    assert (copies(), "Member 1" in station.cli("history", "--run", 1).out) == ([1, 1], True)
    station.configure(keep_payloads="0s")
    station.run()
    assert (copies(), len(station.history())) == ([0, 0], 2)
    assert "Member 1" not in station.cli("history", "--run", 1, "--json").out


def test_a_lock_is_held_by_one_at_a_time_and_values_are_stored_encrypted(station):
    with station.store() as store:

        def count_one(_):
            with sharing.lock(store, "site", lambda seconds: threading.Event().wait(0.005)):
                sharing.remember(
                    store, "count", {"tally": (sharing.recall(store, "count") or {}).get("tally", 0) + 1}
                )

        list(ThreadPoolExecutor(4).map(count_one, range(12)))
        assert sharing.recall(store, "count") == {"tally": 12}
        with store.read() as db:
            assert "tally" not in str(db.execute(select(tables.shared)).all())


def test_turns_are_spaced_by_the_rate_limit(station):
    with station.store() as store:
        assert [round(sharing.take_turn(store, "crm", 1000), -3) for _ in range(3)] == [0, 1000, 2000]


def test_a_wrong_setting_is_named(station):
    station.configure(file_root=["/srv"])
    result = station.cli("history")
    assert (result.status, "Did you mean 'file_roots'?" in result.err) == (2, True)
