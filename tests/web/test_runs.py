import json
import re
import time
from datetime import UTC, datetime

import pytest

from datastation.engine.execute import execute
from datastation.operations.history import get_run
from datastation.operations.scheduling import note_service_alive
from datastation.store.queue import claim_run
from datastation.store.tables import log_lines, payloads
from tests.support.station_fixtures import to_crm, to_folder
from tests.support.web_fixtures import text_of

HOSTILE = "<script>alert('Ada Lovelace')</script>"


def carry_out(web, run_id):
    """As the service would."""
    execute(claim_run(web.store, run_id), run_id)
    return get_run(web.store, run_id)


@pytest.fixture
def job(station, crm):
    station.fill(3)
    station.define(to_crm(), to_folder(), inputs={"limit": 5, "all": False})


def test_run_job_now_asks_first_and_a_double_click_queues_one_run(station, web, job):
    assert "No service is taking runs" in web.operator.read("/jobs/1/run")
    assert not station.history()
    form = {"newest": 0, "input-limit": "7", "input-all": "true"}
    assert web.operator.submit("/jobs/1/run", form).request.path == "/runs/1"
    assert carry_out(web, 1).request["inputs"] == {"limit": 7, "all": True}
    assert web.operator.submit("/jobs/1/run", form).request.path == "/runs/1"
    assert web.operator.submit("/jobs/1/run", form | {"newest": 1}).request.path == "/runs/2"


def test_run_job_now_stays_on_the_list_unless_asked_to_watch(web, job):
    note_service_alive(web.store)
    stayed = web.operator.submit("/jobs/1/run?next=/failed-runs")
    assert stayed.request.path == "/failed-runs" and "Run 1 of members is queued." in text_of(stayed)
    assert web.operator.submit("/jobs/1/run?next=/", {"watch": "on"}).request.path == "/runs/1"


def test_a_bad_input_is_named_and_kept(station, web, job):
    answer = web.operator.submit("/jobs/1/run", {"input-limit": "many"})
    assert "must be a whole number" in text_of(answer) and 'value="many"' in answer.text
    assert not station.history()


def test_a_dry_run_shows_what_would_go_and_sends_nothing(station, web, crm, job):
    web.operator.submit("/jobs/1/run", {"mode": "dry"})
    carry_out(web, 1)
    assert "Would send 6" in web.operator.read("/runs/1")
    assert "Member 2" in web.operator.read("/runs/1/payloads/1")
    assert not crm.requests and not station.delivered()


def test_a_queued_run_is_cancelled_after_a_question(station, web, job):
    web.operator.submit("/jobs/1/run")
    web.operator.read("/runs/1/cancel")
    assert station.history()[0]["status"] == "queued"
    assert "This run never started" in text_of(web.operator.submit("/runs/1/cancel"))
    assert "had already ended" in text_of(web.operator.submit("/runs/1/cancel"))


def test_what_was_sent_downloads_exactly_and_is_never_rendered(station, web, crm, job):
    station.fill([{"ID": "1", "Name": HOSTILE}])
    station.run()
    assert HOSTILE not in web.operator.get("/runs/1/payloads/1").text
    request, file = (web.operator.get(f"/runs/1/payloads/{number}/download") for number in (1, 2))
    assert request.data == crm.requests[0].body and request.mimetype == "application/octet-stream"
    assert re.fullmatch(
        r"attachment; filename=members-run-1-[\d-]+-crm-1.json", request.headers["Content-Disposition"]
    )
    ((name, data),) = station.delivered().items()
    assert (file.headers["Content-Disposition"], file.data) == (f"attachment; filename={name}", data)
    station.run()
    assert web.operator.get("/runs/2/payloads/1/download").status_code == 404


def test_the_run_says_which_copies_were_not_kept_or_have_expired(station, crm, web):
    station.fill(23)
    station.define(to_crm(format={"type": "json", "per_row": True}))
    station.run()
    assert "Not kept: 3 of crm." in web.operator.read("/runs/1")
    with web.store.write() as db:
        db.execute(payloads.delete())
        db.exec_driver_sql("update runs set started = 1, ended = 2")
    assert "these have expired: 23 of crm" in web.operator.read("/runs/1")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", "abcd"),
        ("sort=newest", "dcba"),
        ("step=crm", "bc"),
        ("level=warning", "cd"),
        ("text=100%25", "b"),
        ("text=LINE-D", "d"),
        ("from=2027-01-02T10:00:01&to=2027-01-02T10:00:02", "bc"),
        ("from=nonsense&level=loud&to=9999-12-31T23:59", "abcd"),
    ],
)
def test_the_log_filters_alike_on_the_page_and_in_its_download(station, web, job, query, expected):
    station.run()
    start = datetime(2027, 1, 2, 10, tzinfo=UTC).timestamp() + 0.5
    lines = [
        (None, "info", "a 1000"),
        ("crm", "info", "b 100%"),
        ("crm", "warning", "c"),
        ("file", "error", "d"),
    ]
    with web.store.write() as db:
        db.execute(log_lines.delete())
        for second, (step, level, text) in enumerate(lines):
            line = {"time": start + second, "step": step, "level": level, "message": f"line-{text}"}
            db.execute(log_lines.insert().values(run_id=1, **line))
    download = web.operator.get(f"/runs/1/log?{query}")
    for text in (web.operator.read(f"/runs/1?{query}"), download.text):
        assert "".join(re.findall(r"line-(\w)", text)) == expected
    assert download.headers["Content-Disposition"].endswith(
        f"members-run-1-{time.strftime('%F', time.gmtime())}.txt"
    )


@pytest.mark.parametrize("status", [400, 403])
def test_a_viewer_sees_counts_and_no_member_data(station, web, crm, job, status):
    crm.respond = lambda request: (status, json.dumps({"error": HOSTILE}))
    station.run("--input", "limit=4711")
    for url in ("/jobs/1", "/runs/1", "/failed-runs", "/failed-runs?status=failed"):
        page = web.viewer.get(url)
        assert page.status_code == 200 and not re.search("Lovelace|Member 1|/contacts|4711 ", text_of(page))
    assert "Rows read 3" in web.viewer.read("/runs/1")
    for url in ("/runs/1", "/failed-runs"):
        assert "Lovelace" in web.operator.read(url) and "<script>alert" not in web.operator.get(url).text


def test_the_menu_counts_the_jobs_that_still_need_attention(station, web, crm, job):
    def count():
        found = re.search(r'class="nav-count">(\d+)', web.viewer.get("/failed-runs").text)
        return int(found[1]) if found else 0

    crm.respond = lambda request: 403
    station.run()
    station.run()
    assert count() == 1 and "2 runs" in web.viewer.read("/failed-runs?status=failed")
    web.operator.submit("/jobs/1/run", {"mode": "dry"})
    assert carry_out(web, 3).status == "succeeded" and count() == 1
    station.define(to_crm(), to_folder(), enabled=False)
    assert count() == 0
    station.define(to_crm(), to_folder())
    assert count() == 1
    crm.respond = lambda request: 200
    station.run()
    assert count() == 0 and "Nothing needs attention" in web.viewer.read("/failed-runs")


def test_a_jobs_history_filters_by_status(station, web, crm, job):
    assert "No runs yet" in web.viewer.read("/jobs/1")
    with crm.down():
        station.run()
    station.run()
    listed = web.viewer.get("/jobs/1?status=failed").text
    assert re.findall(r'class="row-title" href="/runs/(\d)"', listed) == ["1"]
