"""Retries, by themselves and by hand, and what else follows a run's end."""

import threading

import pytest
from sqlalchemy import func, select

from datastation.operations import retries
from datastation.operations.history import get_run, history
from datastation.operations.lookup import job_named
from datastation.operations.runs import queue_run
from datastation.operations.scheduling import note_service_alive, service_is_running
from datastation.service import holds, sequels
from datastation.service.runner import startable
from datastation.service.service import Service
from datastation.store import queue
from datastation.store.claims import break_claim
from datastation.store.tables import audit
from tests.support.alert_fixtures import text_of
from tests.support.station_fixtures import to_crm
from tests.support.system import wait_until


@pytest.fixture
def failing(alerting, crm):
    crm.respond = lambda request: 500
    return alerting


def statuses(store):
    return [run.status for run in reversed(history(store))]


def test_only_the_last_try_is_alerted_and_pinged(failing, station, start_service, start_receiver):
    monitor = start_receiver()
    station.define(to_crm(), retries=2, retry_delay="0.2s", alerts={"ping_url": monitor.url})
    store = start_service().store
    start_service()
    queue_run(store, "members", "ann")
    wait_until(lambda: failing.smtp.messages and "/fail" in [each.path for each in monitor.requests], 60)
    last, second, first = history(store)
    assert [(run.trigger, run.request["attempt"]) for run in (second, last)] == [("retry", 2), ("retry", 3)]
    assert second.started >= first.ended + 0.2
    [mail] = failing.smtp.messages
    assert f"3, after run {second.id}" in text_of(mail)
    assert [each.path for each in monitor.requests].count("/fail") == 1


def test_a_waiting_retry_holds_up_no_other_run_and_can_be_brought_forward(
    failing, station, crm, start_service
):
    station.define(to_crm(), retries=1, retry_delay="1h", keep_history=1)
    store = start_service().store
    first = queue_run(store, "members", "ann")
    waiting = wait_until(lambda: get_run(store, first).retried_by)
    crm.respond = lambda request: 200
    other = queue_run(store, "members", "ann")
    wait_until(lambda: get_run(store, other).followed == 2)
    assert statuses(store) == ["failed", "queued", "succeeded"]
    assert f"Run {waiting} is queued" in station.cli("retry", first).err
    wait_until(lambda: [(run.id, run.status) for run in history(store)] == [(waiting, "succeeded")])
    assert failing.subjects() == []


@pytest.mark.parametrize(
    ("status", "cause", "retried"),
    [
        ("failed", "Died", True),
        ("failed", "TimedOut", True),
        ("cancelled", "Cancelled", False),
        ("failed", "SignInRefused", False),
    ],
)
def test_which_ends_are_retried(alerting, station, status, cause, retried):
    station.define(to_crm(), retries=1)
    store = alerting.store
    claim = queue.claim_run(store, queue_run(store, "members", "ann"))
    with store.write() as db:
        break_claim(store, db, claim.job_id, status, "It ended.", cause)
    sequels.conclude(store)
    assert statuses(store) == [status] + ["queued"] * retried


def test_without_a_service_a_failure_is_alerted_at_once_and_retried_in_the_foreground(failing, station, crm):
    station.define(to_crm(path="/{{ inputs.list }}"), delta=None, inputs={"list": "all"}, retries=3)
    failed = station.run("--input", "list=east")["run"]
    assert (statuses(failing.store), failing.subjects()) == (["failed"], ["members failed"])
    crm.respond = lambda request: 200
    assert station.cli("retry", failed).status == 0
    assert (statuses(failing.store), crm.requests[-1].path) == (["failed", "succeeded"], "/east")
    again = station.cli("retry", failed, failed + 1)
    assert again.status == 1 and "already been retried" in again.err and "has succeeded" in again.err
    assert station.cli("retry", 99).status == 2


def test_cancelling_a_failed_run_withdraws_its_retry_for_good(failing, station):
    station.define(to_crm(), retries=1)
    note_service_alive(failing.store)
    failed = station.run()["run"]
    assert statuses(failing.store) == ["failed", "queued"]
    assert station.cli("cancel", failed).status == 0
    assert statuses(failing.store) == ["cancelled", "cancelled"]
    with pytest.raises(retries.CannotRetry, match="was cancelled"):
        retries.retry(failing.store, failed, "ann")


def test_a_run_is_not_pruned_before_its_alert(failing, station, crm):
    station.define(to_crm(), keep_history=1)
    failing.execute()
    crm.respond = lambda request: 200
    failing.execute()
    assert failing.subjects() == ["members failed", "members succeeded (recovered)"]
    assert statuses(failing.store) == ["succeeded"]


def test_a_service_sends_its_last_alerts_as_it_stops(failing, station):
    station.define(to_crm())
    with Service(failing.store) as service:
        service.drain()
        failing.execute()
    assert len(failing.smtp.messages) == 1


def test_the_monitor_hears_of_a_foreground_start_while_the_run_goes_on(
    alerting, station, crm, start_receiver
):
    monitor, started = start_receiver(), threading.Event()
    monitor.respond = lambda request: started.set() or 200
    crm.respond = lambda request: 200 if started.wait(20) else 500
    alerting.define(ping_url=f"{monitor.url}/ping")
    assert station.run()["status"] == "succeeded"
    assert [request.path for request in monitor.requests] == ["/ping/start", "/ping"]


def test_the_audit_trail_keeps_only_the_newest_notes_of_runs(alerting, station, monkeypatch):
    monkeypatch.setattr(queue, "_MOST_AUDITED", 2)
    alerting.define()
    for _ in range(4):
        alerting.execute()
    counting = select(audit.c.action, func.count()).where(audit.c.kind == "job").group_by(audit.c.action)
    with alerting.store.read() as db:
        assert dict(db.execute(counting).all()) == {"created": 1, "ran": 2}


def test_after_a_pause_one_run_goes_first(alerting, station, crm):
    store = alerting.store
    alerting.define()
    alerting.define("other")
    crm.respond = lambda request: 401
    station.run()
    station.connections["crm"]["auth"] = {"type": "bearer", "token": "corrected-token"}
    alerting.define()
    with store.write() as db:
        for name in ("members", "other"):
            queue.enqueue(store, db, job_named(db, name).id, queue.RunRequest(), trigger=queue.AFTER)
        due = db.execute(startable(store)).all()
    assert [holds.admit(store, run) for run in due] == [True, False]
    crm.respond = lambda request: 200
    station.run()
    assert [holds.admit(store, run) for run in due] == [True, True]


@pytest.mark.parametrize(("another", "status"), [(False, "succeeded"), (True, "queued")])
def test_a_retry_is_not_queued_for_a_service_that_has_stopped(failing, station, crm, another, status):
    def served():
        with failing.store.read() as db:
            return service_is_running(failing.store, db)

    station.define(to_crm())
    failed = station.run()["run"]
    with Service(failing.store):
        wait_until(served)
        if another:
            note_service_alive(failing.store, "another")
    crm.respond = lambda request: 200
    assert station.cli("retry", failed).status == 0
    assert statuses(failing.store) == ["failed", status]
