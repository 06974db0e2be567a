import html
import re
import time

import pytest

from datastation.ledger import upkeep
from datastation.store.claims import take_claim
from tests.support.station_fixtures import members, to_crm, to_folder
from tests.support.web_fixtures import text_of
from tests.web.test_runs import carry_out

REMOVALS = {"path": "/gone"}


def check(web, *key):
    return text_of(web.operator.get("/jobs/1/hashes", query_string={"key": key}))


def compare(web, *key, by=0):
    page = web.operator.submit("/jobs/1/hashes/compare", {"key": list(key), "by": by})
    while "Reading the source" in page.text:
        time.sleep(0.02)
        page = web.operator.get(page.request.full_path)
    return text_of(page)


def hidden(web, url, name):
    return html.unescape(re.search(f'name="{name}" value="([^"]*)"', web.operator.get(url).text)[1])


def refusing(*ids):
    return lambda request: (400, "No such chapter") if any(row["ID"] in ids for row in request.json) else 200


def test_an_id_is_accepted_rejected_in_doubt_or_unknown_step_by_step(station, crm, web):
    station.fill([*members(3), {"ID": "3", "Name": "Twin"}])
    station.define(to_crm(), to_folder())
    crm.respond = refusing("2")
    station.run()
    assert re.search(r"crm Accepted .*? Recorded as delivered: Today \S+ , in run 1", check(web, "1"))
    assert re.search("crm Rejected .*No such chapter.* file Accepted", check(web, "2"))
    assert re.search("crm Rejected .*same key and different values", check(web, "3"))
    assert "crm Unknown" in check(web, "01")
    station.fill(4)
    crm.respond = lambda request: crm.DROP
    station.run()
    assert re.search("crm In doubt .*The next run sends it again", check(web, "4"))
    crm.respond = lambda request: 200
    station.run()
    assert "crm Accepted" in check(web, "3")


def test_a_key_of_several_columns_is_checked_part_by_part(station, crm, web):
    station.fill([{"ID": "1, 2", "Line": None}, {"ID": "1", "Line": "2"}])
    station.define(to_crm(), delta={"keys": ["ID", "Line"]})
    station.run()
    assert "crm Accepted" in check(web, "1, 2", "") and "crm Unknown" in check(web, "2", "1")
    assert "has not changed" in compare(web, "1, 2", "")
    web.operator.submit("/jobs/1/hashes/delete", {"pick": '["1, 2", null]'})
    assert station.run()["step"]["sent"] == 1


def test_comparing_says_what_the_source_holds_now_and_changes_nothing(station, crm, web):
    station.fill(4)
    station.define(to_crm(where="Name <> 'Lapsed'"))
    station.run()
    station.sql(
        "update members set Name = 'Ada' where ID = '2'; update members set Name = 'Lapsed' where ID = '3';"
        "delete from members where ID = '4'; insert into members values ('5', 'New'), ('6', 'A'), ('6', 'B')"
    )
    expected = {
        "1": "has not changed since its hash",
        "2": "has changed since its hash, so it is due. Its values for this step ID 2 Name Ada",
        "3": "takes only rows where Name <> 'Lapsed'",
        "4": "the query does not return this row",
        "5": "has no hash, so it is due",
        "6": "cannot be sent. Another row has the same key",
    }
    for key, sentence in expected.items():
        assert sentence in compare(web, key)
    assert len(crm.requests) == len(station.history()) == 1
    station.sql("drop table members")
    assert "The source could not be read" in compare(web, "1")


def test_a_member_is_traced_into_a_step_that_knows_it_by_another_key(station, crm, web):
    station.fill([{"ID": "1", "Email": "Ada@example.org"}, {"ID": "2", "Email": ""}])
    station.define(to_crm(fields={"email": "lower(Email)"}, keys=["email"]))
    station.run()
    assert "This step knows records by email" in check(web, "1")
    assert "crm Accepted known as ada@example.org" in compare(web, "1")
    assert "has not changed" in compare(web, "ada@example.org", by=1)
    assert "Its key is blank" in compare(web, "2")


def test_comparing_reads_every_row_of_a_changed_since_job(station, crm, web):
    station.fill([{"ID": "1", "Updated": "2020-01-01"}, {"ID": "2", "Updated": "2026-01-01"}])
    query = "select * from members where :since is null or Updated >= :since"
    since = {"column": "Updated", "parameter": "since"}
    station.define(to_crm(), source={"connection": "db", "query": query, "since": since})
    station.run()
    assert "has not changed" in compare(web, "1")
    assert station.run()["rows_read"] == 1


def test_comparing_folds_rows_as_a_run_does(station, crm, web):
    station.fill([{"ID": "1", "Code": "A"}, {"ID": "1", "Code": "B"}])
    station.define(to_crm(fields={"ID": "ID", "how": "_change"}, collect={"codes": "Code"}))
    station.run()
    assert "has not changed" in compare(web, "1")
    station.sql("insert into members values ('1', 'C')")
    assert "has changed" in compare(web, "1")


def test_a_pasted_list_is_sent_again_by_the_chosen_step_alone(station, crm, web):
    station.fill(5)
    station.define(to_crm(), to_folder())
    station.run()
    refused = web.operator.submit("/jobs/1/hashes/delete", {"keys": "007"})
    assert "None of these IDs has a hash" in text_of(refused) and "007</textarea>" in refused.text
    done = web.operator.submit(
        "/jobs/1/hashes/delete?step=crm", {"keys": "Name\tID\r\nx\t2\r\ny\t4\r\nz\t9\r\nx\t2"}
    )
    assert "Deleted the hashes of 2 IDs, to be sent again. 1 ID had none." in text_of(done)
    assert [step["sent"] for step in station.run()["steps"]] == [2, 0]


