import gzip
import io
import json
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from werkzeug.formparser import parse_form_data

from datastation.contracts.errors import Failure, Refused, SignInRefused, Transient
from tests.support.http_fixtures import parcel_of


def test_rows_are_posted_with_their_length_type_and_idempotency_key(open_http, receiver):
    receiver.respond = lambda request: (201, {"saved": 1})
    receipt = open_http().post(parcel_of([{"ID": "7"}]), path="/contacts")
    (request,) = receiver.requests
    assert (request.method, request.path, receiver.rows()) == ("POST", "/contacts", [{"ID": "7"}])
    assert request.headers["Content-Type"] == "application/json"
    assert request.headers["Idempotency-Key"] == "parcel-1"
    assert request.headers["User-Agent"].startswith("DataStation/")
    assert "Transfer-Encoding" not in request.headers
    assert (receipt.reply, receipt.rejected) == ({"saved": 1}, {})


@pytest.mark.parametrize(
    ("base", "path", "sent"),
    [
        ("/hook/", "", "/hook/"),
        ("/api", "contacts", "/api/contacts"),
        ("/api/", "/contacts/", "/api/contacts/"),
        ("/api", "?mode=a+b&sig=x%2Fy", "/api?mode=a+b&sig=x%2Fy"),
        ("/api?key=TESTSECRET", "/c?mode=full", "/api/c?mode=full&key=TESTSECRET"),
        ("", "//localhost/x", "/localhost/x"),
        ("", "@localhost/x", "/@localhost/x"),
        ("/api", "/c/{{ row.ID }}?q={{ row.ID }}", "/api/c/A%2FB%20%231?q=A%2FB%20%231"),
        ("", "/Zoë #2", "/Zo%C3%AB%20%232"),
    ],
)
def test_the_path_is_joined_to_the_address(open_http, receiver, base, path, sent):
    open_http(url=receiver.url + base).post(parcel_of([{"ID": "A/B #1"}], per_row=True), path=path)
    assert receiver.requests[0].path == sent


@pytest.mark.parametrize("value", ["", "..", None, "x" * 70_000], ids=["empty", "dots", "null", "long"])
def test_a_value_that_no_path_can_hold_refuses_its_row_alone(open_http, receiver, value):
    with pytest.raises(Refused, match="The path cannot be made"):
        open_http().post(parcel_of([{"ID": value}], per_row=True), method="DELETE", path="/c/{{ row.ID }}")
    assert not receiver.requests


def test_a_misspelt_column_fails_the_step_without_showing_the_query(open_http):
    with pytest.raises(Failure, match="Did you mean 'Email'") as caught:
        open_http().post(parcel_of([{"Email": "a"}], per_row=True), path="/{{ row.Emial }}?key=hush")
    assert type(caught.value) is Failure
    assert "hush" not in str(caught.value)


def test_the_kind_of_change_can_choose_the_method(open_http, receiver):
    http, method = open_http(), "{{ 'delete' if row._change == 'removed' else 'put' }}"
    for change in ("added", "removed"):
        row = {"ID": "1", "_change": change}
        http.post(parcel_of([row], per_row=True), method=method, path="/c/{{ row.ID }}")
    assert [(r.method, bool(r.body)) for r in receiver.requests] == [("PUT", True), ("DELETE", False)]
    with pytest.raises(Failure, match="gave 'MEMBERS'"):
        http.post(method="{{ job.name }}")


def test_a_get_has_no_body_and_a_delete_of_many_has_one(open_http, receiver):
    open_http().post(method="get")
    open_http().post(method="DELETE", path="/contacts")
    open_http().post(parcel_of(body=None, size=0))
    assert [r.json for r in receiver.requests] == [None, [{"ID": "1"}], None]
    assert receiver.requests[2].headers["Content-Length"] == "0"


def test_a_steps_headers_win_and_values_cannot_add_one(open_http, receiver):
    http = open_http(headers={"X-Team": "connection", "user-agent": "Ours/1"})
    parcel = parcel_of([{"ID": "1\r\nX-More: é"}], per_row=True)
    http.post(parcel, headers={"x-team": "{{ row.ID }}", "content-type": "text/plain"})
    http.post(content_type="application/vnd.api+json")
    first, second = (request.headers for request in receiver.requests)
    assert first.get_all("X-Team") == ["1%0D%0AX-More: %C3%A9"]
    assert (first.get_all("User-Agent"), first.get_all("Content-Type")) == (["Ours/1"], ["text/plain"])
    assert second["Content-Type"] == "application/vnd.api+json"


