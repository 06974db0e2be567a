"""Pausing one app, and limiting its runs at once."""

from datastation.operations.history import get_run
from datastation.operations.runs import cancel, queue_run
from datastation.service.runner import Line
from tests.support.service_fixtures import at
from tests.support.station_fixtures import to_crm, to_folder
from tests.support.system import wait_until


def test_a_paused_apps_schedules_start_nothing_and_nothing_is_caught_up(clocked):
    from datastation.operations.apps import set_app_paused

    clocked.save("0 0 * * * ?", name="paused", app="Chapters")
    clocked.save("0 30 * * * ?", name="other", app="Dues")
    assert set_app_paused(clocked.store, "ann", "Chapters", paused=True)
    assert clocked.fired("2030-01-01 01:10") == ["2030-01-01 00:30:00"]
    clocked.now = at("2030-01-01 02:10")  # no service ran meanwhile
    assert set_app_paused(clocked.store, "ann", "Chapters", paused=False)
    assert clocked.fired() == ["2030-01-01 01:30:00"]
    assert sorted(clocked.fired("2030-01-01 03:00")) == ["2030-01-01 02:30:00", "2030-01-01 03:00:00"]


def test_the_commands_pause_limit_and_list_an_app(station):
    station.define(to_folder(), app="Chapters")
    assert "Paused" in station.cli("pause", "--app", "Chapters").out
    assert "Already" in station.cli("pause", "--app", "Chapters").out
    assert station.cli("limit", "--app", "Chapters", "2").status == 0
    assert station.cli("apps").out.splitlines()[1].split() == ["Chapters", "1", "0", "0", "2", "paused"]
    assert "It was not paused" in station.cli("resume").out
    assert "Resumed" in station.cli("resume", "--app", "Chapters").out
    assert "no limit" in station.cli("limit", "--app", "Chapters", "0").out
    assert station.cli("limit", "--app", "Chapters", "-1").status == 2
    misspelt = station.cli("pause", "--app", "Chapter")
    assert misspelt.status and "Chapters" in misspelt.err


def test_an_admin_pauses_and_limits_an_app_in_the_web_app(station, web):
    station.define(to_folder(), app="A/B & C", schedule="0 0 6 * * ?")
    web.admin.submit("/apps/switch", {"app": "A/B & C", "on": "0"})
    web.admin.submit("/apps/limit", {"app": "A/B & C", "runs": "3"})
    assert web.admin.submit("/apps/limit", {"app": "A/B & C", "runs": "many"}).status_code == 422
    assert station.cli("apps").out.split()[-2:] == ["3", "paused"]
    assert "The app A/B & C is paused" in web.viewer.read("/jobs/1")
    assert "Paused" in web.viewer.read("/")
    assert "3 at once" in web.admin.read("/audit")


def test_an_app_at_its_limit_holds_up_no_other(station, crm, start_service):
    station.fill(1)
    for name in ("first", "second"):
        station.define(to_crm(), name=name, app="Chapters")
    station.define(to_folder(), name="other")
    station.cli("limit", "--app", "Chapters", "1")
    crm.respond = lambda request: crm.HANG
    store = start_service().store
    first, second, other = (queue_run(store, name, "ann") for name in ("first", "second", "other"))
    wait_until(lambda: crm.requests and get_run(store, other).ended)
    assert get_run(store, second).status == "queued"
    crm.respond = lambda request: 200
    cancel(store, first, "ann")
    wait_until(lambda: get_run(store, second).status == "succeeded")


def test_the_place_of_a_run_that_never_starts_is_given_up_after_the_lease(station, clocked):
    for name in ("first", "second"):
        clocked.save([], name=name, app="Chapters")
        queue_run(clocked.store, name, "ann")
    station.cli("limit", "--app", "Chapters", "1")
    [first] = Line(clocked.store, []).admitted([])
    assert list(Line(clocked.store, []).admitted([first.job_id])) == []
    clocked.now += 31
    assert [run.job for run in Line(clocked.store, []).admitted([first.job_id])] == ["second"]
