"""SMTP, as the e-mail step and the alerts use it."""

import json
import socket
import threading
from urllib.parse import parse_qsl

import pytest
from werkzeug import Request, Response
from werkzeug.serving import make_server

from datastation.contracts.errors import Failure, SignInRefused, Transient
from datastation.contracts.mail import MailServer, addresses, new_message, send_mail


def send(settings, to=("a@example.org",), subject="Members", **changes):
    server = MailServer.model_validate(settings | changes)
    return send_mail(server, new_message(list(to), subject, "Grüße\n.\nBye"))


@pytest.mark.parametrize("security", ["starttls", "tls", "none"])
def test_mail_arrives_with_each_kind_of_security(start_smtp, security):
    server = start_smtp(security)
    assert send(server.settings, sender="Société, Inc. <datastation@example.org>") == {}
    [message] = server.messages
    assert message["From"].addresses[0].display_name == "Société, Inc."
    assert message.get_content().splitlines() == ["Grüße", ".", "Bye"]
    assert message["Date"] and message["Message-ID"]


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_an_untrusted_server_gets_no_password(start_smtp, security):
    server = start_smtp(security)
    with pytest.raises(Failure, match="not trusted"):
        send(server.settings, ca_certificate=None)
    assert server.sign_ins == []


def test_mail_never_falls_back_to_plain_text(start_smtp):
    with pytest.raises(Failure, match="does not offer STARTTLS"):
        send(start_smtp("none").settings, security="starttls")


def test_a_wrong_password_is_tried_only_once(smtp_server):
    with pytest.raises(SignInRefused, match="535"):
        send(smtp_server.settings, password="not-the-password")
    assert smtp_server.sign_ins == ["PLAIN"]


def test_a_server_that_offers_only_login_is_served(start_smtp):
    server = start_smtp(auth_exclude_mechanism=["PLAIN"])
    send(server.settings)
    assert (server.sign_ins, len(server.messages)) == (["LOGIN"], 1)


def test_one_refused_address_does_not_stop_the_other(smtp_server):
    smtp_server.refuse["gone@example.org"] = "550 No such user"
    refused = send(smtp_server.settings, ["gone@example.org", "a@example.org"])
    assert refused == {"gone@example.org": "550 No such user"}
    assert smtp_server.envelopes[0].rcpt_tos == ["a@example.org"]


@pytest.mark.parametrize(
    ("answer", "kind", "may_have_arrived"),
    [("451 Later", Transient, False), ("554 Spam", Failure, False), (None, Transient, True)],
)
def test_a_fault_tells_whether_to_retry_and_whether_the_mail_may_have_arrived(
    smtp_server, answer, kind, may_have_arrived
):
    smtp_server.answer = answer
    with pytest.raises(Failure) as raised:
        send(smtp_server.settings)
    assert (type(raised.value), raised.value.may_have_arrived) == (kind, may_have_arrived)


def test_a_server_that_accepts_and_never_answers_is_given_up():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Transient, match="in time"):
        send(
            {"host": "127.0.0.1", "port": silent.getsockname()[1], "sender": "a@example.org"}, timeout="0.1s"
        )


@pytest.mark.parametrize(
    "subject", ["Hi\r\nBcc: x@example.org", "=?utf-8?q?Hi=0ABcc:_x@example.org?= " * 4, "Zoë\u2028日本 " * 30]
)
def test_a_subject_stays_one_line_of_text(smtp_server, subject):
    send(smtp_server.settings, subject=subject)
    [message] = smtp_server.messages
    assert message["Subject"].split() == subject.split()
    assert message["Bcc"] is None


def test_addresses_are_read_as_people_write_them():
    written = 'a@example.org; "Lee, Ann" <o\'lee@example.org>,\n b@bücher.example, a@example.org;'
    assert addresses(written) == ["a@example.org", "o'lee@example.org", "b@xn--bcher-kva.example"]
    for wrong in ("a@example.org b@example.org", "ann", "a@", "a@example.org\nBcc: b@example.org"):
        with pytest.raises(ValueError, match="not an e-mail address"):
            addresses(wrong)


@pytest.fixture
def microsoft_365(smtp_server):
    """Settings that sign in at a stand-in for Microsoft, whose token is named after the client."""

    @Request.application
    def token(request):
        form = dict(parse_qsl(request.get_data(as_text=True)))
        asked = (request.path, form["grant_type"], form["scope"])
        assert asked == (
            "/our-tenant/oauth2/v2.0/token",
            "client_credentials",
            "https://outlook.office365.com/.default",
        )
        if form["client_secret"] != "app-secret":
            return Response(json.dumps({"error_description": f"Invalid: {form['client_secret']}"}), 401)
        return Response(json.dumps({"access_token": f"{form['client_id']}-token"}))

    server = make_server("127.0.0.1", 0, token)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    app = {"tenant": "our-tenant", "authority": f"http://127.0.0.1:{server.port}"}
    yield lambda **keys: smtp_server.settings | {"username": None, "password": None, "oauth2": app | keys}
    server.shutdown()


def test_microsoft_365_signs_in_with_a_token(smtp_server, microsoft_365):
    send(microsoft_365(client_id="good", client_secret="app-secret"))
    assert (smtp_server.sign_ins, len(smtp_server.messages)) == (["XOAUTH2"], 1)
    with pytest.raises(SignInRefused, match="refused the sign-in"):
        send(microsoft_365(client_id="other", client_secret="app-secret"))
    with pytest.raises(SignInRefused, match=r"Invalid: \*\*\*.*expired"):
        send(microsoft_365(client_id="good", client_secret="last-years-secret"))
