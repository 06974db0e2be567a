import re
from datetime import UTC, datetime

import pytest
from sqlalchemy import event

from datastation.store.tables import runs
from tests.support.station_fixtures import to_folder
from tests.support.web_fixtures import text_of

SOURCE = {"connection": "db", "query": "select * from members"}


def define(station, **jobs):
    jobs = {name: {"source": SOURCE, "steps": [to_folder()], **job} for name, job in jobs.items()}
    applied = station.apply({"connections": station.connections, "jobs": jobs})
    assert applied.status == 0, applied.err


def add_run(web, job, status, when="2025-03-10 12:00", **columns):
    due = datetime.fromisoformat(when).replace(tzinfo=UTC).timestamp()
    values = {"job_id": web.job_id(job), "status": status, "trigger": "schedule", "due": due, **columns}
    with web.store.write() as db:
        db.execute(runs.insert().values(values))


def listed(client, query=""):
    return re.findall(r'class="row-title[^>]* title="[^"]*">([^<]+)', client.get(f"/?{query}").text)


def history(client, query=""):
    return [int(number) for number in re.findall(r">#(\d+)<", client.get(f"/?{query}").text)]


def headings(client):
    return re.findall(r'<th scope="col" class="col-([^"]+)"', client.get("/").text)


@pytest.fixture
def three_jobs(station, web):
    define(
        station,
        members={"app": "CRM", "schedule": "0 0 6 1 1 ? 2090", "description": "For the <b>printer</b>"},
        Events={"app": "CRM", "schedule": "0 30 7 1 1 ? 2080", "timezone": "America/Chicago"},
        dues={"app": "Finance", "schedule": "0 0 6 * * ?", "enabled": False},
    )
    add_run(web, "members", "succeeded", "2025-03-09 23:30")
    add_run(web, "Events", "succeeded", "2025-03-10 00:30")
    add_run(web, "members", "failed", "2025-03-11 12:00")


def test_with_no_jobs_an_admin_is_led_to_the_first_and_a_viewer_is_not(web):
    assert "Add Transfer Job" in web.admin.read("/")
    assert "Add Transfer Job" not in web.viewer.read("/")


def test_a_job_shows_its_result_schedule_and_next_run(three_jobs, web):
    page = web.viewer.read("/")
    assert "members db → folder CRM Failed Mar 11, 2025, 12:00 At 06:00, on day 1" in page
    assert "in 2080 (America/Chicago) Jan 1, 2080, 13:30" in page
    assert "Never run At 06:00, every day Off" in page


def test_a_dry_run_does_not_hide_that_the_last_delivery_failed(three_jobs, web):
    add_run(web, "members", "succeeded", "2025-03-12 12:00", request={"mode": "dry"})
    assert listed(web.viewer, "f_result=failed") == ["members"]
    assert "Succeeded Dry run" in web.viewer.read("/")


def test_the_strip_has_the_last_ten_runs_oldest_first(three_jobs, web):
    for _ in range(11):
        add_run(web, "dues", "partial")
    assert re.findall(r'title="Run (\d+) partial', web.viewer.get("/").text) == [str(n) for n in range(5, 15)]


def test_jobs_are_searched_filtered_and_sorted(three_jobs, web):
    expected = {
        "": ["dues", "Events", "members"],
        "sort=-name": ["members", "Events", "dues"],
        "sort=next": ["Events", "members", "dues"],
        "sort=-next": ["members", "Events", "dues"],
        "app=CRM": ["Events", "members"],
        "q=PRINTER+crm": ["members"],
        "q=%25": [],
        "f_on=off": ["dues"],
        "f_app=fin": ["dues"],
        "f_result=never+run": ["dues"],
        "f_schedule=07:30": ["Events"],
        "f_next=2090-01-01": ["members"],
        "f_recent=2025-03-10&f_name=e": ["Events"],
    }
    assert {query: listed(web.viewer, query) for query in expected} == expected


def test_columns_are_shown_hidden_pinned_and_reset(three_jobs, web):
    usual = ["on", "name", "app", "result", "recent", "schedule", "next"]
    assert headings(web.viewer) == usual
    web.viewer.submit("/jobs/arrange", {"show": ["app", "created", "unknown"], "pin": "created"})
    assert headings(web.viewer) == ["created pinned", "name", "app"]
    web.viewer.submit("/jobs/arrange", {"reset": ""})
    assert headings(web.viewer) == usual


def test_the_expanded_view_lists_steps_in_their_order_and_text_stays_text(station, web):
    steps = [to_folder(order=9), to_folder(name="first", path="a.csv", when="always", enabled=False)]
    define(station, members={"steps": steps, "description": "For the <b>printer</b>"})
    page = web.admin.submit("/jobs/arrange", {"view": "expanded"})
    assert "2 first to folder Always Off Edit Step Delete Step 9 file to folder" in text_of(page)
    assert "<b>" not in page.text


def test_the_switch_turns_a_job_off_and_returns_to_the_same_list(three_jobs, web):
    form = {"on": "0", "next": "/?app=CRM"}
    assert web.admin.submit(f"/jobs/{web.job_id()}/switch", form).request.args["app"] == "CRM"
    assert listed(web.admin, "f_on=off") == ["dues", "members"]
    assert "admin Switched off Job members" in web.admin.read("/audit")


def test_job_history_filters_by_status_app_and_days_in_the_installations_zone(three_jobs, web):
    assert history(web.viewer) == [3, 2, 1]
    assert history(web.viewer, "status=succeeded") == [2, 1]
    assert history(web.viewer, "app=Finance") == []
    assert history(web.viewer, "from=2025-03-10&to=2025-03-10") == [2]
    web.store.settings = web.store.settings.model_copy(update={"timezone": "Asia/Tokyo"})
    assert history(web.viewer, "from=2025-03-10&to=2025-03-10") == [2, 1]


def test_a_long_list_is_paged_and_takes_no_more_queries_than_a_short_one(three_jobs, station, web):
    viewer, statements = web.viewer, []
    event.listen(web.store.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))

    def queries():
        statements.clear()
        viewer.read("/")
        return len(statements)

    few = queries()
    define(station, **{f"job{number:02}": {"schedule": f"0 {number} 6 * * ?"} for number in range(40)})
    for number in range(40):
        add_run(web, f"job{number:02}", "succeeded")
    assert queries() == few
    assert len(listed(viewer) + listed(viewer, "page=2")) == 43
    assert listed(viewer, "page=99") == listed(viewer, "page=2")
    assert sorted(run for page in "123" for run in history(viewer, f"runs_page={page}")) == [*range(1, 44)]
