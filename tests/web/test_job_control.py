"""Dependencies, retries and what a run's page tells of them."""

import re
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from datastation.operations.dependencies import Link
from datastation.operations.scheduling import note_service_alive
from datastation.service import scheduler
from datastation.service.sequels import conclude
from datastation.web import graph
from tests.support.station_fixtures import to_crm, to_folder
from tests.support.web_fixtures import text_of
from tests.web.test_runs import carry_out

FEEDS = ("east", "north", "west")
SOURCE = {"source": {"connection": "db", "query": "select * from members"}, "delta": {"keys": ["ID"]}}


def control(name, **action):
    return {"name": name, "action": action}


def ping(path):
    return {"name": "ping", "connection": "crm", "path": path, "body": "{}"}


def define(station, **jobs):
    applied = station.apply({"connections": station.connections, "jobs": jobs})
    assert applied.status == 0, applied.err


def statuses(station):
    return [(run["job"], run["status"]) for run in reversed(station.history())]


def offered(client, url):
    """The runs that a question about failed runs names, as its form would post them."""
    return {"run": re.findall(r'name="run" value="(\d+)"', client.get(url).text)}


@pytest.fixture
def bad_night(station, crm, web):
    """Runs 1 to 3 have failed, each in its second step."""
    station.fill(3)
    steps = {name: [to_folder(path=f"{name}-{{{{ run.id }}}}.csv", delta=False), to_crm()] for name in FEEDS}
    define(station, **{name: SOURCE | {"steps": steps[name]} for name in FEEDS})
    with crm.down():
        for name in FEEDS:
            station.run(job=name)


def test_retry_all_queues_each_run_once_and_repeats_nothing_that_was_done(station, web, crm, bad_night):
    form = offered(web.operator, "/failed-runs/retry?all=1")
    assert len(station.history()) == 3
    assert "Queued the retry of 3 runs" in text_of(web.operator.submit("/failed-runs/retry", form))
    assert "Nothing was retried" in text_of(web.operator.submit("/failed-runs/retry", form))
    assert web.viewer.read("/failed-runs").count("Attempt 2 is queued") == 3
    assert [carry_out(web, run).status for run in (4, 5, 6)] == ["succeeded"] * 3
    assert (len(station.delivered()), len(crm.rows())) == (3, 9)
    assert "Nothing needs attention" in web.viewer.read("/failed-runs")
    assert "Retried by Run 4 Succeeded" in web.viewer.read("/runs/1")
    for text in ("Retry, attempt 2 by operator", "Retry of Run 1 Failed", "Done in run 1, so not repeated"):
        assert text in web.viewer.read("/runs/4")


def test_an_answer_covers_only_the_runs_that_the_question_named(station, web, bad_night):
    web.operator.submit("/failed-runs/retry?all=1", {"run": ["2", "x", "9" * 30]})
    assert statuses(station)[3:] == [("north", "queued")]


def test_a_cancelled_run_cannot_be_retried_and_brings_no_earlier_failure_forward(
    station, web, crm, bad_night
):
    with crm.down():
        station.run(job="east")
    page = web.operator.submit("/failed-runs/cancel", {"run": [4, 2]})
    assert "Cancelled 2 runs" in text_of(page)
    assert offered(web.operator, "/failed-runs/cancel?all=1") == {"run": ["3"]}
    assert "Nothing was retried" in text_of(web.operator.submit("/failed-runs/retry", {"run": 4}))
    assert "/failed-runs/retry" not in web.operator.get("/runs/4").text


def test_a_waiting_retry_is_shown_and_can_be_brought_forward(station, web, crm):
    define(station, notice={"steps": [ping("/")], "retries": 2, "retry_delay": "1h"})
    note_service_alive(web.store)
    with crm.down():
        station.run(job="notice")
    conclude(web.store)
    assert "Attempt 2 waits until" in web.viewer.read("/failed-runs")
    assert "Awaits retry" in web.viewer.read("/")
    assert "This retry waits until" in web.operator.read("/runs/2")
    assert "waits until" not in text_of(web.operator.submit("/failed-runs/retry", {"run": 1}))
    assert statuses(station) == [("notice", "failed"), ("notice", "queued")]