def test_deleting_all_names_the_number_and_waits_for_an_active_run(station, crm, web):
    station.fill(5)
    station.define(to_crm())
    station.run()
    assert "sends 5 rows again" in web.operator.read("/jobs/1/hashes/delete-all")
    with web.store.write() as db:
        claim = take_claim(web.store, db, 1)
    waiting = text_of(web.operator.submit("/jobs/1/hashes/delete-all"))
    assert "Waiting for the job's run to end: delete the hashes of all rows in the step “crm”" in waiting
    with web.store.write() as db:
        upkeep.release(claim, db)
    assert station.run()["step"]["sent"] == 5
    assert "Waiting" not in web.operator.read("/jobs/1/hashes")


def test_marking_all_as_sent_sends_nothing(station, crm, web):
    station.fill(5)
    station.define(to_crm())
    web.operator.submit("/jobs/1/hashes/seed")
    carry_out(web, 1)
    assert "Marked as sent 5" in web.operator.read("/runs/1")
    assert station.run()["step"]["unchanged"] == 5 and not crm.requests


def test_held_removals_and_exports_go_once_they_are_released(station, crm, web):
    station.fill(100)
    station.define(to_crm(removals=REMOVALS), to_folder(path="all.csv", delta=False))
    station.run()
    station.fill(40)
    station.run()
    stale = hidden(web, "/jobs/1/hashes/release", "seen")
    station.fill(10)
    station.run()
    assert "The step “crm” holds 90 removals" in web.viewer.read("/jobs/1")
    assert "its removal is held" in check(web, "50")
    asked = text_of(web.operator.submit("/jobs/1/hashes/release", {"seen": stale}))
    assert "has changed since" in asked and "replace all.csv with a file of 10 rows" in asked
    web.operator.submit("/jobs/1/hashes/release", {"seen": hidden(web, "/jobs/1/hashes/release", "seen")})
    released = carry_out(web, 4)
    assert (released.status, released.steps[0]["removed"]) == ("succeeded", 90)
    assert station.delivered()["all.csv"].count(b"\n") == 11
    assert "Nothing is held" in web.operator.read("/jobs/1/hashes/release")


@pytest.fixture
def doubted(station, crm):
    station.fill(3)
    station.define(to_crm(in_doubt="ask"))
    crm.respond = lambda request: crm.DROP
    station.run()
    crm.respond = lambda request: 200


def test_rows_in_doubt_wait_for_it_arrived_or_send_again(station, crm, web, doubted):
    url = "/jobs/1/hashes/in-doubt?step=crm"
    assert "waits to hear whether 3 rows arrived" in web.operator.read("/jobs/1/hashes")
    assert "Tick the rows" in text_of(web.operator.submit(url, {"answer": "arrived"}))
    stale = hidden(web, url, "seen")
    web.operator.submit(url, {"answer": "resend", "pick": hidden(web, url, "pick")})
    everything = {"answer": "arrived", "which": "all"}
    assert "Check the rows again" in text_of(web.operator.submit(url, everything | {"seen": stale}))
    web.operator.submit(url, everything | {"seen": hidden(web, url, "seen")})
    assert station.run()["status"] == "succeeded"
    assert [row["ID"] for row in crm.rows()] == ["1"]


def test_rejected_rows_show_why_download_without_formulas_and_can_be_dismissed(station, crm, web):
    station.fill([{"ID": '2"', "Name": "=1+1"}, {"ID": "3", "Name": "Bao"}, {"ID": "", "Name": "Nobody"}])
    station.define(to_crm())
    crm.respond = refusing('2"')
    station.run()
    listed = web.operator.read("/jobs/1/rejected")
    assert "No such chapter" in listed and "Its key is blank" in listed and "Bao" not in listed
    download = web.operator.get("/jobs/1/rejected.csv").text
    assert "(step),(key),(reason),ID,Name" in download and "'=1+1" in download
    pick = hidden(web, "/jobs/1/rejected", "pick")
    assert "leaves 1 dismissed row" in text_of(
        web.operator.submit("/jobs/1/rejected/dismiss", {"pick": pick})
    )
    assert "as it was when it was dismissed" in compare(web, '2"')
    station.sql("delete from members where ID = ''")
    assert station.run()["status"] == "succeeded"
    assert "No rejected rows" in web.operator.read("/jobs/1/rejected")
    assert "No such chapter" in web.operator.read("/jobs/1/rejected?run=1")


def test_a_job_without_delta_and_addresses_that_do_not_fit_get_a_sentence(station, crm, web):
    station.fill(1)
    station.define(to_crm(), delta=None)
    assert "This job keeps no hashes" in check(web, "1")
    assert "has no hashes" in text_of(web.operator.get("/jobs/1/hashes/delete-all"))
    station.define(to_crm())
    statuses = {
        "hashes/delete?pick=7": 400,
        "hashes/seed?step=crn": 422,
        f"rejected?run={10**30}": 404,
        "hashes?by=9&key=1": 200,
    }
    for url, status in statuses.items():
        assert web.operator.get(f"/jobs/1/{url}").status_code == status


def test_the_id_check_says_what_kept_the_step_from_its_work(station, crm, web):
    station.fill(1)
    station.define(to_crm(), to_folder())
    url = "/jobs/1/hashes?key=1"
    assert "The job has not run yet" in web.operator.read(url)
    crm.respond = lambda request: 401
    station.run()
    assert "This step failed in run 1 , the job's last. POST" in web.operator.read(url)
    assert "This step did not run in run 1 , the job's last. crm: POST" in web.operator.read(url)
    crm.respond = lambda request: 200
    station.run()
    assert "the job's last" not in web.operator.read(url)