@pytest.mark.parametrize("content_encoding", [None, "gzip"])
def test_a_file_goes_in_a_form_with_the_same_bytes_at_each_try(open_http, receiver, content_encoding):
    http, parcel = open_http(), parcel_of(body=io.BytesIO(b"ID\r\n1\r\n"), size=7, content_type="text/csv")
    form = {"name": "upload", "filename": "{{ job.name }}.csv", "fields": {"list": "é {{ job.name }}"}}
    for _ in range(2):
        http.post(parcel, multipart=form, content_encoding=content_encoding)
    first, second = receiver.requests
    assert (first.body, first.headers["Content-Encoding"]) == (second.body, content_encoding)
    body = gzip.decompress(first.body) if content_encoding else first.body
    sent = {"CONTENT_TYPE": first.headers["Content-Type"], "CONTENT_LENGTH": str(len(body))}
    _, fields, files = parse_form_data({**sent, "wsgi.input": io.BytesIO(body), "REQUEST_METHOD": "POST"})
    upload = files["upload"]
    assert fields["list"] == "é members"
    assert (upload.filename, upload.content_type, upload.read()) == (
        "members.csv",
        "text/csv",
        b"ID\r\n1\r\n",
    )
    upload.close()


@pytest.mark.parametrize("step", [{}, {"content_encoding": "gzip"}, {"multipart": {"filename": "all.json"}}])
def test_a_large_body_is_streamed(open_http, receiver, tmp_path, step):
    http, size = open_http(), 40 << 20
    receiver.keep_bodies = False
    http.post(**step)
    with (tmp_path / "body").open("w+b") as body:
        body.truncate(size)
        tracemalloc.start()
        http.post(parcel_of(body=body, size=size), **step)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < size / 4


def test_requests_share_a_connection_and_the_rate_limit(open_http, receiver, context):
    http = open_http(requests_per_second=4)
    for _ in range(3):
        http.post()
    assert len({request.port for request in receiver.requests}) == 1
    assert context.throttled == [4, 4, 4]


def test_eight_requests_can_be_in_flight_at_once(open_http, receiver):
    together = threading.Barrier(8, timeout=30)
    receiver.respond = lambda request: (together.wait(), (200, request.json))[1]
    http = open_http(requests_at_once=8)
    with ThreadPoolExecutor(http.requests_at_once) as pool:
        replies = list(pool.map(lambda n: http.post(parcel_of([{"ID": str(n)}])).reply, range(16)))
    assert replies == [[{"ID": str(n)}] for n in range(16)]
    assert len({request.port for request in receiver.requests}) == 8


@pytest.mark.parametrize(
    ("status", "kind", "unknown"),
    [
        *((status, Transient, False) for status in (408, 429)),
        *((status, Transient, True) for status in (500, 502, 503, 504)),
        *((status, Refused, False) for status in (400, 409, 413, 422)),
        *((status, Failure, False) for status in (301, 304, 307, 403, 404, 405, 410, 415)),
        (401, SignInRefused, False),
    ],
)
def test_each_status_has_its_meaning(open_http, receiver, status, kind, unknown):
    receiver.respond = lambda request: status
    with pytest.raises(Failure, match=f"POST {receiver.url}/contacts answered {status}") as caught:
        open_http().post(path="/contacts")
    assert (type(caught.value), caught.value.may_have_arrived, len(receiver.requests)) == (kind, unknown, 1)
    assert kind is not Refused or caught.value.splittable == (status != 409)


def test_a_busy_server_says_how_long_to_wait(open_http, receiver):
    receiver.respond = lambda request: (503, "", {"Retry-After": "2.5"})
    with pytest.raises(Transient) as caught:
        open_http().post()
    assert (caught.value.retry_after, caught.value.may_have_arrived) == (2.5, False)