def test_a_run_that_failed_its_parent_is_left_to_the_parents_retry(station, web, crm):
    child = {"inputs": {"chapter": "all"}, "steps": [ping("/")]}
    step = control("go", type="run_job", job="child", inputs={"chapter": "Private"})
    define(station, child=child, parent={"steps": [step]})
    crm.respond = lambda request: 500
    station.run(job="parent")
    assert "Child runs Run 2 of child Failed" in web.viewer.read("/runs/1")
    assert "Parent run Run 1 of parent Failed Inputs chapter = Private" in web.operator.read("/runs/2")
    assert "Private" not in web.viewer.read("/runs/2")
    assert "which the retry of parent runs again" in web.operator.read("/failed-runs/retry?all=1")
    web.operator.submit("/failed-runs/retry", {"run": [1, 2]})
    assert statuses(station)[2:] == [("parent", "queued")]


def test_a_run_shows_its_dropped_file_profile_and_outputs_but_not_to_a_viewer(station, web):
    (station.files / "out").mkdir()
    (station.files / "out" / "Private.csv").write_text("ID,Name\n1,<b>Private\n2,<b>Private\n3,\n")
    steps = [
        control("check", type="profile"),
        control("say", type="output", values={"who": "{{ file.stem }}"}),
    ]
    define(station, drop={"watch": {"connection": "folder", "pattern": "*.csv"}, "steps": steps})
    assert station.run(job="drop")["status"] == "succeeded"
    with web.store.write() as db:  # as the service would have started it
        db.exec_driver_sql("update runs set trigger = 'watch', started_by = 'Private.csv'")
    page = web.operator.read("/runs/1")
    for text in ("Dropped file Private.csv", "Outputs who = Private", "ID 0 0 3 1 3", "<b>Private × 2"):
        assert text in page
    web.viewer.submit("/jobs/arrange", {"view": "expanded", "show": ["schedule"]})
    for text in ("When a file arrives in folder", "2 control steps", "Profile and check the rows"):
        assert text in web.viewer.read("/")
    for url in ("/", "/jobs/1", "/runs/1"):
        assert "Private" not in web.viewer.get(url).text


def test_a_changed_row_count_that_stopped_a_job_is_released_with_a_button(station, web, crm):
    station.define(control("check", type="profile", max_change=10), to_crm())
    for rows in (10, 20):
        station.fill(rows)
        station.run()
    assert "/jobs/1/hashes/release" in web.operator.get("/runs/2").text
    seen = re.search(r'name="seen" value="([^"]*)"', web.operator.get("/jobs/1/hashes/release").text)[1]
    web.operator.submit("/jobs/1/hashes/release", {"seen": seen})
    assert carry_out(web, 3).status == "succeeded"
    assert "10 unchanged 1 request," in web.viewer.read("/runs/3")
    assert "Nothing is held" in web.operator.read("/jobs/1/hashes/release")


def test_a_jobs_pages_say_that_a_refused_sign_in_holds_its_schedule(station, web, crm):
    station.define(to_crm(), schedule="0 0 6 * * ?")
    scheduler.tick(web.store)
    with web.store.write() as db:
        db.exec_driver_sql("update timetable set held_since = 1")
    for url in ("/jobs/1", "/jobs/1/hashes"):
        assert "so the schedule waits an hour" in web.operator.read(url)


