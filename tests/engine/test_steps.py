"""The order of steps, their conditions, and notices."""

import pytest

from tests.support.station_fixtures import to_crm, to_folder


def notice(name, **options):
    return {"name": name, "connection": "crm", "path": f"/{name}", "body": "{}", **options}


def paths(crm):
    found = [request.path for request in crm.requests]
    crm.requests.clear()
    return found


def test_steps_go_by_their_order(station, crm):
    station.define(notice("b", order=20), notice("a", order=10), source=None, delta=None)
    assert station.run()["status"] == "succeeded"
    assert paths(crm) == ["/a", "/b"]


@pytest.mark.parametrize(
    ("answer", "status", "told"),
    [(200, "succeeded", ["/success"]), (403, "failed", ["/failure"]), (400, "partial", [])],
)
def test_conditions_follow_what_happened_before(station, crm, answer, status, told):
    station.fill(1)
    station.define(to_crm(), *(notice(when, when=when) for when in ("success", "failure", "always")))
    crm.respond = lambda request: answer if request.path == "/contacts" else 200
    assert station.run()["status"] == status
    assert paths(crm) == ["/contacts", *told, "/always"]


def test_a_failure_notice_can_tell_why_the_source_failed(station, crm):
    station.fill(1)
    source = {"connection": "db", "query": 'select * from "no ""such"" table"'}
    station.define(
        to_crm(when="always"), notice("n", when="failure", body='{"why": "{{ error }}"}'), source=source
    )
    ran = station.run()
    assert [request.json for request in crm.requests] == [{"why": ran["error"]}]


def test_a_notice_goes_once_for_each_delivery_even_if_it_fails_at_first(station, crm):
    station.fill(1)
    station.define(to_folder(), notice("ready"))
    with crm.down():
        assert station.run()["status"] == "failed"
    station.run()
    assert paths(crm) == ["/ready"]
    assert station.run()["steps"][1]["status"] == "skipped"
    station.define(to_folder(), notice("ready", send_empty=True))
    station.run()
    assert paths(crm) == ["/ready"]


def test_an_expression_can_be_the_condition(station, crm):
    station.fill(2)
    station.define(
        to_crm(), notice("many", **{"if": "steps.crm.sent > 1 and previous.status == 'succeeded'"})
    )
    station.run()
    station.fill(3)
    station.run()
    assert paths(crm) == ["/contacts", "/many", "/contacts"]


def test_a_step_that_was_off_catches_up(station, crm):
    station.fill(2)
    station.define(to_crm(enabled=False))
    assert (station.run()["step"]["status"], crm.requests) == ("skipped", [])
    station.define(to_crm())
    assert station.run()["step"]["sent"] == 2


@pytest.mark.parametrize(
    ("step", "body", "content_type"),
    [
        ({"body": '{"n":"{{ inputs.n }}","m":{{ inputs.n }}}'}, rb'{"n":"a\"<\\\n","m":"a\"<\\\n"}', "json"),
        ({"body": "<n>{{ inputs.n }}</n>"}, rb"<n>a&quot;&lt;\&#10;</n>", "xml"),
        (
            {"body": "n={{ inputs.n }}", "content_type": "application/x-www-form-urlencoded"},
            b"n=a%22%3C%5C%0A",
            "form",
        ),
        ({"body": "{{ job.name }} ran"}, b"members ran", "text/plain"),
    ],
)
def test_a_fixed_body_escapes_its_values_by_what_it_is(station, crm, step, body, content_type):
    station.define(notice("n", **step), source=None, delta=None, inputs={"n": 'a"<\\\n'})
    station.run()
    assert crm.requests[0].body == body
    assert content_type in crm.requests[0].headers["Content-Type"]


def test_a_body_that_is_broken_json_is_not_sent(station, crm):
    station.define(notice("n", body='{"a": 1,}'), source=None, delta=None)
    assert "not valid JSON" in station.run()["error"]
    assert crm.requests == []


def test_a_call_without_a_body_records_no_rows_as_sent(station, crm):
    station.fill(2)
    station.define(to_crm(method="GET"))
    assert (station.run()["step"]["sent"], crm.requests[0].body) == (0, b"")


def test_a_fixed_body_can_be_a_file(station):
    station.define(to_folder(path="ready.txt", body="run {{ run.id }}"), source=None, delta=None)
    station.run()
    station.run()
    assert station.delivered() == {"ready.txt": b"run 2"}
