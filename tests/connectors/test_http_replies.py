"""The services' replies here are model-composed, in the shapes that their documents give."""

import pytest

from datastation.contracts.errors import Failure, SignInRefused, Stopped
from datastation.rows.columns import Column
from tests.support.http_fixtures import parcel_of

ROWS = [{"ID": str(n), "email": email} for n, email in enumerate(["Ann@x.org", "bob@x.org", "cy@x.org"])]
BY_EMAIL = {"rejected": "errors[*].email", "key": "email", "reason": "errors[*].error"}
BY_PLACE = {"accepted": "[*].success", "reason": "[*].errors[*].message"}
HUBSPOT = {
    "rejected": "errors[*].context.objectWriteTraceId || `[]`",
    "key": "ID",
    "reason": "errors[*].message",
}
SENDGRID = {
    "path": "/imports/{{ reply.job_id }}",
    "until": "status != 'pending'",
    "ok": "status == 'completed'",
}
NO_REASON = "The destination rejected this row and gave no reason."


@pytest.fixture
def answered(open_http, receiver):
    """Sends rows to a service that gives these answers in turn, and then the last for ever."""

    def send(rules, *answers, parcel=None, **step):
        waiting = [answer if isinstance(answer, tuple) else (200, answer) for answer in answers]
        receiver.respond = lambda request: waiting.pop(0) if len(waiting) > 1 else waiting[0]
        return open_http().post(parcel or parcel_of(ROWS), reply=rules, **step)

    return send


@pytest.mark.parametrize(
    ("rules", "reply", "rejected"),
    [
        ({"ok": "ok"}, {"ok": True}, {}),
        (BY_EMAIL, {"errors": []}, {}),
        (BY_EMAIL, {"errors": [{"email": "ann@x.org", "error": "fake"}]}, {0: "fake"}),
        (
            BY_EMAIL,
            {"errors": [{"email": "cy@x.org"}, {"email": "bob@x.org", "error": "b"}]},
            {2: NO_REASON, 1: "b"},
        ),
        (BY_EMAIL, {"errors": [{"email": "cy@x.org", "error": why} for why in "aba"]}, {2: "a; b"}),
        (
            {"rejected": "items[?!ok].id", "key": "id", "reason": "items[?!ok].why"},
            {"items": [{"id": 0, "ok": False}, {"id": 1, "ok": True}, {"id": 2, "ok": False, "why": "c"}]},
            {0: NO_REASON, 2: "c"},
        ),
        (
            {"rejected": "bad", "key": "ID", "reason": "why"},
            {"bad": [0, 1], "why": "full"},
            {0: "full", 1: "full"},
        ),
        (
            {"rejected": "contacts.failure", "key": "email"},
            {"contacts": {"failure": ["cy@x.org"]}},
            {2: NO_REASON},
        ),
        (
            BY_PLACE,
            [
                {"success": True},
                {"success": False, "errors": [{"message": "a"}, {"message": "b"}]},
                {"success": False},
            ],
            {1: "a; b", 2: NO_REASON},
        ),
        (
            {"accepted": "ok", "reason": "why"},
            {"ok": [True, False, False], "why": ["b", "c"]},
            {1: "b", 2: "c"},
        ),
        (HUBSPOT, {"status": "COMPLETE"}, {}),
        (
            HUBSPOT,
            (207, {"errors": [{"message": "bad", "context": {"objectWriteTraceId": ["2", "0"]}}]}),
            {0: "bad", 2: "bad"},
        ),
    ],
)
def test_rows_refused_inside_a_success_are_found(answered, rules, reply, rejected):
    assert answered(rules, reply).rejected == rejected


def test_an_exact_key_wins_and_every_row_that_has_it_is_rejected(answered):
    parcel = parcel_of([{"contact.email": email} for email in ("A@x", "a@x", "a@x")])
    parcel.columns[0] = Column("contact.email", path=("contact", "email"))
    assert set(answered({"rejected": "@", "key": "contact.email"}, ["a@x"], parcel=parcel).rejected) == {1, 2}


def test_a_request_for_one_row_can_have_a_single_flag(answered):
    rules, parcel = {"accepted": "ok", "reason": "why"}, parcel_of(per_row=True)
    assert answered(rules, {"ok": False, "why": "no"}, parcel=parcel).rejected == {0: "no"}