@given(st.lists(st.tuples(*[st.sampled_from("abcdefgh")] * 2, st.sampled_from(["after", "cancel_job"]))))
def test_any_graph_is_drawn_whole_and_with_no_box_over_another(triples):
    links = [Link(job, kind, other, ()) for job, other, kind in triples if job != other]
    drawings = [graph.draw(group) for group in graph.groups(links)]
    assert sum(len(arrow.links) for each in drawings for arrow in each.arrows) == len(links)
    for drawing in drawings:
        assert all("C" in arrow.path for arrow in drawing.arrows)
        for (x, y), (other_x, other_y) in combinations(drawing.boxes.values(), 2):
            assert abs(x - other_x) > graph.WIDTH or abs(y - other_y) > graph.HEIGHT
        for x, y in drawing.boxes.values():
            assert 0 <= x <= drawing.width - graph.WIDTH and 0 <= y <= drawing.height - graph.HEIGHT


def test_two_hundred_jobs_are_drawn_and_narrowed_to_one_jobs_chain(station, web, browser):
    assert "No job depends on another" in web.viewer.read("/dependencies")
    jobs = {"refresh": {}, "link 0": {}} | {f"link {n}": {"after": [f"link {n - 1}"]} for n in range(1, 40)}
    jobs["link 5"]["needs"] = ["link 1"]
    jobs |= {f"chapter {n}": {"after": ["refresh"]} for n in range(80)}
    jobs |= {f"report {n}": {"needs": [f"chapter {n}"]} for n in range(79)}
    define(station, **jobs)
    page = browser.open("/dependencies")
    expect(page.locator(".node")).to_have_count(200)
    assert page.locator(".graph").evaluate_all(
        "all => all.every(each => each.scrollWidth <= each.clientWidth)"
    )
    browser.check("graph-200")
    page.get_by_label("What leads to and follows").select_option(label="chapter 7")
    expect(page.locator(".node .name")).to_have_text(["refresh", "chapter 7", "report 7"])


def test_a_chain_runs_by_itself_and_a_bad_night_is_mended_in_three_clicks(station, web, crm, serve, browse):
    station.fill(3)
    feeds = {name: SOURCE | {"after": ["refresh"], "steps": [to_crm(path=f"/{name}")]} for name in FEEDS}
    notice = {"after": list(FEEDS), "needs": ["refresh"], "steps": [ping("/notice")]}
    define(station, refresh={"steps": [ping("/refresh")]}, **feeds, notice=notice)
    crm.respond = lambda request: 200 if request.path == "/refresh" else 500
    web.add_user("operator")
    browser = browse(serve().url)
    page = browser.sign_in("operator")
    page.get_by_role("link", name="Run Job Now: refresh").click()
    page.get_by_role("button", name="Run Job Now").click()
    page.get_by_role("link", name="Dependencies").click()
    expect(page.locator(".node.failed")).to_have_count(3, timeout=90_000)
    browser.check("graph")

    browser.open("/failed-runs")
    page.get_by_role("checkbox", name="of east").check()
    browser.check("failed-chain")
    page.get_by_role("button", name="Cancel Selected").click()
    expect(page.get_by_role("dialog")).to_contain_text("east")
    page.get_by_role("link", name="Go Back").click()

    failed = len(crm.requests)
    crm.respond = lambda request: 200
    page.get_by_role("link", name="Failed Runs").click()
    page.get_by_role("link", name="Retry All").click()
    page.get_by_role("dialog").get_by_role("button", name="Retry").click()
    expect(page.get_by_text("Nothing needs attention")).to_be_visible(timeout=90_000)
    page.get_by_role("link", name="Dependencies").click()
    expect(page.locator(".node.succeeded")).to_have_count(5, timeout=90_000)
    *fed, last = (request.path for request in crm.requests[failed:])
    assert (set(fed), last) == ({"/east", "/north", "/west"}, "/notice")
    page.locator(".node", has_text="east").click()
    expect(page.locator(".page-header")).to_contain_text("Retry, attempt 2")
    browser.check("run-retry")
    browser.open("/")
    expect(page.get_by_text("After east, north, west").first).to_be_visible()
    browser.check("jobs-chain")
