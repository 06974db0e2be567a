"""PostgreSQL goes away in the middle of a run."""

import threading

import pytest

from datastation.engine.journal import Journal, Listener
from datastation.engine.outages import hand_in_kept_lines
from datastation.operations.history import history, log_of
from datastation.operations.runs import queue_run
from datastation.store.claims import mark_dead_runs
from datastation.store.database import StoreError
from datastation.store.queue import claim_run
from tests.support.station_fixtures import members, to_crm, to_folder
from tests.support.system import wait_until


@pytest.fixture
def store_url(postgres_url):
    return postgres_url


def test_a_run_rides_out_a_restart_of_the_database(station, crm, postgres_server):
    station.fill(2)
    station.define(to_crm())
    restart = threading.Timer(1, postgres_server.start)
    crm.respond = lambda request: postgres_server.stop() or restart.start() or 200
    try:
        assert station.run()["status"] == "succeeded"
    finally:
        restart.join()
    assert crm.rows() == members(2)
    assert station.run()["step"]["sent"] == 0


def test_the_log_of_a_longer_outage_arrives_later_marked_offline(station, crm, postgres_server, web):
    station.configure(lease="1s")
    station.fill(2)
    station.define(to_crm())
    crm.respond = lambda request: postgres_server.stop() or 200
    try:
        process = station.start("run", "members")
        assert process.wait(60) == 1
    finally:
        postgres_server.start()
    hand_in_kept_lines(web.store)
    hand_in_kept_lines(web.store)
    [run] = history(web.store)
    assert run.status == "failed"
    lines = log_of(web.store, run.id)
    assert [line.offline for line in lines if "own database failed" in line.message][:1] == [True]
    assert len({(line.time, line.message) for line in lines}) == len(lines)
    assert "offline" in web.operator.read(f"/runs/{run.id}")


def test_lines_outlast_a_transaction_that_fails_and_keep_their_order(station):
    station.define(to_folder())
    journal = Journal(Listener())
    with station.store() as store:
        run_id = queue_run(store, "members", "ann")
        journal.log().info("before")
        with pytest.raises(StoreError), journal.saving(store.write(), run_id) as db:
            db.exec_driver_sql("select pg_terminate_backend(pg_backend_pid())")
        for message in ("during", "after"):
            journal.log().info(message)
            with journal.saving(store.write(), run_id):
                pass
        saved = [(line.message, line.offline) for line in log_of(store, run_id)]
    assert saved == [("before", True), ("during", True), ("after", False)]


def test_a_run_frozen_inside_a_transaction_does_not_keep_its_job(station):
    station.configure(lease="1s")
    station.define(to_folder())
    with station.store() as store:
        claim = claim_run(store, queue_run(store, "members", "ann"))

        def watch():
            wait_until(lambda: mark_dead_runs(store) or history(store)[0].status == "failed")

        service = threading.Thread(target=watch)
        with pytest.raises(StoreError), claim.write():
            service.start()
            service.join(20)
        assert history(store)[0].status == "failed"