@pytest.mark.parametrize(
    ("rules", "reply"),
    [
        ({"ok": "ok"}, {"ok": False}),
        ({"ok": "ok"}, {"ok": "false"}),
        ({"ok": "ok"}, {}),
        ({"ok": "!error"}, "Service paused"),
        ({"ok": "length(errors) == `0`"}, {}),
        ({"ok": "count > `0`"}, {"count": "x"}),
        (BY_EMAIL, {"message": "accepted"}),
        (BY_EMAIL, ""),
        (BY_EMAIL, {"errors": [{"address": "cy@x.org"}]}),
        (BY_EMAIL, {"errors": [None]}),
        (BY_EMAIL, {"errors": [{"email": "nobody@x.org"}]}),
        (HUBSPOT, {"errors": [{"context": {"objectWriteTraceId": []}}]}),
        (HUBSPOT, {"errors": [{"context": {}}]}),
        (BY_PLACE, [{"success": True}] * 2),
        (BY_PLACE, [{"success": True}] * 3 + [{}]),
        (BY_PLACE, [{"success": "false"}] * 3),
        ({"poll": SENDGRID}, {"id": 1}),
        ({"poll": SENDGRID}, {"job_id": None}),
    ],
)
def test_a_reply_that_does_not_fit_fails_the_step_and_leaves_doubt(answered, receiver, rules, reply):
    with pytest.raises(Failure, match="answered 200") as caught:
        answered(rules, reply)
    assert (type(caught.value), caught.value.may_have_arrived, len(receiver.requests)) == (Failure, True, 1)


def test_a_key_that_is_not_sent_is_told_before_sending(answered, receiver):
    with pytest.raises(Failure, match="Did you mean 'email'"):
        answered({**BY_EMAIL, "key": "emial"}, {})
    assert not receiver.requests


def test_a_removal_without_content_is_not_held_to_the_steps_rules(answered):
    assert answered(BY_EMAIL, (204, ""), parcel=parcel_of(removal=True)).rejected == {}


def test_a_reason_holds_no_secret(open_http, receiver):
    receiver.respond = lambda r: (200, {"ok": False, "why": f"bad {r.headers['Authorization']}"})
    http = open_http(auth={"type": "bearer", "token": "TESTSECRET"})
    assert http.post(reply={"accepted": "ok", "reason": "why"}).rejected == {0: "bad Bearer ***"}


@pytest.mark.parametrize(
    ("poll", "queued", "waiting", "ended"),
    [
        (SENDGRID, {"job_id": "a/1"}, {"status": "pending"}, {"status": "completed"}),
        (
            {
                "path": "/imports/{{ reply.activity_id }}",
                "until": "!contains(['initialized', 'processing'], state)",
                "ok": "state == 'completed' && !activity_errors",
            },
            {"activity_id": "a/1"},
            {"state": "processing"},
            {"state": "completed", "activity_errors": []},
        ),
        (
            {"path": "/imports/{{ reply.processId }}", "until": "status == 'completed'"},
            {"processId": "a/1"},
            {"status": "in_process"},
            {"status": "completed"},
        ),
    ],
    ids=["SendGrid", "Constant Contact", "Brevo"],
)
def test_a_queued_import_is_followed_to_its_end(answered, receiver, poll, queued, waiting, ended):
    receipt = answered({"poll": poll}, (202, queued), waiting, (503, ""), ended, headers={"Account": "7"})
    assert receipt.reply == ended
    asked = [
        (r.method, r.path, r.headers["Account"], r.headers["Idempotency-Key"]) for r in receiver.requests
    ]
    assert asked[1:] == [("GET", "/imports/a%2F1", "7", None)] * 3


def test_rejected_rows_are_read_from_the_imports_last_reply(answered):
    ended = {"status": "completed", "errors": [{"email": "bob@x.org", "error": "bounced"}]}
    assert answered({**BY_EMAIL, "poll": SENDGRID}, {"job_id": 1}, ended).rejected == {1: "bounced"}


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        ({"status": "errored"}, Failure, "did not end well"),
        ((400, ""), Failure, "outcome is unknown"),
        ((503, ""), Failure, "outcome is unknown"),
        ((401, ""), SignInRefused, "credentials"),
    ],
)
def test_an_import_that_does_not_end_well_leaves_doubt_and_is_not_resent(answered, answer, kind, words):
    with pytest.raises(Failure, match=words) as caught:
        answered({"poll": SENDGRID}, {"job_id": 1}, answer)
    assert (type(caught.value), caught.value.may_have_arrived) == (kind, True)


def test_waiting_for_an_import_is_bounded(answered, context):
    with pytest.raises(Failure, match="had not ended after 2m"):
        answered({"poll": {**SENDGRID, "timeout": "2m"}}, {"job_id": 1}, {"status": "pending"})
    assert sum(context.waits) <= 120
    assert max(context.waits) == 30


def test_a_cancel_ends_the_wait_for_an_import(open_http, receiver, context):
    def respond(request):
        context.cancelled = request.method == "GET"
        return 200, {"job_id": 1, "status": "pending"}

    receiver.respond = respond
    with pytest.raises(Stopped):
        open_http().post(reply={"poll": SENDGRID})
    assert len(receiver.requests) == 2
