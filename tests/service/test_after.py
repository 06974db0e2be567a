"""A job that starts after others."""

import pytest

from datastation.operations.history import history
from datastation.operations.runs import queue_run
from datastation.service import sequels
from tests.support.station_fixtures import to_crm, to_folder
from tests.support.system import wait_until


def notice(name, **job):
    return {"steps": [to_crm(path=f"/{name}", body="{}")], **job}


def define(station, **jobs):
    applied = station.apply({"connections": station.connections, "jobs": jobs})
    assert applied.status == 0, applied.err


@pytest.fixture
def chain(station, crm):
    """`last` comes after `a` and `b`. Gives a look by the service, and the count of its queued runs."""
    define(station, a=notice("a", keep_history=1), b=notice("b"), last=notice("last", after=["a", "b"]))
    with station.store() as store:

        def queued():
            sequels.conclude(store)
            sequels.start_followers(store)
            return sum(run.status == "queued" for run in history(store, "last"))

        yield queued


def run(station, *jobs):
    for job in jobs:
        station.run(job=job)


def test_two_services_run_a_nightly_chain_once_for_each_refresh(station, crm, start_service):
    feeds = {name: notice(name, after="refresh", keep_history=1) for name in ("x", "y", "z")}
    define(station, refresh=notice("refresh"), **feeds, done=notice("done", after=list(feeds)))
    store, _ = start_service().store, start_service()
    for night in (1, 2):
        queue_run(store, "refresh", "ann")
        wait_until(lambda: sum(run.followed == 2 for run in history(store, "done")) == night, 60)  # noqa: B023
    paths = [request.path.strip("/") for request in crm.requests]
    assert sorted(paths) == sorted(["refresh", "x", "y", "z", "done"] * 2)
    assert (paths[4], paths[9], history(store, "done")[0].trigger) == ("done", "done", "after")


def test_it_waits_for_all_and_remembers_a_success_that_was_pruned(station, crm, chain):
    run(station, "a", "a")
    crm.respond = lambda request: 500 if request.path == "/a" else 200
    run(station, "a")
    assert ([each["status"] for each in station.history("a")], chain()) == (["failed"], 0)
    run(station, "b")
    assert (chain(), chain()) == (1, 1)


def test_a_run_by_hand_answers_the_successes_before_it(station, chain):
    run(station, "a", "last", "b")
    assert chain() == 0
    run(station, "a", "last")
    assert chain() == 0


def test_what_falls_due_in_a_pause_or_while_it_is_off_is_not_run_afterwards(station, chain):
    station.cli("pause")
    run(station, "a", "b")
    station.cli("resume")
    assert chain() == 0
    define(station, last=notice("last", after=["a", "b"], enabled=False))
    run(station, "a", "b")
    define(station, last=notice("last", after=["a", "b"]))
    assert chain() == 0
    run(station, "a", "b")
    assert chain() == 1


def test_a_paused_app_starts_nothing_after_other_jobs(station, chain):
    define(station, last=notice("last", after=["a"], app="Dental"))
    station.cli("pause", "--app", "Dental")
    run(station, "a")
    assert chain() == 0


def test_rejected_rows_count_as_success_and_a_dry_run_or_a_seed_does_not(station, chain):
    station.fill([{"ID": "1"}, {"ID": ""}])
    station.define(to_folder())
    define(station, last=notice("last", after="members"))
    station.run("--dry-run")
    station.cli("hashes", "members", "seed")
    assert chain() == 0
    assert (station.run()["status"], chain()) == ("partial", 1)