def test_not_found_is_about_the_row_only_where_the_path_names_it(open_http, receiver):
    receiver.respond = lambda request: 404
    http, row = open_http(), [{"ID": "1", "_change": "removed"}]
    removal = parcel_of(row, per_row=True, removal=True)
    assert http.post(removal, method="DELETE", path="/c/{{ row.ID }}").rejected == {}
    with pytest.raises(Refused):
        http.post(parcel_of(row, per_row=True), path="/c/{{ row.ID }}")
    for path in ("/c", "/c/{{ row._change }}"):
        with pytest.raises(Failure, match="the step's path"):
            http.post(removal, path=path)


@pytest.mark.parametrize("status", [307, 308])
def test_a_redirect_within_the_origin_is_followed_with_body_and_key(open_http, receiver, status):
    receiver.respond = lambda r: 200 if r.path.startswith("/new") else (status, "", {"Location": "/new"})
    open_http(url=f"{receiver.url}?key=TESTSECRET").post(path="/old")
    assert (receiver.requests[1].path, receiver.rows()) == ("/new?key=TESTSECRET", [{"ID": "1"}])


def test_no_other_redirect_is_followed(open_http, receiver, start_receiver):
    other = start_receiver()
    for status, target in [(307, other.url), (302, "/login"), (303, "/done"), (308, "http://[")]:
        receiver.respond = lambda r, status=status, target=target: (
            status,
            "",
            {"Location": f"{target}?t=hush"},
        )
        with pytest.raises(Failure, match="which is not followed") as caught:
            open_http().post()
        assert caught.value.may_have_arrived == (status in (302, 303))
        assert "hush" not in str(caught.value)
    assert (len(receiver.requests), other.requests) == (4, [])


def test_a_redirect_in_a_circle_ends(open_http, receiver):
    receiver.respond = lambda request: (307, "", {"Location": "/"})
    with pytest.raises(Failure, match="redirects again and again"):
        open_http().post()


@pytest.mark.parametrize(
    ("page", "headers"),
    [
        ("\ufeff\n<!DOCTYPE html><title>Sign in</title>", {}),
        ("<form><input name=password></form>", {"Content-Type": "text/html; charset=utf-8"}),
    ],
)
def test_a_login_page_is_not_a_delivery(open_http, receiver, page, headers):
    receiver.respond = lambda request: (200, page, headers)
    http, csv = open_http(), parcel_of(content_type="text/csv")
    for parcel, step in [(None, {}), (csv, {"reply": {"ok": "success"}})]:
        with pytest.raises(Failure, match=r"a web page.*accept_html") as caught:
            http.post(parcel, **step)
        assert caught.value.may_have_arrived
    assert http.post(accept_html=True).rejected == http.post(csv).rejected == {}


@pytest.mark.parametrize(("body", "parsed"), [("OK", "OK"), (json.dumps({"n": 1}), {"n": 1}), ("", None)])
def test_a_reply_that_is_only_labelled_html_is_a_delivery(open_http, receiver, body, parsed):
    receiver.respond = lambda request: (200, body, {"Content-Type": "text/html"})
    assert open_http().post().reply == parsed


def test_a_preview_shows_no_query_value_and_contacts_nobody(open_http, receiver):
    http = open_http(url=f"{receiver.url}?key=TESTSECRET", auth={"type": "bearer", "token": {"env": "UNSET"}})
    described = http.describe(http.step_options(method="PUT", path="/c?list=7"), parcel_of())
    assert (described, receiver.requests) == (f"PUT {receiver.url}/c?list=***&key=***", [])


def test_testing_a_connection_changes_nothing_and_tells_a_wrong_token(open_http, http_partner, receiver):
    assert open_http(**http_partner.connection).test().startswith("Connected.")
    with pytest.raises(SignInRefused, match="credentials of connection 'partner'"):
        open_http(**http_partner.wrong_credentials).test()
    receiver.respond = lambda request: 404
    assert "404" in open_http().test()
    assert {request.method for request in receiver.requests} == {"HEAD"}


def test_only_what_a_request_needs_is_loaded():
    script = """
import sys
from datastation_connectors.http import Http
Http.step_options(path="/contacts")
print([name for name in ("httpx", "jmespath", "jinja2", "polars") if name in sys.modules])
import datastation_connectors.http.line
print([name for name in ("rich", "click") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["[]", "[]"]


def test_a_line_break_typed_into_the_path_is_explained(open_http):
    with pytest.raises(Failure, match="tab or line break"):
        open_http().post(path="/con\ntacts")
